"""Parses a feed's document, and finds its entries and their identities."""

import re
from contextlib import suppress
from html.entities import html5
from typing import NamedTuple

from lxml import etree

from dqlang.errors import Error, InvalidMessage
from topology.formats.messages import derived_id
from topology.messages.validator import parse_message
from topology.payloads.charsets import self_describing

MAX_ENTRIES = 20_000
_MAX_SCOPE = 8192
"""Each message repeats the declarations that are in scope."""
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_ENTRY_PATHS = {"rss": "{*}channel/{*}item", "RDF": "{*}item", "feed": "{*}entry"}
_LEADING_SPACE = re.compile(rb"\A(\xef\xbb\xbf)?\s+")
_AMPERSAND = re.compile(rb"<!\[CDATA\[.*?(?:]]>|\Z)|&(?!#[0-9]+;|#x[0-9a-fA-F]+;)(\w{1,32};)?", re.DOTALL)


class FeedError(Error):
    """The feed cannot be fetched or read at present. The text holds no secret."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds
        """The pause that the server has asked for."""


class SourceEntry(NamedTuple):
    """A source entry is an `item` or an `entry` as the feed has it."""

    identity: str
    """Stored ids derive from it, so it depends on the document's text alone, and must never be computed otherwise."""
    element: etree._Element


def entries_in(data: bytes, charset: str) -> list[SourceEntry]:
    """The entries from the last to the first, since feeds put new ones on top. Raises `FeedError`."""
    try:
        root = _parsed(self_describing(_LEADING_SPACE.sub(rb"\1", data), charset))
    except InvalidMessage as invalid:
        raise FeedError(invalid.description.replace("the message", "the document")) from None
    if (name := etree.QName(root).localname) not in _ENTRY_PATHS:
        raise FeedError(f"the document is neither RSS nor Atom: it starts with <{name[:100]}>")
    elements = root.findall(_ENTRY_PATHS[name])
    if len(elements) > MAX_ENTRIES:
        raise FeedError(f"the document has {len(elements):,} entries, but the limit is {MAX_ENTRIES:,}")
    if elements and len(repr((holder := next(elements[0].iterancestors())).nsmap) + (holder.base or "")) > _MAX_SCOPE:
        raise FeedError(f"the document's namespaces and xml:base have more than {_MAX_SCOPE:,} characters")
    topmost: dict[str, etree._Element] = {}
    for element in elements:
        topmost.setdefault(_identity(element), element)
    return [SourceEntry(*pair) for pair in reversed(topmost.items())]


def own_children(entry: etree._Element, *names: str) -> list[etree._Element]:
    """The children with these names in the entry's own namespace."""
    return list(entry.iterchildren(*(etree.QName(etree.QName(entry).namespace, name).text for name in names)))


def text_of(element: etree._Element) -> str:
    """The element's text, with its white space normalized."""
    return " ".join("".join(element.itertext()).split())


def stated_id(entry: etree._Element) -> str:
    return _text(entry, "guid") or _text(entry, "id") or entry.get(f"{_RDF}about", "").strip()


def _identity(entry: etree._Element) -> str:
    """A link alone does not tell entries apart: some feeds give all of them the same."""
    if id := stated_id(entry):
        return derived_id(f"id {id}")
    link = _text(entry, "link") or " ".join(each.get("href", "") for each in own_children(entry, "link"))
    title, date = _text(entry, "title"), _text(entry, "pubDate", "published")
    parts = [link, title, date]
    if not (link and title):
        parts += (_text(entry, "description", "summary"), *(e.get("url", "") for e in own_children(entry, "enclosure")))
    return derived_id("\0".join(parts) if any(parts) else etree.tostring(entry, encoding="unicode", with_tail=False))


def _text(entry: etree._Element, *names: str) -> str:
    return "".join(map(text_of, own_children(entry, *names)[:1]))


def _parsed(data: bytes) -> etree._Element:
    """Many feeds have bare ampersands and HTML's entities. No other fault is mended, lest a part pass for an entry."""
    with suppress(InvalidMessage):
        return parse_message(data)
    return parse_message(data if b"<!ENTITY" in data else _AMPERSAND.sub(_well_formed, data))


def _well_formed(match: re.Match[bytes]) -> bytes:
    if match[0].startswith(b"<"):
        return match[0]
    if characters := html5.get(match[0][1:].decode()):
        return b"".join(b"&#%d;" % ord(character) for character in characters)
    return b"&amp;" + match[0][1:]
