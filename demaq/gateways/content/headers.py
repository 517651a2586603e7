"""Turns the headers of an HTTP request or response, and a request's query, into the properties of a message."""

import re
from collections.abc import Iterable

from dqlang.xdm.characters import NOT_XML_CHARACTER
from topology.messages.headers import is_credential

MAX_HEADER_CHARACTERS = 32_768
_SIGNED_URL = re.compile(r"\b(sig|signature)$")
"""In a header, a signature is that of the body, which a rule may verify. In a query, it is a credential."""
_LOGIN = re.compile(r"://[^\s/?#@:]*:[^\s/?#@]*@")
_PARAMETERS = re.compile(r"[?&#]([\w.-]+)=")


def header_properties(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """`header.NAME` in lower case, without credentials and cookies. Beyond the limit, the longest are left out."""
    properties = _joined(
        ((f"header.{name.lower()}", value) for name, value in headers if not _is_secret_header(name, value)), ", "
    )
    room = MAX_HEADER_CHARACTERS
    for name, value in sorted(properties.items(), key=lambda item: len(item[0]) + len(item[1])):
        if (room := room - len(name) - len(value)) < 0:
            del properties[name]
    return properties


def query_properties(query: Iterable[tuple[str, str]]) -> dict[str, str]:
    """`query.NAME`, without credentials. The limit on a request's first line bounds them."""
    return _joined(((f"query.{_as_text(name)}", value) for name, value in query if not _is_secret_parameter(name)), ",")


def _joined(pairs: Iterable[tuple[str, str]], separator: str) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: _as_text(separator.join(repeated)) for name, repeated in values.items()}


def _is_secret_header(name: str, value: str) -> bool:
    """A proxy may repeat the URL in a header of its own, with its login or the credentials in its query."""
    is_secret_url = _LOGIN.search(value) or any(map(_is_secret_parameter, _PARAMETERS.findall(value)))
    return is_credential(name.lower()) or bool(is_secret_url)


def _is_secret_parameter(name: str) -> bool:
    return is_credential(name) or bool(_SIGNED_URL.search(name.lower()))


def _as_text(value: str) -> str:
    """aiohttp escapes the bytes that are not UTF-8. HTTP's older charset is Latin-1."""
    try:
        value.encode()
    except UnicodeEncodeError:
        value = value.encode(errors="surrogateescape").decode("latin-1")
    return NOT_XML_CHARACTER.sub("\ufffd", value)
