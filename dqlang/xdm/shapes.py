"""Reads messages without building a tree, where their markup repeats that of earlier ones.

Programs write messages from templates, so a queue's messages tend to have few shapes. A shape is a message that lxml
has accepted, as a pattern with a hole for each attribute value and for the text of each leaf. What matches it is
well-formed and has the same tree, but for these values. Matching takes about a third of the time of parsing.
"""

import re
from collections import Counter
from typing import TypeAlias

from lxml import etree
from msgspec import Struct

from dqlang.xdm import documents
from dqlang.xdm.characters import NOT_XML_IN_UTF8

_MAX_BYTES = 32 * 1024
_MAX_SHAPES = 48
_MAX_SHAPES_OF_ONE_SIZE = 6
_MAX_CANDIDATES = 128
_CANDIDATES_A_STEP = 16
SAMPLING = 64
SIGHTINGS = 3
"""Compiling a pattern costs hundreds of parses. It is done for a shape that so many sampled messages have had."""
_PATIENCE = 200
"""By how many the messages that needed their tree after all may outnumber those that did not."""

_TEXT = rf"([^{NOT_XML_IN_UTF8}\r<>]*+)"
_VALUE = {quote: rf"([^{NOT_XML_IN_UTF8}\t\n\r<{quote}]*+)" for quote in "\"'"}
"""The holes take nothing that a parser would refuse or normalize, except references."""
_OTHER_REFERENCE = re.compile(r"&(?!amp;|lt;|gt;|quot;|apos;)").search
_PROLOG = re.compile(r"\ufeff?(?:<\?xml\s[^>]*>)?")
_TAG = re.compile(r"""(<(?:[^<>"']|"[^"]*"|'[^']*')*>)""")
_ATTRIBUTE = re.compile(r"""\s([^\s=]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL | re.ASCII)
_MARK = "\ue000"
_HOLE = re.compile(f"{_MARK}([0-9]+)")


class Shape:
    """A shape is the markup that some messages have in common, as a pattern with a group for each value."""

    def __init__(self, pattern: str, skeleton: etree._Element, reader: "Shapes") -> None:
        self.match = re.compile(pattern).fullmatch
        self.skeleton = skeleton
        """The tree, with a mark in each hole."""
        self.reader = reader
        self.holes: dict[object, list[int] | None] = {}
        """For each path that has asked: the groups that hold its values."""


class Matched(Struct, gc=False):
    """A message that has matched a shape, and so needs no tree."""

    shape: Shape
    groups: re.Match[str]
    has_references: bool


Content: TypeAlias = etree._Element | Matched
"""A message that has been read."""


class Shapes:
    """The shapes that one queue has learned. Threads may share them: a race only shifts when one is learned."""

    def __init__(self, *, learns: bool = True) -> None:
        self._by_tags: dict[int, list[Shape]] = {}
        self._candidates: Counter[str] = Counter()
        self._room = _MAX_SHAPES if learns else 0
        self._until_sample = SAMPLING
        self._credit = _PATIENCE

    def match(self, body: bytes) -> Matched | None:
        if not self._by_tags or len(body) > _MAX_BYTES or not (shapes := self._by_tags.get(body.count(b"<"))):
            return None
        try:
            text = body.decode()
        except UnicodeDecodeError:
            return None
        has_references = "&" in text
        if has_references and _OTHER_REFERENCE(text):
            return None
        for shape in shapes:
            if groups := shape.match(text):
                if self._credit < _PATIENCE:
                    self._credit += 1
                return Matched(shape, groups, has_references)
        return None

    def learn(self, body: bytes, root: etree._Element) -> None:
        """Samples a message that has matched no shape, and that its queue has accepted."""
        self._until_sample -= 1
        if self._until_sample > 0 or not self._room:
            return
        # The more kinds of markup have come by without coming back, the less sampling is worth.
        self._until_sample = SAMPLING * (1 + len(self._candidates) // _CANDIDATES_A_STEP)
        if len(body) > _MAX_BYTES or not (found := _outline(body, root)):
            return
        pattern, marked = found
        if len(self._candidates) > _MAX_CANDIDATES:
            self._candidates = Counter(dict(list(self._candidates.items())[_CANDIDATES_A_STEP:]))
        self._candidates[pattern] += 1
        if self._candidates[pattern] == SIGHTINGS:
            del self._candidates[pattern]
            shapes = self._by_tags.setdefault(body.count(b"<"), [])
            if len(shapes) < _MAX_SHAPES_OF_ONE_SIZE:
                shapes.append(Shape(pattern, documents.parse(marked.encode()), self))
                self._room -= 1

    def note_waste(self) -> None:
        """Notes that a matched message had to be parsed too. Matching is given up if that happens to most."""
        self._credit -= 2
        if self._credit < 0:
            self._by_tags, self._room = {}, 0


def hole_of(skeleton_text: str) -> int | None:
    """The group that gives a text of the skeleton, if one does. The first group is always empty."""
    found = _HOLE.fullmatch(skeleton_text)
    return int(found[1]) if found else None if skeleton_text else 1


def unescaped(text: str) -> str:
    text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"').replace("&apos;", "'")
    return text.replace("&amp;", "&")


def _outline(body: bytes, root: etree._Element) -> tuple[str, str] | None:
    """The pattern and the skeleton's text, for UTF-8 with nothing but elements, and with text only in leaves."""
    if root.getroottree().docinfo.encoding.upper() != "UTF-8" or b"\0" in body:
        return None
    text = body.decode()
    prolog = _PROLOG.match(text)
    assert prolog, "every part of it is optional"
    rest = text[prolog.end() :]
    if "<!" in rest or "<?" in rest or _MARK in rest or "&#" in rest:
        return None
    outline = _Outline(prolog[0])
    between_and_tags = _TAG.split(rest)
    tags, texts = between_and_tags[1::2], between_and_tags[::2]
    for before, between, tag in zip(["/>", *tags], texts, [*tags, ""], strict=True):
        if tag.startswith("</") and not (before.startswith("</") or before.endswith("/>")):
            outline.hole(_TEXT)
        elif between.strip(" \t\r\n"):
            return None
        else:
            outline.literal(between)
        outline.tag(tag)
    return "".join(outline.pattern), "".join(outline.marked)


class _Outline:
    def __init__(self, prolog: str) -> None:
        self.pattern = ["()", re.escape(prolog)]
        self.marked = [prolog]
        self._groups = 1

    def literal(self, text: str) -> None:
        self.pattern.append(re.escape(text))
        self.marked.append(text)

    def hole(self, pattern: str) -> None:
        self._groups += 1
        self.pattern.append(pattern)
        self.marked.append(f"{_MARK}{self._groups}")

    def tag(self, tag: str) -> None:
        """Namespace declarations and `xml:` attributes mean something to the parser, and stay as they are."""
        done = 0
        for attribute in _ATTRIBUTE.finditer(tag):
            name, quote = attribute[1], attribute[2]
            if name != "xmlns" and not name.startswith(("xmlns:", "xml:")):
                self.literal(tag[done : attribute.start(3)])
                self.hole(_VALUE[quote])
                done = attribute.end(3)
        self.literal(tag[done:])
