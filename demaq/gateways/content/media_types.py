"""The media type of an HTTP request or response."""

from collections.abc import Mapping

from aiohttp import hdrs

from topology.payloads.media_types import MediaType, parse_media_type


def media_type(headers: Mapping[str, str]) -> MediaType:
    return parse_media_type(headers.get(hdrs.CONTENT_TYPE, ""))
