"""Cuts source text into tokens on demand, since the meaning of a character depends on the parser's state."""

import enum
import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from dqlang.errors import Point, Position, Span, XQueryError, alternatives, suggestion
from dqlang.syntax.hints import hint
from dqlang.xdm.characters import NCNAME, NOT_XML_CHARACTER

SYNTAX = "XPST0003"
QNAME = f"{NCNAME}(?::{NCNAME})?"
NAME_PATTERN = re.compile(NCNAME)

_BRACED_URI = r"Q\{[^{}]*\}"
_TOKEN = re.compile(
    rf"(?P<WILDCARD>\*:{NCNAME}|(?:{NCNAME}:|{_BRACED_URI})\*)"
    rf"|(?P<NAME>{_BRACED_URI}{NCNAME}|{QNAME})"
    r"|(?P<NUMBER>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"""|(?P<STRING>"(?:[^"]|"")*+"|'(?:[^']|'')*+')"""
    r"|(?P<SYMBOL>``\[|\(\#|:=|::|\.\.|//|!=|<=|>=|<<|>>|\|\||=>|.)"
    r"|(?P<END>\Z)",
    re.DOTALL,
)
_SPACE = re.compile(r"[ \t\n]*")
_COMMENT_MARK = re.compile(r"\(:|:\)")
_REFERENCE = re.compile(r"&(?:(lt|gt|amp|quot|apos);|#([0-9]+);|#x([0-9a-fA-F]+);)?")
_ENTITIES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"', "apos": "'"}


class TokenKind(enum.Enum):
    """The lexical class of a token. Keywords are names, since XQuery reserves none."""

    NAME = enum.auto()
    WILDCARD = enum.auto()
    NUMBER = enum.auto()
    STRING = enum.auto()
    SYMBOL = enum.auto()
    END = enum.auto()


class Token(NamedTuple):
    """A token, with the offsets of its first character and of the one behind its last."""

    kind: TokenKind
    text: str
    start: int
    end: int


