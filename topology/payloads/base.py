"""The base of all formats."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar, NamedTuple

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.interfaces.options.formats import FormatSettings
from topology.messages.validator import MALFORMED, TOO_LARGE
from topology.model.limits import Limits
from topology.payloads import charsets

UNENCODABLE = "DQMS0009"
_MAX_RAW_TYPE = 1000
_may_be_xml = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<").match


class Payload(NamedTuple):
    """A payload is a message as it travels."""

    data: bytes
    content_type: str


class Decoded(NamedTuple):
    """A decoded payload is the body of a message, with the properties that its format adds."""

    body: bytes
    properties: Mapping[str, str] = {}


class PayloadFormat(ABC):
    """A payload format converts between the bytes that travel and the XML of a message."""

    name: ClassVar[str]
    """The value of the option `format`."""
    extension: ClassVar[str]
    """The usual end of a file's name, without the dot."""
    media_type: ClassVar[str]

    def __init__(self, options: FormatSettings | None = None, limits: Limits | None = None) -> None:
        self._options = options or FormatSettings()
        self._limits = limits or Limits()

    @property
    def is_identity(self) -> bool:
        """Whether a payload without a content type is the message's body, both ways. A hot path may then skip it."""
        return False

    @abstractmethod
    def is_named_by(self, media_type: str) -> bool:
        """Whether a sender that gives this type, in lower case and without parameters, says that it is this format."""

    def decode(self, data: bytes, content_type: str = "") -> Decoded:
        """The body still has to pass the validator.

        Raises an `InvalidMessage`, by which an error knows that it holds the raw payload.
        """
        try:
            return self._decode(data, content_type)
        except InvalidMessage as refusal:
            refusal.raw_type = content_type[:_MAX_RAW_TYPE].encode("ascii", "replace").decode()
            raise

    def decode_file(self, content: bytes | str, content_type: str = "") -> Decoded:
        """Decodes what a user hands to a command or to the API, which may also be the message's XML itself."""
        data = documents.as_bytes(content)
        with suppress(etree.XMLSyntaxError):
            if _may_be_xml(data) and self._is_tree(documents.parse_unknown(data)):
                return Decoded(data)
        if isinstance(content, str):
            return Decoded(self.decode(content.encode(errors="surrogatepass"), "text/plain; charset=utf-8").body)
        return self.decode(data, content_type)

    def _is_tree(self, root: etree._Element) -> bool:
        return etree.QName(root).localname == self.name

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        raise InvalidMessage(MALFORMED, f'the format "{self.name}" is for outgoing messages only')

    @abstractmethod
    def encode(self, message: Message) -> Payload:
        """Raises `InvalidMessage` if the message does not have the shape that the format takes."""

    def _check_size(self, size: int) -> None:
        """`size` is the number of bytes that the message's XML has at least."""
        if size > (limit := self._limits.max_message_bytes):
            problem = f"as XML, the {self.name} message has more than {limit:,} bytes, which is the limit"
            raise InvalidMessage(TOO_LARGE, f"{problem}; qs:max-message-bytes counts the XML, which is the larger")

    def _root(self, message: Message, shape: str, *other_names: str) -> etree._Element:
        """The root of a message whose element has the format's name or one of the others, in any namespace."""
        root = documents.parse(message.body)
        if (name := etree.QName(root).localname) not in (self.name, *other_names):
            raise self._unencodable(f"it is <{name}>, and must be {shape}")
        return root

    def _encoded(self, text: str, charset: str) -> bytes:
        try:
            return text.encode(charset)
        except UnicodeEncodeError as error:
            character, line = error.object[error.start], error.object.count("\n", 0, error.start) + 1
            problem = (
                f"{charsets.label(charset)} has no {character!r} (U+{ord(character):04X}), which is in line {line}"
            )
            raise self._unencodable(problem) from None

    def _unencodable(self, reason: str) -> InvalidMessage:
        return InvalidMessage(UNENCODABLE, f'the message cannot be sent in the format "{self.name}": {reason}')
