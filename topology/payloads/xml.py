"""The format `xml`, in which a message travels as it is stored, unless options shape its bytes."""

from collections.abc import Iterator

from lxml import etree

from dqlang.xdm import documents
from dqlang.xdm.markup import tag_name
from topology.formats.messages import Message
from topology.payloads import charsets
from topology.payloads.base import Decoded, Payload, PayloadFormat
from topology.payloads.media_types import parse_media_type


class XmlPayloads(PayloadFormat):
    """The XML format changes an incoming payload only where its charset stands in a header alone."""

    name = extension = "xml"
    media_type = "application/xml"

    @property
    def is_identity(self) -> bool:
        options = self._options
        return options.declaration is None and options.doctype is None and options.encoding is None

    def is_named_by(self, media_type: str) -> bool:
        return media_type.endswith(("/xml", "+xml"))

    def decode_file(self, content: bytes | str, content_type: str = "") -> Decoded:
        return Decoded(documents.as_bytes(content))

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        return Decoded(charsets.self_describing(data, parse_media_type(content_type).charset))

    def encode(self, message: Message) -> Payload:
        if self.is_identity:
            return Payload(message.body, charsets.content_type(message.body))
        root, encoding = documents.parse(message.body), self._options.encoding or "utf-8"
        label = charsets.label(encoding)
        text = etree.tostring(root.getroottree(), encoding="unicode", doctype=self._doctype(root))
        if self._options.declaration or (self._options.declaration is None and label != "UTF-8"):
            text = f'<?xml version="1.0" encoding="{label}"?>\n{text}'
        if not label.startswith("UTF-"):
            self._encoded(" ".join(_without_references(root)), encoding)
        return Payload(text.encode(encoding, "xmlcharrefreplace"), f"{self.media_type}; charset={label.lower()}")

    def _doctype(self, root: etree._Element) -> str | None:
        if not (doctype := self._options.doctype):
            return None
        return f"<!DOCTYPE {doctype.root or tag_name(root)} {doctype.identifiers}".rstrip() + ">"


def _without_references(root: etree._Element) -> Iterator[str]:
    """The parts of a document in which no character reference can stand for a character."""
    for node in (*root.itersiblings(preceding=True), *root.iter(), *root.itersiblings()):
        if isinstance(node.tag, str):
            yield from (str(name).rpartition("}")[2] for name in (tag_name(node), *node.keys()))
        else:
            yield etree.tostring(node, encoding="unicode", with_tail=False)
