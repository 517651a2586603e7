"""Finds the text of a feed's document. Its header and its declaration often name a wrong charset."""

import json
import re
from contextlib import suppress

from dqlang.errors import InvalidMessage
from topology.interfaces.options.formats import codec_of
from topology.messages.validator import MALFORMED

_DECLARATION = re.compile(r"\A(\s*<\?xml\s[^>]*>)+")
_ENCODING = re.compile(rb"""<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w.:-]{1,100})""")
_WESTERN = ("iso8859-1", "cp1252")
_MISAPPLIED = ("ascii", "utf-")
"""These say nothing about bytes that are neither UTF-8 nor evidently UTF-16 or UTF-32."""
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
"""Reads the bytes within UTF-8 that `surrogateescape` has marked as windows-1252."""


def document_text(data: bytes, charset: str) -> str:
    """The text without its XML declaration. `charset` is the header's. Raises `InvalidMessage`."""
    return _DECLARATION.sub("", _decoded(data, charset).lstrip("\ufeff"))


def _decoded(data: bytes, charset: str) -> str:
    """Text in another charset is hardly ever valid UTF-8, and many servers say ISO-8859-1 of all that they send."""
    if (evident := json.detect_encoding(data)).startswith(("utf-16", "utf-32")):  # By the mark, or by the zeros.
        return data.decode(evident, "replace")
    if not data.isascii():
        with suppress(UnicodeDecodeError):
            return data.decode()
    declared = match[1].decode() if (match := _ENCODING.search(data, 0, 1000)) else ""
    labels = [label for label in (charset.strip(), declared) if label and evident == "utf-8"]
    codecs = [codec for label in labels if (codec := _codec(label))]
    for codec in codecs:
        if codec not in _WESTERN and not codec.startswith(_MISAPPLIED):
            return data.decode(codec, "replace")
    if declared in labels and not _codec(declared) and not data.isascii():
        raise InvalidMessage(MALFORMED, f"the charset {declared} is unknown")
    if codecs and codecs[-1] in _WESTERN:
        return data.decode("cp1252", "replace")
    return data.decode(errors="surrogateescape").translate(_STRAY_BYTES)


def _codec(label: str) -> str | None:
    return codec_of(label.lower().removeprefix("x-").replace("windows-", "cp"))
