"""MTOM: an envelope in a MIME package, whose base64 content travels as binary parts (XOP 1.0)."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from urllib.parse import unquote
from uuid import uuid4

from lxml import etree

from demaq.gateways.soap import multipart
from demaq.gateways.soap.multipart import RelatedPart
from dqlang.errors import InvalidMessage
from topology.messages import soap
from topology.messages.validator import TOO_LARGE

MIN_CHARACTERS = 1024
"""Shorter base64 text stays in the envelope."""
MAX_SENT_PARTS = 1000
_XOP = "http://www.w3.org/2004/08/xop/include"
_INCLUDE = f"{{{_XOP}}}Include"
_BASE64_CONTENT = re.compile(
    rb"<!--.*?-->|<\?.*?\?>|(?P<tag><[^/>][^>]*+(?<!/)>)(?P<text>[A-Za-z0-9+/]{%d,}+={0,2})(?=</)" % MIN_CHARACTERS,
    re.DOTALL,
)
"""Works on the markup that `soap.wrap` gives. It passes over comments and processing instructions."""
_CONTENT_TYPE = re.compile(rb':contentType="([\w.+-]{1,100}/[\w.+-]{1,100})"')


def inline_parts(envelope: etree._Element, parts: Sequence[RelatedPart], room: int) -> None:
    """Replaces each `xop:Include` by its part, in at most `room` bytes of base64 in all.

    Raises `InvalidMessage`, also if a part would be lost.
    """
    by_id = {part.id: part.content for part in parts}
    includes = [(include, _part_id(include, by_id)) for include in envelope.iter(_INCLUDE)]
    if len({id for _, id in includes}) < len(parts):
        problem = "there is an attachment that the SOAP Body does not include; send it with MTOM, or in base64"
        raise InvalidMessage(soap.NOT_SOAP, problem)
    if (size := sum((len(by_id[id]) + 2) // 3 * 4 for _, id in includes)) > room:
        raise InvalidMessage(TOO_LARGE, f"the attachments have {size:,} bytes in base64, but the limit is {room:,}")
    for include, id in includes:
        parent = next(include.iterancestors())
        parent.remove(include)
        parent.text = b64encode(by_id[id]).decode()


def _part_id(include: etree._Element, parts: dict[str, bytes]) -> str:
    parent = next(include.iterancestors())
    has_siblings = include.getprevious() is not None or include.getnext() is not None
    if has_siblings or f"{parent.text or ''}{include.tail or ''}".strip() or include.find(f".//{_INCLUDE}") is not None:
        raise InvalidMessage(soap.NOT_SOAP, f"the xop:Include in line {include.sourceline} is not alone in its element")
    scheme, _, id = include.get("href", "").strip().partition(":")
    # Some senders leave a percent sign in a Content-ID as it is.
    if scheme.lower() != "cid" or (found := next((each for each in (unquote(id), id) if each in parts), None)) is None:
        raise InvalidMessage(
            soap.NOT_SOAP, f"the xop:Include in line {include.sourceline} names no part of its package"
        )
    return found


def package(envelope: bytes, soap_type: str) -> tuple[bytes, str] | None:
    """The package and its media type. `soap_type` is the envelope's own, with no charset.

    XOP cannot package an envelope that holds an `xop:Include` itself, so there is none for such a one.
    """
    if _XOP.encode() in envelope and next(soap.open_envelope(envelope).root.iter(_INCLUDE), None) is not None:
        return None
    unique = uuid4().hex
    parts: list[RelatedPart] = []

    def moved(found: re.Match[bytes]) -> bytes:
        text = found["text"]
        if not text or len(text) % 4 or len(parts) == MAX_SENT_PARTS or b64encode(content := b64decode(text)) != text:
            return found[0]
        declared, id = _CONTENT_TYPE.search(found["tag"]), f"{len(parts) + 1}.{unique}@demaq"
        parts.append(RelatedPart(id, declared[1].decode() if declared else "application/octet-stream", content))
        return found["tag"] + f'<xop:Include xmlns:xop="{_XOP}" href="cid:{id}"/>'.encode()

    quoted = soap_type.replace('"', '\\"')
    root_type = f'application/xop+xml; charset=utf-8; type="{quoted}"'
    root = RelatedPart(f"0.{unique}@demaq", root_type, _BASE64_CONTENT.sub(moved, envelope))
    boundary = f"uuid-{uuid4()}"
    parameters = f'type="application/xop+xml"; boundary="{boundary}"; start="<{root.id}>"; start-info="{quoted}"'
    return multipart.join([root, *parts], boundary), f"{multipart.MEDIA_TYPE}; {parameters}"
