"""Builds the graph of an XML Schema with xmlschema, which is slow to import. Only `demaq check` needs this module."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import OpenerDirector

import xmlschema
from lxml import etree
from xmlschema.validators import XsdAnyAttribute, XsdAnyElement, XsdComplexType, XsdElement, XsdGroup, XsdType

from dqlang.errors import Error
from dqlang.files.finder import FileFinder
from dqlang.paths.graph import ContentModel, SchemaGraph
from topology.files.definitions import XSD, referenced_files, references

_ANY_TYPE = f"{{{XSD}}}anyType"
_ANY_SIMPLE_TYPE = f"{{{XSD}}}anySimpleType"
_IRRELEVANT = [f"{{{XSD}}}{name}" for name in ("annotation", "enumeration", "pattern", "key", "keyref", "unique")]
"""These say nothing of the structure, and make up most of a large schema."""
_VERSION_CONDITIONS = "{http://www.w3.org/2007/XMLSchema-versioning}*"
"""xmlschema would drop a declaration by these attributes, and libxml2 keeps it."""


def schema_graph(path: Path, finder: FileFinder) -> SchemaGraph:
    """The graph of a schema that libxml2 has accepted. Raises `Error` if xmlschema cannot read it."""
    documents = _Documents(path, finder)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", xmlschema.XMLSchemaImportWarning)
            warnings.simplefilter("error", xmlschema.XMLSchemaIncludeWarning)
            schema = xmlschema.XMLSchema(documents.main, validation="skip", opener=documents, use_fallback=False)
        return _GraphBuilder(schema, SchemaGraph(path.name, documents.prefixes)).build()
    except Exception as error:  # Since it skips its own checks of the schema, xmlschema may fail in any way.
        raise Error(str(error).partition("\n")[0]) from None


class _Documents(OpenerDirector):
    """Serves xmlschema the documents that the finder has read, under URLs of their own, and nothing else."""

    def __init__(self, path: Path, finder: FileFinder) -> None:
        super().__init__()
        urls = {file: f"file:///{number}.xsd" for number, file in enumerate(referenced_files(path, finder))}
        self.main = next(iter(urls.values()))
        self.prefixes: dict[str, str] = {}
        self._texts: dict[str, bytes] = {}
        for file, url in urls.items():
            root = finder.parse(file)
            for element, attribute, target in references(root, file, finder):
                element.set(attribute, urls[target])
            etree.strip_elements(root, *_IRRELEVANT)
            etree.strip_attributes(root, _VERSION_CONDITIONS)
            self._texts[url] = etree.tostring(root)
            self.prefixes = {uri: prefix for prefix, uri in root.nsmap.items() if prefix} | self.prefixes

    def open(self, fullurl: Any, data: Any = None, timeout: Any = None) -> io.BytesIO:
        if fullurl not in self._texts:
            raise URLError(f"{fullurl} is not a file of the schema")
        return io.BytesIO(self._texts[fullurl])


class _GraphBuilder:
    def __init__(self, schema: xmlschema.XMLSchema10, graph: SchemaGraph) -> None:
        self._schema = schema
        self._graph = graph
        self._contents: dict[XsdType, ContentModel] = {}
        self._pending: list[XsdType] = []
        self._derived: defaultdict[XsdType, list[XsdComplexType]] = defaultdict(list)
        """The complex types that `xsi:type` may name in place of each type."""
        for found in schema.maps.types.values():
            if isinstance(found, XsdComplexType) and found.target_namespace != XSD:
                for base in _bases(found):
                    self._derived[base].append(found)
                if found.has_simple_content():
                    self._derived[schema.maps.types[_ANY_SIMPLE_TYPE]].append(found)

    def build(self) -> SchemaGraph:
        elements = [one for one in self._schema.maps.elements.values() if one.schema.maps is self._schema.maps]
        has_own = any(one.target_namespace == self._schema.target_namespace for one in elements)
        for element in elements:
            is_own = element.target_namespace == self._schema.target_namespace or not has_own
            self._add_element(self._graph.own_roots if is_own else self._graph.imported_roots, element)
        while self._pending:
            self._fill(self._pending.pop())
        return self._graph

    def _add_element(self, parent: ContentModel, element: XsdElement) -> None:
        if element.abstract:
            return
        if element.type.name != _ANY_TYPE and element.type not in self._contents:
            self._contents[element.type] = self._graph.element_content()
            self._pending.append(element.type)
        parent.add("element", *_split(element.name), self._contents.get(element.type, self._graph.any_content))

    def _fill(self, declared: XsdType) -> None:
        """Gives the content model of a type all that this type and those derived from it allow."""
        content = self._contents[declared]
        content.is_simple = declared.is_simple()
        is_union = content.is_simple and declared.is_union()  # A type that is derived from a member will do, too.
        derived = self._derived[self._schema.maps.types[_ANY_SIMPLE_TYPE] if is_union else declared]
        types = [one for one in (declared, *derived) if isinstance(one, XsdComplexType)]
        groups = [one.content for one in types if isinstance(one.content, XsdGroup)]
        for particle in dict.fromkeys(particle for group in groups for particle in self._particles(group)):
            if isinstance(particle, XsdAnyElement):
                content.add_wildcard("element", particle.is_namespace_allowed)
            else:
                self._add_element(content, particle)
        for attribute in dict.fromkeys(attribute for one in types for attribute in one.attributes.values()):
            if isinstance(attribute, XsdAnyAttribute):
                content.add_wildcard("attribute", attribute.is_namespace_allowed)
            else:
                content.add("attribute", *_split(attribute.name))

    def _particles(self, group: XsdGroup) -> Iterator[XsdElement | XsdAnyElement]:
        """The wildcards and elements of a model group, with the members of their substitution groups."""
        for particle in group:
            if isinstance(particle, XsdGroup):
                yield from self._particles(particle)
            elif isinstance(particle, XsdElement) and particle.ref is not None:
                yield from self._substitutes(particle.ref)
            else:
                yield particle

    def _substitutes(self, head: XsdElement) -> Iterator[XsdElement]:
        yield head
        for member in sorted(self._schema.maps.substitution_groups.get(head.name, ()), key=lambda one: one.name):
            yield from self._substitutes(member)


def _bases(derived: XsdType) -> Iterator[XsdType]:
    base = derived.base_type
    while base is not None:
        yield base
        base = base.base_type


def _split(name: str) -> tuple[str, str]:
    """The namespace and the local name in `{namespace}local`."""
    namespace, _, local = name.removeprefix("{").rpartition("}")
    return namespace, local
