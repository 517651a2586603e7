"""Converts between the properties of a message and the key and headers of a plain record."""

import re
from collections.abc import Iterable, Mapping

from dqlang.xdm.characters import NOT_XML_CHARACTER
from topology.messages.failures import printable
from topology.messages.headers import is_credential
from topology.model.limits import Limits

OMITTED_HEADERS = "kafka.omitted-headers"
MAX_HEADER_BYTES = 64 * 1024
_HEADER = "header."
_LONGEST_NAME = 200
"""How much of a name is judged, and so stays in a cache."""
_OWN_HEADERS = ("demaq-id", "demaq-correlation")
_BINARY = "\ufdd0"
"""Precedes the hexadecimal digits of bytes that are not text. Unicode keeps it for such use, and XML allows it."""
_is_binary = re.compile(f"{_BINARY}(?:[0-9a-f]{{2}})+").fullmatch


def key_text(key: bytes) -> str:
    """A record's key as a property: its text if it is UTF-8. No two keys give the same text."""
    try:
        text = key.decode()
    except UnicodeDecodeError:
        return _BINARY + key.hex()
    return _BINARY + key.hex() if not text.isascii() and _is_binary(text) else text


def key_bytes(text: str) -> bytes:
    """The inverse of `key_text`, and of `header_text`."""
    return bytes.fromhex(text[1:]) if not text.isascii() and _is_binary(text) else text.encode()


def header_text(value: bytes) -> str:
    """Like `key_text`, but gives only text that XML can hold. Many headers are numbers in four or eight bytes."""
    text = key_text(value)
    return _BINARY + value.hex() if NOT_XML_CHARACTER.search(text) else text


def header_properties(headers: Iterable[tuple[str, bytes | None]], limits: Limits) -> dict[str, str]:
    """The last header of each name, except for credentials. If they exceed the limit, the largest are left out."""
    room = min(MAX_HEADER_BYTES, limits.max_record_bytes // 16)  # An error's record has an eighth for labels.
    last = {name: value or b"" for name, value in headers if not is_credential(name[-_LONGEST_NAME:].lower())}
    properties = {_HEADER + printable(name): header_text(value[:room]) for name, value in last.items()}
    sizes = {name: len((name + text).encode()) for name, text in properties.items()}
    excess = sum(sizes.values()) - room
    if excess > 0:
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0:
                del properties[name]
                excess -= sizes[name]
        properties[OMITTED_HEADERS] = str(len(sizes) - len(properties))
    return properties


def headers_for(properties: Mapping[str, str]) -> list[tuple[str, str | bytes | None]]:
    """The headers that a message's properties ask for. None of them can pass for one of Demaq's own."""
    named = ((name.removeprefix(_HEADER), text) for name, text in properties.items() if name.startswith(_HEADER))
    return [(name, key_bytes(text)) for name, text in named if name.lower() not in _OWN_HEADERS]
