"""The one place where bytes become an XML tree."""

import re
import threading
from typing import Any

from lxml import etree

_DECLARED_ENCODING = re.compile(r"""\A(<\?xml\s[^>]*?\bencoding\s*=\s*)(["'])[^"']*\2""")


class _NothingOutside(etree.Resolver):
    """Gives an empty external subset. libxml2 asks for it whenever it supplies the defaults of the internal one."""

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        return self.resolve_string("", context)


class _Parsers(threading.local):
    """An lxml parser serves one thread at a time, so each thread has its own."""

    def __init__(self) -> None:
        self.parser = etree.XMLParser(
            resolve_entities="internal", attribute_defaults=True, no_network=True, huge_tree=True, collect_ids=False
        )
        self.parser.resolvers.add(_NothingOutside())


_parsers = _Parsers()


def parse(body: bytes) -> etree._Element:
    """The root element, with the entities and attribute defaults of an internal DTD. Raises `etree.XMLSyntaxError`.

    Nothing external is loaded, and libxml2 refuses a document that its DTD inflates more than fivefold.
    """
    return etree.fromstring(body, _parsers.parser)


def parse_unknown(body: bytes) -> etree._Element:
    """For bytes that may be anything. lxml overlooks an error about namespaces if a mere warning comes after it."""
    root = parse(body)
    for error in _parsers.parser.error_log:
        if error.level >= etree.ErrorLevels.ERROR:
            raise etree.XMLSyntaxError(f"{error.message}, line {error.line}", error.type, error.line, error.column)
    return root


def as_bytes(xml: bytes | str) -> bytes:
    """Text becomes UTF-8, and an encoding that it declares is changed to say so."""
    if isinstance(xml, str):
        return _DECLARED_ENCODING.sub(r"\1\2UTF-8\2", xml.removeprefix("\ufeff")).encode(errors="surrogatepass")
    return bytes(xml)


def as_text(body: bytes) -> str:
    """The root element of a well-formed document, whatever its encoding."""
    return etree.tostring(parse(body), encoding="unicode")
