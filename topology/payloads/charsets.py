"""Reconciles the charset in an HTTP or mail header with the one that the document declares (RFC 7303)."""

import codecs
import re

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.messages.validator import MALFORMED, parse_message

_CODECS_BY_START = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"<\0\0\0": "utf-32-le",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
"""The first that matches holds."""
_SELF_EVIDENT = tuple(_CODECS_BY_START)
_DECLARATION = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.-]{1,100})""")
_NO_LABELS = ("", "us-ascii", "binary", "unknown-8bit")
"""The labels that programs send when they do not know the charset."""
_NO_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")
"""Python decodes these too, some in quadratic time."""


class UnknownCharset(InvalidMessage):
    """A header names a charset that Python cannot decode."""

    def __init__(self, charset: str) -> None:
        super().__init__(MALFORMED, f"the charset {charset[:100]} is unknown")


def self_describing(body: bytes, charset: str | None) -> bytes:
    """The document as a parser can read it without the header. Raises `InvalidMessage`.

    A byte order mark goes before the header, and the header before the declaration. The bytes change only where the
    header decides and a parser would read other text.
    """
    charset = (charset or "").strip()
    if not body or body.startswith(_SELF_EVIDENT) or charset.lower() in _NO_LABELS:
        _require_own_charset(body, charset)
        return body
    if (codec := _codec(charset)) is None:
        raise UnknownCharset(charset)
    declared = _declared(body)
    own_codec, labels = _codec(declared or "utf-8"), _labels(charset, declared)
    try:
        text = body.decode(codec)
    except UnicodeDecodeError as error:
        raise _misfit(error, codec, labels) from None
    if codec == own_codec:
        return body
    if body.startswith(b"<") and not text.startswith("<"):
        raise InvalidMessage(MALFORMED, f"the message's bytes are not {charset}: {labels}")
    if declared and own_codec == "utf-8" and not text.isascii():
        raise InvalidMessage(MALFORMED, f"the message has text beyond ASCII and two charsets: {labels}")
    is_read_alike = own_codec and text == body.decode(own_codec, "replace")
    return body if is_read_alike else documents.as_bytes(text)


def content_type(body: bytes) -> str:
    """Names UTF-8, which clients may not assume, and leaves any other charset to the document."""
    is_utf8 = not body.startswith(_SELF_EVIDENT) and (_declared(body) or "utf-8").lower() == "utf-8"
    return "application/xml; charset=utf-8" if is_utf8 else "application/xml"


def _require_own_charset(body: bytes, charset: str) -> None:
    """Checks a document against its own charset. The parser decides, since it knows more charsets than Python."""
    marked = next((_CODECS_BY_START[start] for start in _SELF_EVIDENT if body.startswith(start)), None)
    codec = marked or (body.lstrip().startswith(b"<") and _codec(_declared(body) or "utf-8"))
    if not codec:
        return
    try:
        body.decode(codec)
    except UnicodeDecodeError as error:
        try:
            parse_message(body)
        except InvalidMessage:
            start = body[:1000].decode(marked, "ignore").lstrip("\ufeff").encode() if marked else body
            mark = f"its first bytes say {marked}, " if marked else ""
            raise _misfit(error, codec, mark + _labels(charset, _declared(start))) from None


def _labels(charset: str, declared: str | None) -> str:
    return f"its header says {charset[:100] or 'no charset'}, and it declares {declared or 'no encoding'}"


def _misfit(error: UnicodeDecodeError, codec: str, labels: str) -> InvalidMessage:
    line = error.object.count(b"\n", 0, error.start) + 1
    problem = f"the message is not well-formed XML: line {line} has bytes that are not {codec}"
    return InvalidMessage(MALFORMED, f"{problem}; {labels}")


def _declared(body: bytes) -> str | None:
    match = _DECLARATION.match(body)
    return match[1].decode() if match else None


def _codec(charset: str) -> str | None:
    """Python's name for the charset, if it is one."""
    try:
        "".encode(charset)  # Refuses codecs that are not for text, such as `zlib`.
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        return None
    return None if name in _NO_CHARSETS else name
