"""Turns the body of an HTTP request or response into an envelope, and an envelope into such a body."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from demaq.gateways.soap import mtom, multipart
from demaq.gateways.soap.security import mentions_token
from dqlang.errors import InvalidMessage
from topology.messages import soap
from topology.messages.failures import printable
from topology.messages.validator import MALFORMED
from topology.payloads import charsets
from topology.payloads.media_types import parse_media_type

_URI_PUNCTUATION = "%/:?#[]@!$&'()*+,;="


class ReceivedEnvelope(NamedTuple):
    """An envelope as it has arrived, with the attachments of its package."""

    opened: soap.Opened
    action: str
    """The action in the media type."""
    attachments: Sequence[multipart.RelatedPart] | None
    """`None` if there is no package, so that an `xop:Include` is an element like any other."""

    def inline_attachments(self, max_bytes: int) -> None:
        """Raises `InvalidMessage`."""
        if self.attachments is not None:
            mtom.inline_parts(self.opened.root, self.attachments, max_bytes)


def receive(body: bytes, content_type: str) -> ReceivedEnvelope:
    """Raises `InvalidMessage`."""
    outer = parse_media_type(content_type)
    if outer.name != multipart.MEDIA_TYPE:
        return ReceivedEnvelope(_open(body, outer.charset), printable(outer.action), None)
    root, attachments = multipart.split(content_type, body)
    inner = (multipart.parameter(content_type, "start-info"), multipart.parameter(root.content_type, "type"))
    actions = (parse_media_type(each).action for each in (content_type, *inner, root.content_type))
    opened = _open(root.content, parse_media_type(root.content_type).charset)
    return ReceivedEnvelope(opened, printable(next(filter(None, actions), "")), attachments)


def encode(version: soap.SoapVersion, envelope: bytes, action: str = "", *, is_mtom: bool) -> tuple[bytes, str]:
    """The body and its media type, which has the action in SOAP 1.2."""
    parameter = f"; action={quoted_action(action)}" if action and version is soap.SOAP_12 else ""
    if is_mtom and (package := mtom.package(envelope, version.media_type + parameter)):
        return package[0], package[1] + parameter
    return envelope, f"{version.media_type}; charset=utf-8{parameter}"


def quoted_action(action: str) -> str:
    return f'"{quote(action, safe=_URI_PUNCTUATION)}"'


def _open(document: bytes, charset: str) -> soap.Opened:
    """The parser's complaint about an unescaped `&` or `<` quotes what follows it, which may be part of a password."""
    readable = charsets.self_describing(document, charset)
    try:
        return soap.open_envelope(readable)
    except InvalidMessage as invalid:
        if invalid.code != MALFORMED or not mentions_token(readable):
            raise
        place = "".join(re.findall(r", line \d+", invalid.description)[-1:])
        problem = f"the message is not well-formed XML{place}; the cause is withheld, since it may quote a password"
        raise InvalidMessage(MALFORMED, problem) from None
