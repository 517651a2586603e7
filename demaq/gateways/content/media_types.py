"""Reads a `Content-Type` header. aiohttp's own reading crashes on a malformed parameter."""

from collections.abc import Mapping
from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import lru_cache
from typing import NamedTuple

from aiohttp import hdrs


class MediaType(NamedTuple):
    """A media type, with the parameters that gateways read."""

    name: str
    charset: str
    action: str
    """The action of a SOAP 1.2 message."""


def media_type(headers: Mapping[str, str]) -> MediaType:
    return _parsed(headers.get(hdrs.CONTENT_TYPE, ""))


@lru_cache(64)
def _parsed(header: str) -> MediaType:
    holder = Message()
    holder[hdrs.CONTENT_TYPE] = header
    try:
        charset, action = (collapse_rfc2231_value(holder.get_param(name, "")) for name in ("charset", "action"))
    except (TypeError, ValueError):  # Python's crashes too, on continuations and encodings that are malformed.
        charset = action = ""
    return MediaType(header.partition(";")[0].strip().lower() or "application/octet-stream", charset, action)
