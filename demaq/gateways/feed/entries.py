"""Converts an entry of any version of RSS or Atom into one `<entry>`."""

import io
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple
from urllib.parse import urljoin

import feedparser
from lxml import etree

from demaq.gateways.feed.documents import SourceEntry, own_children, stated_id
from topology.messages.failures import printable

_TEXTS = ("title", "summary", "description", "content")
_FIELDS = (*_TEXTS, "id", "guid", "link", "enclosure", "author", "category")
_DATES = {"published": ("pubDate", "published", "issued"), "updated": ("updated", "modified")}
_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_STAND_INS = {
    f"{_DUBLIN_CORE}date": (*_DATES["published"], *_DATES["updated"]),
    f"{_DUBLIN_CORE}creator": ("author",),
    "{http://purl.org/rss/1.0/modules/content/}encoded": ("content",),
}
"""The extensions that RSS uses in place of elements that it lacks, each with those that go before it."""
_XML = "{http://www.w3.org/XML/1998/namespace}"


class Entry(NamedTuple):
    """An entry is the body of a message, with what orders and identifies it."""

    identity: str
    date: str
    """Sorts as the time does. It is empty if the entry has none."""
    body: bytes


def converted(source: SourceEntry, origin: str) -> Entry:
    """`origin` is the feed's scheme, host and port. The rest of its URL may be secret, so it completes no link."""
    element = source.element
    fields = _read(element)
    entry = etree.Element("entry", {name: value for name, value in element.items() if name.startswith("{")})
    for name, text, attributes in _children(stated_id(element), fields, origin):
        given = {key: printable(str(value)) for key, value in attributes.items() if value}
        if text or (given and name == "enclosure"):
            etree.SubElement(entry, name, given).text = printable(text) or None
    dates = (name for field, names in _DATES.items() if entry.find(field) is not None for name in names)
    replaced = {child for child in own_children(element, *_FIELDS, *dates) if not _holds_more(child, fields.get("link"))}
    # Joined as text, since moving them into this tree would drop prefixes that only values use.
    rest = [etree.tostring(c, encoding="utf-8", with_tail=False) for c in element.iterchildren("*") if c not in replaced]
    entry.text = ""
    body = etree.tostring(entry, encoding="utf-8").removesuffix(b"</entry>") + b"".join(rest) + b"</entry>"
    return Entry(source.identity, entry.findtext("published") or entry.findtext("updated") or "", body)


def oldest_first(entries: Sequence[Entry]) -> list[Entry]:
    """Those without a date keep their places, and those with the same date their order."""
    dated = iter(sorted((entry for entry in entries if entry.date), key=lambda entry: entry.date))
    return [next(dated) if entry.date else entry for entry in entries]


def _read(element: etree._Element) -> dict[str, Any]:
    """Gives feedparser a feed of this entry alone, without the extensions that it would mix into the fields."""
    stand_ins = [tag for tag, names in _STAND_INS.items() if not own_children(element, *names)]
    children = own_children(element, *_FIELDS, *_DATES["published"], *_DATES["updated"])
    copy = None
    for original in (*reversed(list(element.iterancestors())), element):
        parent, copy = copy, etree.Element(original.tag, dict(original.attrib), original.nsmap)  # type: ignore[arg-type]
        if parent is not None:
            parent.append(copy)
    assert copy is not None
    copy.extend(map(deepcopy, [*children, *(child for child in element if child.tag in stand_ins)]))
    # A stream, since feedparser takes bytes for the name of a file.
    document = io.BytesIO(etree.tostring(copy.getroottree(), encoding="utf-8"))
    found = feedparser.parse(document, sanitize_html=False, resolve_relative_uris=False).entries
    return dict(found[0]) if found else {}


def _children(id: str, fields: dict[str, Any], origin: str) -> Iterator[tuple[str, str, dict[str, object]]]:
    """The name, the text and the attributes of each element that all kinds of feed have in common."""

    def absolute(link: str) -> str:
        return urljoin(origin, link) if link.startswith("/") and not link.startswith("//") else link

    def text(name: str, detail: dict[str, Any]) -> tuple[str, str, dict[str, object]]:
        return name, detail.get("value", ""), {"type": detail.get("type")}

    links = fields.get("links", ())
    yield "id", id, {}
    yield text("title", fields.get("title_detail", {}))
    yield "link", absolute(fields.get("link", "")), {}
    for name in _DATES:
        if time := fields.get(f"{name}_parsed"):
            yield name, "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*time), {}
    for author in fields.get("authors", ()):
        details = {"email": author.get("email"), "uri": author.get("href")}
        yield "author", author.get("name") or author.get("email", ""), details
    for tag in fields.get("tags", ()):
        yield "category", tag.get("term") or "", {"scheme": tag.get("scheme"), "label": tag.get("label")}
    yield text("summary", fields.get("summary_detail", {}))
    yield from (text("content", detail) for detail in fields.get("content", ()))
    for link in (link for link in links if link.get("rel") == "enclosure"):
        details = {"url": absolute(link.get("href", "")), "type": link.get("type"), "length": link.get("length")}
        yield "enclosure", "", details


def _holds_more(child: etree._Element, link: str | None) -> bool:
    """Whether an Atom element says more than the field that stands for it, and so is kept beside that."""
    name = etree.QName(child)
    if name.namespace is None:
        return False
    if "src" in child.attrib or (child.get("href", link) != link and child.get("rel") != "enclosure"):
        return True
    inner = () if name.localname in _TEXTS else child.iterdescendants("*")
    has_foreign_attribute = any(key.startswith("{") and not key.startswith(_XML) for key in map(str, child.attrib))
    return has_foreign_attribute or any(etree.QName(each).namespace != name.namespace for each in inner)
