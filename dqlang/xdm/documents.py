"""The one place where bytes become an XML tree."""

import re
import threading
from collections.abc import Iterable
from typing import Any
from xml.parsers import expat

from lxml import etree

_DECLARED_ENCODING = re.compile(r"""\A(<\?xml\s[^>]*?\bencoding\s*=\s*)(["'])[^"']*\2""")
_NO_URI = etree.ErrorTypes.WAR_NS_URI
_LOGGED_ERRORS = 100
"""Past this many errors, libxml2 reports only a fatal one, and an undeclared prefix is not fatal."""


class _NothingOutside(etree.Resolver):
    """Gives an empty external subset. libxml2 asks for it whenever it supplies the defaults of the internal one."""

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        return self.resolve_string("", context)


class _Parsers(threading.local):
    """An lxml parser serves one thread at a time, so each thread has its own."""

    def __init__(self) -> None:
        self.strict, self.lenient = _parser(recover=False), _parser(recover=True)


def _parser(*, recover: bool) -> etree.XMLParser:
    parser = etree.XMLParser(
        resolve_entities="internal",
        attribute_defaults=True,
        no_network=True,
        huge_tree=True,
        collect_ids=False,
        recover=recover,
    )
    parser.resolvers.add(_NothingOutside())
    return parser


_parsers = _Parsers()


def parse(body: bytes) -> etree._Element:
    """The root element, with the entities and attribute defaults of an internal DTD. Raises `etree.XMLSyntaxError`.

    Nothing external is loaded, and libxml2 refuses a document that its DTD inflates more than fivefold.
    """
    try:
        return etree.fromstring(body, _parsers.strict)
    except etree.XMLSyntaxError as error:
        if error.code != _NO_URI:
            raise
    return _parse_any_namespaces(body)


def parse_unknown(body: bytes) -> etree._Element:
    """For bytes that may be anything. lxml overlooks an error about namespaces if a mere warning comes after it."""
    try:
        root = etree.fromstring(body, _parsers.strict)
        _raise_first(_parsers.strict.error_log.filter_from_errors())
    except etree.XMLSyntaxError as error:
        if error.code != _NO_URI:
            raise
        return _parse_any_namespaces(body)
    return root


def _parse_any_namespaces(body: bytes) -> etree._Element:
    """A namespace need not be a URI for other parsers. libxml2 takes such a one only while it recovers from errors."""
    root = etree.fromstring(body, _parsers.lenient)
    errors = _parsers.lenient.error_log.filter_from_errors()
    _raise_first(error for error in errors if error.type != _NO_URI)
    if len(errors) >= _LOGGED_ERRORS:
        if root.getroottree().docinfo.doctype:
            raise _syntax_error(f"it has a DTD, and declares {_LOGGED_ERRORS} or more namespaces that are no URIs")
        try:
            expat.ParserCreate(namespace_separator="\1").Parse(etree.tostring(root), True)
        except expat.ExpatError as error:
            raise _syntax_error(expat.ErrorString(error.code) or "") from None
    for element in root.iter("*"):  # lxml writes a name as {namespace}local.
        if any(str(name).count("}") > 1 for name in (element.tag, *element.keys())):
            raise _syntax_error(f"the namespace of a name in line {element.sourceline} holds a brace")
    return root


def _raise_first(errors: Iterable[etree._LogEntry]) -> None:
    for error in errors:
        raise etree.XMLSyntaxError(f"{error.message}, line {error.line}", error.type, error.line, error.column)


def _syntax_error(problem: str) -> etree.XMLSyntaxError:
    return etree.XMLSyntaxError(problem, etree.ErrorTypes.ERR_INTERNAL_ERROR, 0, 0)


def as_bytes(xml: bytes | str) -> bytes:
    """Text becomes UTF-8, and an encoding that it declares is changed to say so."""
    if isinstance(xml, str):
        return _DECLARED_ENCODING.sub(r"\1\2UTF-8\2", xml.removeprefix("\ufeff")).encode(errors="surrogatepass")
    return bytes(xml)


def as_text(body: bytes) -> str:
    """The root element of a well-formed document, whatever its encoding."""
    return etree.tostring(parse(body), encoding="unicode")
