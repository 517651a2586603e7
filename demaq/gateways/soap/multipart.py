"""Splits and joins a `multipart/related` body (RFC 2387).

Python's mail parser reads only the headers here. It goes line by line, and a binary part may have millions of lines.
"""

import binascii
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

from demaq.gateways.content import mime
from dqlang.errors import InvalidMessage
from topology.messages.soap import NOT_SOAP
from topology.messages.validator import TOO_LARGE

MEDIA_TYPE = "multipart/related"
_END_OF_HEAD = re.compile(rb"(?:\A|\n)\r?\n")


class RelatedPart(NamedTuple):
    """A part of a package, with its transfer encoding undone."""

    id: str
    content_type: str
    content: bytes


@mime.refusing_malformed()
def parameter(content_type: str, name: str) -> str:
    holder = Message()
    holder["Content-Type"] = content_type
    return collapse_rfc2231_value(holder.get_param(name, ""))


def split(content_type: str, body: bytes) -> tuple[RelatedPart, list[RelatedPart]]:
    """The root part, which `start` names or else is the first, and the others. Raises `InvalidMessage`."""
    parts = [_part(raw) for raw in _raw_parts(parameter(content_type, "boundary"), body)]
    start = parameter(content_type, "start").strip("<>")
    root = next((part for part in parts if start in ("", part.id)), None)
    if root is None:
        raise InvalidMessage(NOT_SOAP, f"the {MEDIA_TYPE} package has no root part")
    return root, [part for part in parts if part is not root]


def join(parts: Sequence[RelatedPart], boundary: str) -> bytes:
    pieces = []
    for part in parts:
        # The case of the encoding has no meaning, but zeep strips line breaks off a part that says `binary`.
        encoding = "binary" if part.content == part.content.strip(b"\r\n") else "BINARY"
        head = f"Content-Type: {part.content_type}\r\nContent-Transfer-Encoding: {encoding}\r\nContent-ID: <{part.id}>"
        pieces += [f"--{boundary}\r\n{head}\r\n\r\n".encode(), part.content, b"\r\n"]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()])


def _raw_parts(boundary: str, body: bytes) -> Iterator[bytes]:
    """The first delimiter shows whether lines end in CR LF or in LF. In the latter case, a CR before one is content."""
    if not boundary:
        raise InvalidMessage(NOT_SOAP, f"the media type {MEDIA_TYPE} has no boundary")
    dashed = re.escape(b"--" + boundary.encode(errors="replace"))
    if (first := re.search(rb"(?m)^%b[ \t]*(\r?\n)" % dashed, body)) is None:
        return
    start, delimiter = first.end(), re.compile(rb"%b%b(?:(--)|[ \t]*\r?\n)" % (first[1], dashed))
    for count, found in enumerate(delimiter.finditer(body, start), 1):
        if count > mime.MAX_PARTS:
            raise InvalidMessage(TOO_LARGE, f"there are more than {mime.MAX_PARTS:,} MIME parts")
        yield body[start : found.start()]
        if found[1]:
            return
        start = found.end()
    raise InvalidMessage(NOT_SOAP, f"the {MEDIA_TYPE} package is cut short")


def _part(raw: bytes) -> RelatedPart:
    end = found.end() if (found := _END_OF_HEAD.search(raw)) else len(raw)
    if end > mime.MAX_FIELD_BYTES:
        raise InvalidMessage(TOO_LARGE, f"the headers of a MIME part have more than {mime.MAX_FIELD_BYTES:,} bytes")
    head = mime.parse(raw[:end])
    content = _decoded(raw[end:], head.get("Content-Transfer-Encoding", "binary").lower())
    return RelatedPart(head.get("Content-ID", "").strip("<>"), head.get("Content-Type", ""), content)


def _decoded(content: bytes, encoding: str) -> bytes:
    if encoding in ("binary", "8bit", "7bit"):
        return content
    if encoding == "quoted-printable":
        return binascii.a2b_qp(content)
    if encoding != "base64":
        raise InvalidMessage(NOT_SOAP, f"a MIME part has the unknown transfer encoding {encoding[:100]!a}")
    try:
        return binascii.a2b_base64(content.translate(None, b" \t\r\n"), strict_mode=True)
    except binascii.Error:
        raise InvalidMessage(NOT_SOAP, "a MIME part is not in base64, as it says it is") from None
