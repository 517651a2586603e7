"""Reconciles the charset in an HTTP or mail header with the one that the document declares (RFC 7303)."""

import codecs
import json
import re
from contextlib import suppress

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.interfaces.options.formats import codec_of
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
_REGISTERED_NAMES = {
    r"(utf-\d+)(?:-sig|-([lb]e))?": r"\1\2",
    r"iso8859-(\d+)": r"iso-8859-\1",
    r"cp(125\d)": r"windows-\1",
    r"ascii": "us-ascii",
}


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
    if (codec := codec_of(charset)) is None:
        raise UnknownCharset(charset)
    declared = _declared(body)
    own_codec, labels = codec_of(declared or "utf-8"), _labels(charset, declared)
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


def decoded_text(data: bytes, charset: str, default: str | None, advice: str) -> str:
    """The text of a payload that is no XML. Raises `InvalidMessage`, with the `advice` if the bytes do not fit.

    A byte order mark goes before the header's charset, and that before the `default`.
    """
    if (charset := charset.strip()).lower() in _NO_LABELS:
        charset = default or ""
    else:
        advice = "correct the charset in its Content-Type"
    evident = json.detect_encoding(data)  # It knows the marks, and UTF-16 and UTF-32 by their zeros.
    if evident in ("utf-8-sig", "utf-16", "utf-32") or codec_of(charset or "utf-8") in ("utf-8", "utf-16", "utf-32"):
        charset = evident if evident != "utf-8" or not charset else charset
    if (codec := codec_of(charset)) is None:
        raise UnknownCharset(charset)
    try:
        return data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InvalidMessage(MALFORMED, f"line {line} has bytes that are not {label(charset)}; {advice}") from None


def unless_utf8(data: bytes, encoding: str | None) -> str | None:
    """The encoding, or `None` for UTF-8 beyond ASCII. Text in another charset is hardly ever valid UTF-8 by chance."""
    if encoding and not data.isascii():
        with suppress(UnicodeDecodeError):
            data.decode()
            return None
    return encoding


def label(charset: str) -> str:
    """The registered name of a charset that may be spelled as only Python spells it."""
    codec = codec_of(charset) or ""
    for pattern, name in _REGISTERED_NAMES.items():
        if match := re.fullmatch(pattern, codec):
            return match.expand(name).upper().replace("WINDOWS", "windows")
    return charset


def content_type(body: bytes) -> str:
    """Names UTF-8, which clients may not assume, and leaves any other charset to the document."""
    is_utf8 = not body.startswith(_SELF_EVIDENT) and (_declared(body) or "utf-8").lower() == "utf-8"
    return "application/xml; charset=utf-8" if is_utf8 else "application/xml"


def _require_own_charset(body: bytes, charset: str) -> None:
    """Checks a document against its own charset. The parser decides, since it knows more charsets than Python."""
    marked = next((_CODECS_BY_START[start] for start in _SELF_EVIDENT if body.startswith(start)), None)
    codec = marked or (body.lstrip().startswith(b"<") and codec_of(_declared(body) or "utf-8"))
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
