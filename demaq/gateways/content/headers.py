"""Turns the headers of an HTTP request or response into the properties of a message."""

import re
from collections.abc import Iterable

from dqlang.xdm.characters import NOT_XML_CHARACTER

MAX_HEADER_CHARACTERS = 16_384
_CREDENTIAL = re.compile(
    r"(^|[-_])(authorization|authentication|auth|cookie2?|api[-_]?key|subscription-key|secret|password|jwt)($|[-_])"
    r"|(access|refresh|id|session|security|csrf|xsrf|api|private)[-_]?token$"
)


def header_properties(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """`header.NAME` in lower case, without credentials and cookies. Beyond the limit, the longest are left out."""
    values: dict[str, list[str]] = {}
    for name, value in headers:
        if not _CREDENTIAL.search(name := name.lower()):
            values.setdefault(f"header.{name}", []).append(value)
    properties = {name: _as_text(", ".join(repeated)) for name, repeated in values.items()}
    room = MAX_HEADER_CHARACTERS
    for name, value in sorted(properties.items(), key=lambda item: len(item[0]) + len(item[1])):
        if (room := room - len(name) - len(value)) < 0:
            del properties[name]
    return properties


def _as_text(value: str) -> str:
    """aiohttp escapes the bytes that are not UTF-8. HTTP's older charset is Latin-1."""
    try:
        value.encode()
    except UnicodeEncodeError:
        value = value.encode(errors="surrogateescape").decode("latin-1")
    return NOT_XML_CHARACTER.sub("\ufffd", value)
