"""The service document, and the metadata document in CSDL XML."""

from collections.abc import Iterator
from typing import Any

import msgspec
from lxml import etree
from lxml.builder import ElementMaker

from demaq.gateways.odata.protocol.model import EDM_TYPES, KEY_NAME, EdmType, EntityModel, EntitySet
from topology.interfaces.identifiers import odata_identifiers

_EDMX_NAMESPACE = "http://docs.oasis-open.org/odata/ns/edmx"
_EDM_NAMESPACE = "http://docs.oasis-open.org/odata/ns/edm"
_VOCABULARIES = "https://oasis-tcs.github.io/odata-vocabularies/vocabularies"
_EDMX = ElementMaker(namespace=_EDMX_NAMESPACE, nsmap={"edmx": _EDMX_NAMESPACE})
_EDM = ElementMaker(namespace=_EDM_NAMESPACE, nsmap={None: _EDM_NAMESPACE})
_FACETS = {
    EdmType.DECIMAL: {"Scale": "variable"},
    EdmType.DATE_TIME: {"Precision": "9"},
    EdmType.DURATION: {"Precision": "9"},
}


def service_document(model: EntityModel, context: str | None) -> bytes:
    document: dict[str, Any] = {"@odata.context": context} if context else {}
    document["value"] = [{"name": each.name, "kind": "EntitySet", "url": each.name} for each in model.sets]
    return msgspec.json.encode(document)


def metadata_document(model: EntityModel) -> bytes:
    container = odata_identifiers(["Container"], taken=model.sets_by_name)["Container"]
    schema = _EDM.Schema(
        *map(_entity_type, model.sets),
        _EDM.EntityContainer(*map(_entity_set, model.sets), Name=container),
        Namespace=model.namespace,
    )
    root = _EDMX.Edmx(_reference("Core"), _reference("Capabilities"), _EDMX.DataServices(schema), Version="4.0")
    return etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True)


def _reference(alias: str) -> etree._Element:
    vocabulary = f"Org.OData.{alias}.V1"
    return _EDMX.Reference(_EDMX.Include(Namespace=vocabulary, Alias=alias), Uri=f"{_VOCABULARIES}/{vocabulary}.xml")


def _entity_type(entities: EntitySet) -> etree._Element:
    # The term goes by its alias: python-odata cannot insert an entity whose key has the full name of the term.
    computed = _EDM.Annotation(Term="Core.Computed", Bool="true")
    key = _EDM.Property(computed, Name=KEY_NAME, Type=EdmType.STRING.value, Nullable="false")
    return _EDM.EntityType(_EDM.Key(_EDM.PropertyRef(Name=KEY_NAME)), key, *_properties(entities), Name=entities.name)


def _properties(entities: EntitySet) -> Iterator[etree._Element]:
    for name, column in zip(entities.property_names, entities.columns, strict=False):
        edm_type = EDM_TYPES[column.type]
        nullable = "true" if column.is_optional else "false"
        yield _EDM.Property(_FACETS.get(edm_type, {}), Name=name, Type=edm_type.value, Nullable=nullable)


def _entity_set(entities: EntitySet) -> etree._Element:
    lacking = {"Update": "Updatable", "Search": "Searchable", "Expand": "Expandable"}
    if not entities.is_writable:
        lacking |= {"Insert": "Insertable", "Delete": "Deletable"}
    restrictions = (
        _EDM.Annotation(
            _EDM.Record(_EDM.PropertyValue(Property=ability, Bool="false")), Term=f"Capabilities.{action}Restrictions"
        )
        for action, ability in lacking.items()
    )
    return _EDM.EntitySet(*restrictions, Name=entities.name, EntityType=entities.type_name)
