"""Takes the envelope out of a remote system's `multipart/related` answer, as MTOM and SOAP with Attachments send it."""

from base64 import b64encode
from email.utils import collapse_rfc2231_value
from urllib.parse import unquote

from lxml import etree

from demaq.gateways.content import mime
from dqlang.errors import InvalidMessage
from topology.messages import soap
from topology.payloads import charsets

MEDIA_TYPE = "multipart/related"
_INCLUDE = "{http://www.w3.org/2004/08/xop/include}Include"


class MtomPackage:
    """An MTOM package holds a SOAP envelope in its root part, and attachments in the others."""

    @mime.refusing_malformed()
    def __init__(self, content_type: str, body: bytes) -> None:
        """Raises `InvalidMessage`. The root part is the one that `start` names, or else the first (RFC 2387)."""
        package = mime.parse(b"Content-Type: %b\r\n\r\n%b" % (content_type.encode(errors="surrogateescape"), body))
        start = collapse_rfc2231_value(package.get_param("start", "")).strip("<>")
        parts = [(part.get("Content-ID", "").strip("<>"), part) for part in mime.leaves(package)]
        root = next((part for id, part in parts if start in ("", id)), None)
        if root is None or root is package:
            raise InvalidMessage(soap.NOT_SOAP, f"the {MEDIA_TYPE} package has no root part")
        self.envelope = charsets.self_describing(mime.content(root), root.get_content_charset())
        self._attachments = [(id, part) for id, part in parts if part is not root]

    def inline_attachments(self, payload: etree._Element) -> None:
        """Replaces each `xop:Include` by its part, in base64. Raises `InvalidMessage` if a part would be lost."""
        unused = dict(self._attachments)
        includes = list(payload.iterdescendants(_INCLUDE))
        for include in includes:
            parent, id = include.getparent(), unquote(include.get("href", "").removeprefix("cid:"))
            if parent is None or id not in unused:
                raise InvalidMessage(soap.NOT_SOAP, "an xop:Include names no part of its own")
            parent.remove(include)
            parent.text = b64encode(mime.content(unused.pop(id))).decode()
        if len(includes) < len(self._attachments):
            raise InvalidMessage(soap.NOT_SOAP, "there is an attachment that the SOAP Body does not include")
