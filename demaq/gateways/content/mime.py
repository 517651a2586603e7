"""Parses a mail, an MTOM package or a `$batch` within limits. Python's parser has none, and some quadratic costs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from email import policy
from email.errors import CloseBoundaryNotFoundDefect, InvalidBase64LengthDefect
from email.message import Message
from email.parser import BytesFeedParser
from typing import Any, cast

from dqlang.errors import InvalidMessage
from topology.messages.validator import MALFORMED, TOO_DEEP, TOO_LARGE
from topology.units import MEBIBYTE

MAX_PARTS = 2000
MAX_DEPTH = 20
MAX_HEADER_BYTES = MEBIBYTE
"""The limit on the headers of all parts together. It grows with the limit on parts."""
MAX_FIELD_BYTES = 16 * 1024
"""The limit on each of the fields that are interpreted."""
MAX_LINES = 1_000_000
"""There may be more if they are `_USUAL_LINE_BYTES` long on average. A line costs memory however short it is."""
_USUAL_LINE_BYTES = 32
_INTERPRETED = ("content-disposition", "content-transfer-encoding", "content-type", "from", "subject")
_CHUNK_BYTES = 64 * 1024
_AFTER_PADDING = re.compile(r"=\s*[A-Za-z0-9+/]")


class _Part(Message):
    depth = 0
    is_cut_short = False
    """A multipart lacks its closing boundary, or base64 ends within a byte."""

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > MAX_DEPTH:
            raise InvalidMessage(TOO_DEEP, f"the MIME parts are nested deeper than {MAX_DEPTH}")
        super().attach(payload)


class _Tally:
    """Counts the parts, lines and header bytes of one parse against their limits."""

    def __init__(self, max_parts: int, max_lines: int) -> None:
        self.depth = 0
        """The depth of the next entity that is parsed."""
        self._max_lines = max_lines
        self._lines = 0
        self._max_parts = max_parts
        self._max_header_bytes = MAX_HEADER_BYTES * max_parts // MAX_PARTS
        self._parts = 0
        self._header_bytes = 0

    def new_part(self, policy: policy.Policy) -> Message:
        self._parts += 1
        if self._parts > self._max_parts:
            raise InvalidMessage(TOO_LARGE, f"there are more than {self._max_parts:,} MIME parts")
        part = _Part(policy)
        part.depth = self.depth
        return part

    def add_lines(self, content: bytes) -> None:
        self._lines += content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
        if self._lines > self._max_lines:
            raise InvalidMessage(TOO_LARGE, f"there are {self._lines:,} lines; the limit is {self._max_lines:,}")

    def add_field(self, name: str, size: int) -> None:
        self._header_bytes += size
        if size > MAX_FIELD_BYTES and name.lower() in _INTERPRETED:
            raise InvalidMessage(TOO_LARGE, f"the header {name} has {size:,} bytes; the limit is {MAX_FIELD_BYTES:,}")
        if self._header_bytes > self._max_header_bytes:
            raise InvalidMessage(TOO_LARGE, f"the headers have more than {self._max_header_bytes:,} bytes")


class _Policy(policy.EmailPolicy):
    """Gives every header as its raw text. The parsers of addresses and parameters crash on some malformed ones."""

    tally: _Tally | None = None

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        assert self.tally
        self.tally.add_field(sourcelines[0].partition(":")[0], sum(map(len, sourcelines)))
        return super().header_source_parse(sourcelines)

    def header_fetch_parse(self, name: str, value: str) -> str:
        unfolded = value.replace("\r", "").replace("\n", "").strip()
        return unfolded.encode(errors="surrogateescape").decode(errors="replace")

    def register_defect(self, obj: Message, defect: Exception) -> None:
        """Keeps no list of defects, since each line may be one."""
        if isinstance(obj, _Part) and isinstance(defect, CloseBoundaryNotFoundDefect | InvalidBase64LengthDefect):
            obj.is_cut_short = True


def parse(content: bytes, max_parts: int = MAX_PARTS) -> Message:
    """Raises `InvalidMessage` beyond the limits."""
    tally = _Tally(max_parts, max(MAX_LINES, len(content) // _USUAL_LINE_BYTES))
    root = _parsed(content, tally)
    for part in root.walk():  # It goes on into each mail that has been decoded.
        if part.get_content_type() == "message/rfc822" and _is_base64(part):
            _decode_mail(part, tally)
    return root


def _decode_mail(part: Message, tally: _Tally) -> None:
    """MIME forbids base64 for an attached mail, but programs send it. The parser has found a mail without headers."""
    mails = cast(list[_Part], part.get_payload())
    if not mails[0].keys():
        mails[0]["Content-Transfer-Encoding"], tally.depth = "base64", mails[0].depth
        part.set_payload([_parsed(content(mails[0]), tally)])
        del part["Content-Transfer-Encoding"]


def _parsed(content: bytes, tally: _Tally) -> Message:
    tally.add_lines(content)
    options: dict[str, Any] = {"tally": tally, "message_factory": tally.new_part}
    parser = BytesFeedParser(policy=_Policy(linesep="\r\n", refold_source="none", utf8=True, **options))
    for start in range(0, len(content), _CHUNK_BYTES):
        parser.feed(content[start : start + _CHUNK_BYTES])
    return parser.close()


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """Python's accessors crash on some malformed parameters and encoded words. This raises `InvalidMessage` instead."""
    try:
        yield
    except (TypeError, ValueError):
        raise InvalidMessage(MALFORMED, "a MIME header is malformed") from None


def is_complete_multipart(entity: Message) -> bool:
    """Whether it has parts, and its closing boundary."""
    return entity.is_multipart() and not (isinstance(entity, _Part) and entity.is_cut_short)


def leaves(entity: Message) -> Iterator[Message]:
    return (part for part in entity.walk() if not part.is_multipart())


def content(part: Message) -> bytes:
    """The bytes of a leaf, with its transfer encoding undone."""
    return cast(bytes, part.get_payload(decode=True))


def has_damaged_base64(part: Message) -> bool:
    """Whether `content` has given a leaf's text undecoded, or only up to padding in its middle."""
    return _is_base64(part) and (cast(_Part, part).is_cut_short or bool(_AFTER_PADDING.search(str(part.get_payload()))))


def _is_base64(part: Message) -> bool:
    return part.get("Content-Transfer-Encoding", "").lower() == "base64"


def decoded_words(text: str) -> str:
    """A subject or a file name, with its encoded words (RFC 2047) as the text that they stand for."""
    return str(policy.default.header_factory("subject", text))
