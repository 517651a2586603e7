"""Converts between the bodies of messages and the values of Kafka records."""

from dataclasses import dataclass

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.interfaces.options.topics import TopicInOptions, TopicOptions, TopicOutOptions
from topology.model.compiled import CompiledApplication
from topology.payloads.base import UNENCODABLE, Decoded, PayloadFormat
from topology.payloads.choice import formats_of
from topology.payloads.framing import SCHEMA_ID, frame_for, unframed
from topology.payloads.xml import XmlPayloads

TOMBSTONE = "kafka.tombstone"
CONTENT_TYPE_HEADER = "header.content-type"
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, slots=True)
class RecordFormat:
    """A record format says how the messages of one queue stand in its topic."""

    payloads: PayloadFormat
    is_framed: bool = False
    schema_id: int | None = None
    skips_tombstones: bool = False

    def decode(self, value: bytes, content_type: str = "") -> Decoded:
        """Raises `InvalidMessage`."""
        properties = {}
        if self.is_framed:
            schema_id, value = unframed(value)
            properties[SCHEMA_ID] = str(schema_id)
        if self.payloads.is_identity:  # XML names its own charset.
            return Decoded(value, properties)
        decoded = self.payloads.decode(value, content_type)
        return Decoded(decoded.body, {**decoded.properties, **properties})

    def encode(self, message: Message) -> bytes | None:
        """Gives `None` for a tombstone. Raises `InvalidMessage`."""
        if TOMBSTONE in message.properties and _is_tombstone(message):
            return None
        payload = self.payloads.encode(message).data
        return frame_for(message, self.schema_id) + payload if self.is_framed else payload

    def header_defaults(self, message: Message) -> dict[str, str]:
        """The property that puts the `content-type` of text or bytes into a header."""
        content_type = message.properties.get("content-type")
        if not content_type or self.payloads.name not in ("text", "binary"):
            return {}
        is_overridden = any(name.lower() == CONTENT_TYPE_HEADER for name in message.properties)
        return {} if is_overridden else {CONTENT_TYPE_HEADER: content_type}


PLAIN_XML = RecordFormat(XmlPayloads())
"""The format of the usual queue, whose records are spared all conversion."""


def record_format(compiled: CompiledApplication, name: str) -> RecordFormat:
    """The format of a queue's topic. A renamed queue of another interface may still read its former topic, as XML."""
    queue = compiled.application.queues[name]
    if not (queue.has_plain_topic and isinstance(options := compiled.options(queue), TopicOptions)):
        return PLAIN_XML
    payloads, is_framed = formats_of(compiled, queue).messages, options.framing == "registry"
    skips_tombstones = isinstance(options, TopicInOptions) and options.tombstones == "skip"
    if payloads.is_identity and not (is_framed or skips_tombstones):
        return PLAIN_XML
    schema_id = options.schema_id if isinstance(options, TopicOutOptions) else None
    return RecordFormat(payloads, is_framed, schema_id, skips_tombstones)


def _is_tombstone(message: Message) -> bool:
    is_tombstone = _BOOLEANS.get(message.properties[TOMBSTONE].strip())
    if is_tombstone is None:
        raise InvalidMessage(UNENCODABLE, f"the property {TOMBSTONE} takes true() or false()")
    if is_tombstone and "key" not in message.properties:
        raise InvalidMessage(UNENCODABLE, "a tombstone needs a key; enqueue `with key value …`")
    return is_tombstone
