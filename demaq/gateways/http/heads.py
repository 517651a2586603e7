"""Converts the headers of a caller's request into properties, and the properties of its reply into headers."""

import re

from aiohttp import web

from demaq.gateways.content.headers import header_properties
from demaq.gateways.core.telemetry import log
from topology.formats.messages import Message

MAX_REPLY_HEADER_BYTES = 8190
"""Clients refuse a longer line."""
_FRAMING = {
    *("connection", "content-encoding", "content-length", "keep-alive", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade"),
}
_TRANSPORT = {*_FRAMING, "accept-encoding", "expect", "host", "http2-settings"}
_is_header_name = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII).fullmatch
_is_header_value = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]*").fullmatch


def request_headers(request: web.BaseRequest) -> dict[str, str]:
    """Leaves out what says nothing about the message, since each stored message would repeat it."""
    headers = (item for item in request.headers.items() if item[0].lower() not in _TRANSPORT and item[1] != "*/*")
    return header_properties(headers)


def reply_headers(reply: Message) -> dict[str, str]:
    """The headers that a rule has set. Those of a message from outside are what its sender said to this application."""
    if reply.lineage.is_answer or not reply.lineage.parent:
        return {}
    headers = {}
    for name, value in reply.properties.items():
        if name.startswith("header."):
            if problem := _problem(header := name.removeprefix("header."), value := value.strip()):
                log.warning("the reply to %s is sent without its %a, which %s", reply.correlation, name, problem)
            else:
                headers[header] = value
    return headers


def _problem(name: str, value: str) -> str | None:
    if not _is_header_name(name) or name.lower() in _FRAMING:
        return "a rule cannot set"
    if not _is_header_value(value):
        return "has a line break or another control character"
    is_too_long = len(f"{name}: {value}".encode()) > MAX_REPLY_HEADER_BYTES
    return f"has more than {MAX_REPLY_HEADER_BYTES:,} bytes" if is_too_long else None
