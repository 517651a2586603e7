"""Converts an entry of any version of RSS or Atom into one `<entry>`.

feedparser reads only the dates. It would flatten extensions, drop XML content, and alter links and mail addresses.
"""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit
from xml.sax.saxutils import escape

import feedparser
from lxml import etree

from demaq.gateways.feed.documents import SourceEntry, local_name, own_children, stated_id, text_of
from demaq.gateways.feed.mending import ATOM, CONTENT, DUBLIN_CORE, DUBLIN_CORE_TERMS

_STAND_INS = {
    "title": [f"{{{DUBLIN_CORE}}}title"],
    "published": [f"{{{DUBLIN_CORE_TERMS}}}issued", f"{{{ATOM}}}published"],
    "updated": [f"{{{DUBLIN_CORE}}}date", f"{{{DUBLIN_CORE_TERMS}}}modified", f"{{{ATOM}}}updated"],
    "author": [f"{{{DUBLIN_CORE}}}creator"],
    "summary": [f"{{{DUBLIN_CORE}}}description"],
    "content": [f"{{{CONTENT}}}encoded"],
}
"""The extensions that give a field if the entry has no element of its own for it."""
_MAX_DATE_CHARACTERS = 100
_MISREAD_DATE = re.compile(r"[0-9] (?!(UTC?|GMT|Z|[ECMP][SD]T)$)[A-Z]+$|^[0-9]{4}-(1[3-9]|[2-9][0-9])\b")
"""feedparser would take a zone such as CEST for UTC, and a month beyond 12 for one of the next year."""
_RSS_AUTHOR = re.compile(r"([^\s@]+@\S+)(?: \((.+)\))?")


class Entry(NamedTuple):
    """An entry is the body of a message, with what identifies and orders it."""

    identity: str
    date: str
    """Sorts as the time does. It is empty if the entry has none."""
    body: bytes


def converted(source: SourceEntry, base: str) -> Entry:
    """`base` is the address against which relative links are resolved."""
    builder = _EntryBuilder(source.element, base)
    body = etree.tostring(builder.build(), encoding="utf-8")
    return Entry(source.identity, builder.date, body)


def oldest_first(entries: Sequence[Entry]) -> list[Entry]:
    """Those without a date keep their places, and those with the same date their order."""
    dated = iter(sorted((entry for entry in entries if entry.date), key=lambda entry: entry.date))
    return [next(dated) if entry.date else entry for entry in entries]


