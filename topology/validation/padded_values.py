"""Makes libxml2 collapse the white space around dates, times and durations, as XML Schema requires.

It does so only for a type that has a pattern. So a schema gets, in place of each such built-in type, a restriction of
it whose pattern allows all values.
"""

from lxml import etree

from topology.files.definitions import XSD

NAMESPACE = "urn:demaq:padded-types"
_PREFIX = "demaq-padded"
_TYPES = (
    *("date", "time", "dateTime", "duration", "gYear", "gYearMonth", "gMonth", "gMonthDay", "gDay"),
    *("float", "double"),  # For INF and NaN.
)
_REFERENCES = {f"{{{XSD}}}{tag}": "type" for tag in ("element", "attribute")}
_REFERENCES |= {f"{{{XSD}}}{tag}": "base" for tag in ("restriction", "extension")}
"""libxml2 has no fault with the items of a list and the members of a union."""

_DEFINITION = '<simpleType name="{0}"><restriction base="{0}"><pattern value=".*"/></restriction></simpleType>'
TYPES_SCHEMA = (
    f'<schema xmlns="{XSD}" targetNamespace="{NAMESPACE}">{"".join(map(_DEFINITION.format, _TYPES))}</schema>'
)
"""The schema that the changed ones import. Its location is its namespace."""


def with_padded_types(schema: etree._Element) -> bytes:
    """The text of a schema document that uses the types of `TYPES_SCHEMA`. It changes the tree."""
    for element in schema.iter(*_REFERENCES):
        attribute = _REFERENCES[str(element.tag)]
        prefix, _, local = element.get(attribute, "").strip().rpartition(":")
        if local in _TYPES and element.nsmap.get(prefix or None) == XSD:
            element.set(attribute, f"{_PREFIX}:{local}")
    schema.insert(0, etree.Element(f"{{{XSD}}}import", namespace=NAMESPACE, schemaLocation=NAMESPACE))
    # lxml cannot declare a prefix on an element that exists.
    return etree.tostring(schema).replace(b" ", f' xmlns:{_PREFIX}="{NAMESPACE}" '.encode(), 1)


def as_declared(fault: str) -> str:
    """The text of a fault, with the types that the user's schema names."""
    return fault.replace(f"{{{NAMESPACE}}}", "xs:")
