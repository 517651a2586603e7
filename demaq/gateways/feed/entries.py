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
from urllib.parse import urljoin
from xml.sax.saxutils import escape

import feedparser
from lxml import etree

from demaq.gateways.feed.documents import SourceEntry, own_children, stated_id, text_of

_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_ENCODED = "{http://purl.org/rss/1.0/modules/content/}encoded"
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


def converted(source: SourceEntry, origin: str) -> Entry:
    """`origin` is the feed's scheme, host and port. The rest of its URL may be secret, so it completes no link."""
    builder = _EntryBuilder(source.element, origin)
    body = etree.tostring(builder.build(), encoding="utf-8")
    return Entry(source.identity, builder.date, body)


def oldest_first(entries: Sequence[Entry]) -> list[Entry]:
    """Those without a date keep their places, and those with the same date their order."""
    dated = iter(sorted((entry for entry in entries if entry.date), key=lambda entry: entry.date))
    return [next(dated) if entry.date else entry for entry in entries]


class _EntryBuilder:
    """Writes the fields that all feeds have in common, and behind them each element that no field has replaced."""

    def __init__(self, source: etree._Element, origin: str) -> None:
        self.date = ""
        self._source = source
        self._origin = origin
        self._is_atom = etree.QName(source).localname == "entry"
        prefixes = {prefix or ("atom" if self._is_atom else "rss"): uri for prefix, uri in source.nsmap.items() if uri}
        self._entry = etree.Element("entry", dict(source.attrib), prefixes)
        self._rest = dict.fromkeys(source.iterchildren("*"))

    def build(self) -> etree._Element:
        self._add_id()
        self._add_texts("title", self._own("title"), "text")
        self._add_link()
        self._add_date("published", self._own("pubDate", "published", "issued"))
        self._add_date("updated", self._own("updated", "modified") or self._source.findall(f"{_DUBLIN_CORE}date"))
        for author in self._own("author") or self._source.findall(f"{_DUBLIN_CORE}creator"):
            self._add_author(author)
        for category in self._own("category"):
            field = self._add("category", category, category.get("term") or text_of(category), "term", "domain")
            _set(field, scheme=category.get("domain"))
        self._add_texts("summary", self._own("summary", "description"), "text" if self._is_atom else "html")
        contents = self._own("content") or self._source.findall(_ENCODED)
        self._add_texts("content", contents, "text" if self._is_atom else "html")
        for link in self._own("enclosure", "link"):
            if link.get("rel") == "enclosure" or etree.QName(link).localname == "enclosure":
                url = self._absolute(link.get("href") or link.get("url", ""), link)
                _set(self._add("enclosure", link, "", "href", "rel"), url=url)
        for child in self._rest:
            self._entry.append(copy := deepcopy(child))
            copy.tail = None
        return self._entry

    def _own(self, *names: str) -> list[etree._Element]:
        return own_children(self._source, *names)

    def _add(self, name: str, original: etree._Element, text: str | None, *consumed: str) -> etree._Element:
        """The field takes over the attributes and children of its original, except for the `consumed` ones."""
        attributes = {key: value for key, value in original.items() if key not in consumed}
        field = etree.SubElement(self._entry, name, attributes)
        field.text = text or None
        known = set(own_children(original, *consumed)) if consumed else set()
        field.extend(deepcopy(child) for child in original if child not in known)
        if etree.QName(original).namespace == etree.QName(self._source).namespace:  # An extension stays as well.
            self._rest.pop(original, None)
        return field

    def _add_id(self) -> None:
        if id := stated_id(self._source):
            if originals := self._own("guid") or self._own("id"):
                self._add("id", originals[0], id, "isPermaLink")
            else:
                etree.SubElement(self._entry, "id").text = id

    def _add_texts(self, name: str, originals: list[etree._Element], default_type: str) -> None:
        for original in originals:
            text = original.text if len(original) else (original.text or "").strip()
            _set(self._add(name, original, text), type=original.get("type", default_type))

    def _add_link(self) -> None:
        """In RSS, a `guid` is also the link, unless it says otherwise."""
        links = [link for link in self._own("link") if link.get("rel", "alternate") == "alternate"]
        guids = [text_of(guid) for guid in self._own("guid") if guid.get("isPermaLink") != "false"]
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
        with suppress(ValueError):
            link = urljoin(holder.base, link) if holder.base else link
        return self._origin + link if link.startswith("/") and not link.startswith("//") else link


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
