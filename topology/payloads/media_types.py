"""Reads a `Content-Type` header. aiohttp's own reading crashes on a malformed parameter."""

from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import lru_cache
from typing import NamedTuple


class MediaType(NamedTuple):
    """A media type, with the parameters that gateways read."""

    name: str
    charset: str
    action: str
    """The action of a SOAP 1.2 message."""


@lru_cache(64)
def parse_media_type(header: str) -> MediaType:
    holder = Message()
    holder["Content-Type"] = header
    try:
        charset, action = (collapse_rfc2231_value(holder.get_param(name, "")) for name in ("charset", "action"))
    except (TypeError, ValueError):  # Python's crashes too, on continuations and encodings that are malformed.
        charset = action = ""
    return MediaType(header.partition(";")[0].strip().lower() or "application/octet-stream", charset, action)
