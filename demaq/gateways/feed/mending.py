"""Mends the faults that feed readers forgive, and that publishers therefore never notice.

A fault in one entry changes no other entry, so these keep their identities. The recovery of libxml2 and feedparser's
loose parser do not promise that, and both take what is left of an entry that was cut short.
"""

import html
import re
from collections import Counter
from contextlib import suppress
from html.entities import html5

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm.characters import NCNAME, NOT_XML_CHARACTER, is_xml_codepoint
from topology.messages.validator import MALFORMED, parse_message

MAX_TAGS = 1_000_000
"""Mending takes far more time and memory than parsing."""
ROOTS = ("rss", "rdf", "feed")
ENTRIES = ("item", "entry")
DUBLIN_CORE = "http://purl.org/dc/elements/1.1/"
DUBLIN_CORE_TERMS = "http://purl.org/dc/terms/"
CONTENT = "http://purl.org/rss/1.0/modules/content/"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
ATOM = "http://www.w3.org/2005/Atom"
_USUAL_NAMESPACES = {"dc": DUBLIN_CORE, "dcterms": DUBLIN_CORE_TERMS, "content": CONTENT, "rdf": RDF, "atom": ATOM}
_FRAME = (*ROOTS, "channel", *ENTRIES)
_NAME = f"{NCNAME}(?::{NCNAME})?"
_ATTRIBUTE = re.compile(rf"""\s++({_NAME})\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')""", re.ASCII)
_TOKEN = re.compile(
    r"(?P<cdata><!\[CDATA\[.*?(?:]]>|\Z))|(?P<aside><!--.*?(?:-->|\Z)|<\?[^<>]*+>)"
    rf"|<(?P<start>{_NAME})(?:{_ATTRIBUTE.pattern})*+\s*+/?>|</(?P<end>{_NAME})\s*+>|.[^<]*+",
    re.ASCII | re.DOTALL,
)
_REFERENCE = re.compile(r"&(?:#([0-9]{1,8});|#[xX]([0-9a-fA-F]{1,8});|([\w.-]{1,32};))?")
_DECLARED_ENTITY = re.compile(r"<!ENTITY\s+([\w.-]+)")


def parse_forgivingly(text: str) -> etree._Element:
    """The text has no XML declaration. Raises `InvalidMessage`."""
    text = NOT_XML_CHARACTER.sub(" ", text)
    with suppress(InvalidMessage):
        return parse_message(text.encode())
    if text.count("<") > MAX_TAGS:
        raise _broken(f"it is not mended, since it has more than {MAX_TAGS:,} tags")
    return parse_message(_Mender(text).mended().encode())


class _Mender:
    """Leaves out what surrounds the root element, escapes what is not markup, and declares missing prefixes."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._entities: set[str] = set()
        self._parts: list[str] = []
        self._open: list[tuple[str, int]] = []
        """The name of each open element, and the place of its start tag among the parts."""
        self._open_names: Counter[str] = Counter()
        self._prefixes: set[str] = set()

    def mended(self) -> str:
        tokens = _TOKEN.finditer(self._text)
        if not (root := next((token for token in tokens if _local(token["start"] or "") in ROOTS), None)):
            raise InvalidMessage(MALFORMED, "the document is neither RSS nor Atom")
        _, doctype, declarations = self._text[: root.start()].partition("<!DOCTYPE")
        self._entities = {f"{name};" for name in _DECLARED_ENTITY.findall(declarations)}
        self._start(root)
        for token in tokens:
            if not self._open:
                break
            if token["start"]:
                self._start(token)
            elif token["end"] and self._open_names[token["end"].lower()]:
                self._end(token["end"].lower())
            elif _local(token["end"] or "") in ENTRIES:
                raise _broken(f"</{token['end']}> has no start tag")
            elif not token["aside"]:
                self._parts.append(token["cdata"] or _as_text(self._with_valid_references(token[0])))
        if self._open:
            raise _broken("it is cut short")
        self._parts[0] = self._with_declarations(self._parts[0], root["start"])
        return (doctype + declarations if self._entities else "") + "".join(self._parts)

    def _start(self, tag: re.Match[str]) -> None:
        name = tag["start"]
        self._prefixes.update(each.partition(":")[0] for each in (name, *_ATTRIBUTE.findall(tag[0])) if ":" in each)
        if not tag[0].endswith("/>"):
            self._open.append((name, len(self._parts)))
            self._open_names[name.lower()] += 1
        self._parts.append(self._with_valid_references(tag[0]))

    def _end(self, closed: str) -> None:
        """A tag that is never closed is text within a field, as `<br>` is, and an empty element beside the fields."""
        while True:
            name, place = self._open.pop()
            self._open_names[name.lower()] -= 1
            if name.lower() == closed:
                self._parts.append(f"</{name}>")
                return
            if _local(closed) not in _FRAME:
                self._parts[place] = _as_text(self._parts[place])
            elif _local(name) in ENTRIES:
                raise _broken(f"an <{name}> is not closed")
            else:
                self._parts[place] = self._parts[place][:-1] + "/>"

    def _with_declarations(self, tag: str, name: str) -> str:
        declared = {attribute.removeprefix("xmlns:") for attribute in _ATTRIBUTE.findall(tag) if ":" in attribute}
        missing = sorted(self._prefixes - declared - {"xml", "xmlns"})
        uris = {prefix: _USUAL_NAMESPACES.get(prefix, f"urn:undeclared:{prefix}") for prefix in missing}
        added = (f' xmlns:{prefix}="{uri}"' for prefix, uri in uris.items())
        return f"<{name}{''.join(added)}{tag[1 + len(name) :]}"

    def _with_valid_references(self, text: str) -> str:
        return _REFERENCE.sub(self._valid_reference, text)

    def _valid_reference(self, match: re.Match[str]) -> str:
        decimal, hexadecimal, name = match.groups()
        if decimal or hexadecimal:
            code = int(decimal or hexadecimal, 10 if decimal else 16)
            return f"&#{code};" if is_xml_codepoint(code) else " "
        if name in self._entities:
            return match[0]
        if name in html5:
            return "".join(f"&#{ord(character)};" for character in html5[name])
        return html.escape(match[0])


def _local(name: str) -> str:
    return name.rpartition(":")[2].lower()


def _as_text(text: str) -> str:
    return text.replace("<", "&lt;").replace(">", "&gt;")


def _broken(problem: str) -> InvalidMessage:
    return InvalidMessage(MALFORMED, f"the document is not well-formed XML: {problem}")
