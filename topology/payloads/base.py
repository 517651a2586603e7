"""The base of all formats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from topology.formats.messages import Message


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

    @abstractmethod
    def is_named_by(self, media_type: str) -> bool:
        """Whether a sender that gives this type, in lower case and without parameters, says that it is this format."""

    @abstractmethod
    def decode(self, data: bytes, content_type: str = "") -> Decoded:
        """Raises `InvalidMessage`. The body still has to pass the validator."""

    @abstractmethod
    def encode(self, message: Message) -> Payload:
        """Raises `InvalidMessage` if the message does not have the shape that the format takes."""
