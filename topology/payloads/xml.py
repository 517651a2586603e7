"""The format `xml`, in which a message travels as it is stored."""

from topology.formats.messages import Message
from topology.payloads import charsets
from topology.payloads.base import Decoded, Payload, PayloadFormat
from topology.payloads.media_types import parse_media_type


class XmlPayloads(PayloadFormat):
    """The XML format changes a payload only where its charset stands in a header alone."""

    name = extension = "xml"
    media_type = "application/xml"

    def is_named_by(self, media_type: str) -> bool:
        return media_type.endswith(("/xml", "+xml"))

    def decode(self, data: bytes, content_type: str = "") -> Decoded:
        return Decoded(charsets.self_describing(data, parse_media_type(content_type).charset))

    def encode(self, message: Message) -> Payload:
        return Payload(message.body, charsets.content_type(message.body))