class _EntryBuilder:
    """Writes the fields that all feeds have in common, and behind them each element that no field has replaced."""

    def __init__(self, source: etree._Element, base: str) -> None:
        self.date = ""
        self._source = source
        self._base = base
        self._is_atom = local_name(source) == "entry"
        own_prefix = "atom" if self._is_atom else "rss"
        prefixes = {prefix or own_prefix: uri for prefix, uri in source.nsmap.items() if _can_declare(uri)}
        self._entry = etree.Element("entry", _attributes(source), prefixes)
        self._rest = dict.fromkeys(source.iterchildren("*"))

    def build(self) -> etree._Element:
        self._add_id()
        self._add_texts("title", self._originals("title"), "text")
        self._add_link()
        self._add_date("published", self._originals("published", "pubdate", "issued"))
        self._add_date("updated", self._originals("updated", "modified"))
        for author in self._originals("author"):
            self._add_author(author)
        for category in self._originals("category"):
            field = self._add("category", category, category.get("term") or text_of(category), "term", "domain")
            _set(field, scheme=category.get("domain"))
        self._add_texts("summary", self._originals("summary", "description"), "text" if self._is_atom else "html")
        self._add_texts("content", self._originals("content"), "text" if self._is_atom else "html")
        for link in self._originals("enclosure", "link"):
            if link.get("rel") == "enclosure" or local_name(link) == "enclosure":
                url = self._absolute(link.get("href") or link.get("url", ""), link)
                _set(self._add("enclosure", link, "", "href", "rel"), url=url)
        for child in self._rest:
            self._entry.append(copy := deepcopy(child))
            copy.tail = None
        return self._entry

    def _originals(self, field: str, *other_names: str) -> list[etree._Element]:
        own = own_children(self._source, field, *other_names)
        return own or [child for tag in _STAND_INS.get(field, ()) for child in self._source.iterchildren(tag)]

    def _add(self, name: str, original: etree._Element, text: str | None, *consumed: str) -> etree._Element:
        """The field takes over the attributes and children of its original, except for the `consumed` ones."""
        field = etree.SubElement(self._entry, name, _attributes(original, *consumed))
        field.text = text or None
        known = set(own_children(original, *consumed)) if consumed else set()
        field.extend(deepcopy(child) for child in original if child not in known)
        if etree.QName(original).namespace == etree.QName(self._source).namespace:  # An extension stays as well.
            self._rest.pop(original, None)
        return field

    def _add_id(self) -> None:
        if id := stated_id(self._source):
            if originals := self._originals("guid") or self._originals("id"):
                self._add("id", originals[0], id, "isPermaLink")
            else:
                etree.SubElement(self._entry, "id").text = id

    def _add_texts(self, name: str, originals: list[etree._Element], default_type: str) -> None:
        for original in originals:
            text = original.text if len(original) else (original.text or "").strip()
            _set(self._add(name, original, text), type=original.get("type", default_type))

    def _add_link(self) -> None:
        """In RSS, a `guid` is also the link, unless it says otherwise."""
        links = [link for link in self._originals("link") if link.get("rel", "alternate") == "alternate"]
        guids = [text_of(guid) for guid in self._originals("guid") if guid.get("isPermaLink") != "false"]
        if links:
            self._add(
                "link", links[0], self._absolute(links[0].get("href") or text_of(links[0]), links[0]), "href", "rel"
            )
        elif guids and guids[0].startswith(("http://", "https://")):
            etree.SubElement(self._entry, "link").text = guids[0]

    def _add_date(self, name: str, originals: list[etree._Element]) -> None:
        if originals and (time := _utc(text_of(originals[0]))):
            self._add(name, originals[0], time)
            self.date = self.date or time

    def _add_author(self, author: etree._Element) -> None:
        name, email, uri = (" ".join(map(text_of, own_children(author, part))) for part in ("name", "email", "uri"))
        if not len(author):
            match = _RSS_AUTHOR.fullmatch(name := text_of(author))
            name, email = (match[2], match[1]) if match else (name, "")
        _set(self._add("author", author, name or email, "name", "email", "uri"), email=email, uri=uri)

    def _absolute(self, link: str, holder: etree._Element) -> str:
        """An absolute link stays as it is written, which `urljoin` does not promise."""
        with suppress(ValueError):
            if link and not urlsplit(link).scheme:
                return urljoin(urljoin(self._base, holder.base or ""), link)
        return link


def _attributes(element: etree._Element, *except_for: str) -> dict[str, str]:
    return {
        name: value
        for name, value in element.items()
        if name not in except_for and (not name.startswith("{") or _can_declare(name[1 : name.rindex("}")]))
    }


def _can_declare(namespace: str) -> bool:
    """lxml declares only URIs. It copies any other namespace with the elements that use it."""
    with suppress(ValueError):
        etree.Element("trial", nsmap={"trial": namespace})
        return bool(namespace)
    return False


def _set(field: etree._Element, **attributes: str | None) -> None:
    field.attrib.update({name: value for name, value in attributes.items() if value})


def _utc(text: str) -> str | None:
    """A date in any of the forms that feeds use, as an `xs:dateTime`."""
    if len(text) > _MAX_DATE_CHARACTERS or _MISREAD_DATE.search(text):
        return None
    # A stream, since feedparser takes bytes for the name of a file.
    feed = feedparser.parse(io.BytesIO(f"<rss><item><pubDate>{escape(text)}</pubDate></item></rss>".encode()))
    time = feed.entries[0].get("published_parsed")
    with suppress(ValueError):
        return time and datetime(*time[:6]).isoformat() + "Z"
    return None
