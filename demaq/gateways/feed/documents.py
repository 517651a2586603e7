"""Parses a feed's document, and finds its entries and their identities."""

from typing import NamedTuple

from lxml import etree

from demaq.gateways.feed.decoding import document_text
from demaq.gateways.feed.mending import ENTRIES, RDF, ROOTS, parse_forgivingly
from dqlang.errors import Error, InvalidMessage
from topology.formats.messages import derived_id

MAX_ENTRIES = 20_000
_MAX_SCOPE = 8192
"""Each message repeats the declarations that are in scope."""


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
        root = parse_forgivingly(document_text(data, charset))
    except InvalidMessage as invalid:
        raise FeedError(invalid.description.replace("the message", "the document")) from None
    if (name := local_name(root)) not in ROOTS:
        raise FeedError(f"the document is neither RSS nor Atom: it starts with <{name[:100]}>")
    holders = [root, *(child for child in root.iterchildren("*") if local_name(child) == "channel")]
    elements = [child for holder in holders for child in holder.iterchildren("*") if local_name(child) in ENTRIES]
    if len(elements) > MAX_ENTRIES:
        raise FeedError(f"the document has {len(elements):,} entries, but the limit is {MAX_ENTRIES:,}")
    if any(len(repr(holder.nsmap) + (holder.base or "")) > _MAX_SCOPE for holder in holders):
        raise FeedError(f"the document's namespaces and xml:base have more than {_MAX_SCOPE:,} characters")
    topmost: dict[str, etree._Element] = {}
    for element in elements:
        topmost.setdefault(_identity(element), element)
    return [SourceEntry(*pair) for pair in reversed(topmost.items())]


def local_name(element: etree._Element) -> str:
    """In lower case, since feeds also have `pubdate` and `GUID`."""
    return str(element.tag).rpartition("}")[2].lower()


def own_children(entry: etree._Element, *names: str) -> list[etree._Element]:
    """The children with these lower-case names in the entry's own namespace."""
    children = entry.iterchildren(f"{{{etree.QName(entry).namespace or ''}}}*")
    return [child for child in children if local_name(child) in names]


def text_of(element: etree._Element) -> str:
    """The element's text, with its white space normalized."""
    return " ".join("".join(element.itertext()).split())


def stated_id(entry: etree._Element) -> str:
    return _text(entry, "guid") or _text(entry, "id") or entry.get(f"{{{RDF}}}about", "").strip()


def _identity(entry: etree._Element) -> str:
    """A link alone does not tell entries apart: some feeds give all of them the same."""
    if id := stated_id(entry):
        return derived_id(f"id {id}")
    link = _text(entry, "link") or " ".join(each.get("href", "") for each in own_children(entry, "link"))
    title, date = _text(entry, "title"), _text(entry, "pubdate", "published")
    parts = [link, title, date]
    if not (link and title):
        parts += (_text(entry, "description", "summary"), *(e.get("url", "") for e in own_children(entry, "enclosure")))
    if not any(parts):
        parts = [text_of(entry), *(value for element in entry.iter("*") for value in element.values())]
    return derived_id("\0".join(parts))


def _text(entry: etree._Element, *names: str) -> str:
    return "".join(map(text_of, own_children(entry, *names)[:1]))