class Scanner:
    """A scanner is a cursor over one source text, with any amount of lookahead."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self.extent = "the text"
        """The words for the whole text in a message."""
        self.at = 0
        """The offset behind the consumed text. White space and comments are skipped only when a token is asked for."""
        self.comments: set[int] = set()
        """The offset of each comment that has been skipped."""
        self._lines = self.text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._lines[:-1])]
        self._tokens: dict[int, Token] = {}
        if found := NOT_XML_CHARACTER.search(self.text):
            hint = "; if the file is in UTF-16, save it as UTF-8" if found[0] == "\0" else ""
            raise self.error(f"the character U+{ord(found[0]):04X} is not allowed{hint}", found.start())

    def offset(self) -> int:
        """The offset of the next token."""
        return self.peek().start

    def span(self, start: int, anchor: int | None = None, end: int | None = None) -> Span:
        """The range from `start` to `end`, or else to the cursor. Messages point at `anchor`, or else at `start`."""
        first = self._point(start)
        line, column = first if anchor is None else self._point(anchor)
        last = self._point(self.at if end is None else end)
        return Span(self.file, line, column, self._lines[line - 1], start=first, end=last)

    def position(self, offset: int) -> Span:
        """The range of the token that starts at an offset."""
        token = _TOKEN.match(self.text, offset)
        return self.span(offset, end=token.end() if token else offset)

    def offset_of(self, position: Position) -> int:
        return self._line_starts[position.line - 1] + position.column - 1

    def error(self, problem: str, offset: int | None = None, code: str = SYNTAX) -> XQueryError:
        return XQueryError(code, problem, self.position(self.offset() if offset is None else offset))

    def expected(self, what: str, *words: str) -> XQueryError:
        """The error for an unexpected token. It suggests one of `words` if the token is a misspelling of it."""
        token = self.peek()
        if token.kind is TokenKind.END:
            return self.error(f"expected {what}, but {self.extent} ends here", len(self.text.rstrip()))
        if token.text in ('"', "'"):
            return self.error("this string is never closed")
        found = token.text[:40]
        advice = suggestion(found, filter(str.isalpha, words)) or hint(self.text, token.start, what)
        shown = f"the character U+{ord(found):04X}" if len(found) == 1 and not found.isprintable() else f"`{found}`"
        return self.error(f"expected {what}, but found {shown}{advice}")

    def peek(self, ahead: int = 0) -> Token:
        token = self._token_at(self.at)
        for _ in range(ahead):
            token = self._token_at(token.end)
        return token

    def take(self) -> Token:
        token = self.peek()
        self.at = token.end
        return token

    def sees(self, *texts: str) -> bool:
        """Whether the next tokens are these."""
        return self._end_of(texts) is not None

    def accept(self, *texts: str) -> bool:
        """Consumes the next tokens if they are these."""
        end = self._end_of(texts)
        if end is not None:
            self.at = end
        return end is not None

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self.expected(f"`{text}`", text)

    def accept_any(self, *texts: str) -> str | None:
        return self.take().text if self.peek().text in texts else None

    def choice(self, *texts: str) -> str:
        if (text := self.accept_any(*texts)) is None:
            raise self.expected(alternatives(f"`{text}`" for text in texts), *texts)
        return text

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consumes a match of the pattern at the cursor, without skipping white space first."""
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def ncname(self, what: str = "a name") -> str:
        found = NAME_PATTERN.match(self.text, self.peek().start)
        if not found:
            raise self.expected(what)
        self.at = found.end()
        return found[0]

    def string(self, what: str = "a string in quotes") -> str:
        if self.peek().kind is not TokenKind.STRING:
            raise self.expected(what)
        token = self.take()
        quote = token.text[0]
        return self.unescape(token.text[1:-1].replace(quote * 2, quote), token.start + 1)

    def unescape(self, text: str, offset: int) -> str:
        """Replaces the entity and character references in text that starts at `offset`."""
        return _REFERENCE.sub(lambda found: self._character(found, offset + found.start()), text)

    def _point(self, offset: int) -> Point:
        line = bisect_right(self._line_starts, offset)
        return Point(line, offset - self._line_starts[line - 1] + 1)

    def _character(self, reference: re.Match[str], offset: int) -> str:
        entity, decimal, hexadecimal = reference.groups()
        if entity:
            return _ENTITIES[entity]
        if not (decimal or hexadecimal):
            raise self.error("`&` starts a reference; write `&amp;` for the character itself", offset)
        code = int((decimal or hexadecimal).lstrip("0")[:9] or "0", 10 if decimal else 16)
        if code > 0x10FFFF or NOT_XML_CHARACTER.match(chr(code)):
            raise self.error(f"{reference[0][:20]} is not a character that XML allows", offset, "XQST0090")
        return chr(code)

    def _end_of(self, texts: tuple[str, ...]) -> int | None:
        end = self.at
        for text in texts:
            token = self._token_at(end)
            if token.text != text:
                return None
            end = token.end
        return end

    def _token_at(self, offset: int) -> Token:
        token = self._tokens.get(offset)
        if token is None:
            found = _TOKEN.match(self.text, self._skip(offset))
            assert found and found.lastgroup, "any character is at least a symbol"
            token = self._tokens[offset] = Token(TokenKind[found.lastgroup], found[0], *found.span())
        return token

    def _skip(self, offset: int) -> int:
        while True:
            space = _SPACE.match(self.text, offset)
            offset = space.end() if space else offset
            if not self.text.startswith("(:", offset):
                return offset
            if (end := comment_end(self.text, offset)) is None:
                raise self.error("this comment is never closed", offset)
            self.comments.add(offset)
            offset = end


def comment_end(text: str, start: int) -> int | None:
    """The offset behind the comment that opens at `start`, or `None` if it is never closed. Comments nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "(:" else -1
        if depth == 0:
            return mark.end()
    return None
