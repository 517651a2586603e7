"""The formats `text` and `binary`, which leave a payload's structure alone and keep its type in a property."""

import base64
import re

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm.characters import NOT_XML_CHARACTER
from dqlang.xdm.markup import escape_text
from dqlang.xdm.nodes import element_text
from topology.formats.messages import Message
from topology.interfaces.options.formats import codec_of
from topology.messages.validator import MALFORMED
from topology.payloads import charsets
from topology.payloads.base import Decoded, Payload, PayloadFormat
from topology.payloads.media_types import parse_media_type

CONTENT_TYPE = "content-type"
NAME_THE_ENCODING = 'name the charset in the queue\'s options, as in encoding "windows-1252"'

_MAX_TYPE_CHARACTERS = 900
"""With its name, the header fits into one line of a mail."""
_is_media_type = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+ *(?:;[ -~]*)?", re.ASCII).fullmatch


class _OpaquePayloads(PayloadFormat):
    def _decoded(self, content: bytes, content_type: str) -> Decoded:
        body = b"<%b>%b</%b>" % (self.name.encode(), content, self.name.encode())
        self._check_size(len(body))
        content_type = " ".join(content_type.split())  # A mail's header may be folded.
        return Decoded(body, {CONTENT_TYPE: content_type} if is_content_type(content_type) else {})

    def _leaf(self, message: Message, shape: str, *other_names: str) -> etree._Element:
        root = self._root(message, shape, *other_names)
        if root.find("*") is not None:
            raise self._unencodable(f"it has child elements, and must be {shape}")
        return root

    def _content_type(self, message: Message) -> str:
        """The property, or the empty string."""
        content_type = message.properties.get(CONTENT_TYPE, "").strip(" ")
        if content_type and not is_content_type(content_type):
            raise self._unencodable(f'its property {CONTENT_TYPE} must be a media type such as "{self.media_type}"')
        return content_type


class TextPayloads(_OpaquePayloads):
    """The text format keeps each character, line ends included, in one element `<text>`."""

    name = "text"
    extension = "txt"
    media_type = "text/plain"

    def is_named_by(self, media_type: str) -> bool:
        return media_type.startswith("text/")

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        charset = parse_media_type(content_type).charset
        text = charsets.decoded_text(data, charset, self._options.encoding, NAME_THE_ENCODING)
        require_xml_characters(text)
        self._check_size(len(text))
        return self._decoded(escape_text(text).encode(), content_type)

    def encode(self, message: Message) -> Payload:
        text, content_type = element_text(self._leaf(message, "<text>…</text>")), self._content_type(message)
        if stated := parse_media_type(content_type).charset:
            if not codec_of(stated):
                raise self._unencodable(f"its property {CONTENT_TYPE} names the unknown charset {stated}")
            return Payload(self._encoded(text, stated), content_type)
        encoding = self._options.encoding or "utf-8"
        data = self._encoded(text, encoding)
        if content_type and text.isascii() and len(data) == len(text):
            return Payload(data, content_type)
        return Payload(
            data, f"{content_type.rstrip('; ') or self.media_type}; charset={charsets.label(encoding).lower()}"
        )


class BinaryPayloads(_OpaquePayloads):
    """The binary format keeps each byte, as base64 in one element `<binary>`."""

    name = "binary"
    extension = "bin"
    media_type = "application/octet-stream"

    def is_named_by(self, media_type: str) -> bool:
        return True

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        self._check_size(len(data) * 4 // 3)
        return self._decoded(base64.b64encode(data), content_type)

    def encode(self, message: Message) -> Payload:
        """It also takes a mail's `<attachment>`, with the type that this states."""
        root = self._leaf(message, "<binary>base64</binary>", "attachment")
        stated = root.get("type", "")
        try:
            data = base64.b64decode("".join(element_text(root).split()), validate=True)
        except ValueError:
            raise self._unencodable("its text is not base64") from None
        return Payload(data, self._content_type(message) or (stated if is_content_type(stated) else self.media_type))


def require_xml_characters(text: str) -> None:
    if found := NOT_XML_CHARACTER.search(text):
        line = text.count("\n", 0, found.start()) + 1
        problem = f"line {line} has the character U+{ord(found[0]):04X}, which XML cannot hold"
        raise InvalidMessage(MALFORMED, f'{problem}; format "binary" takes any bytes')


def is_content_type(content_type: str) -> bool:
    return len(content_type) <= _MAX_TYPE_CHARACTERS and _is_media_type(content_type) is not None
