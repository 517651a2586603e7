"""Converts between messages and the plain records of input and output topics, which any Kafka client can use."""

from typing import Any

from msgspec.structs import replace

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message, derived_id, new_id
from topology.formats.records import Record
from topology.kafka.reading import Fetched
from topology.messages.failures import Admission, refused
from topology.messages.validator import MALFORMED, TOO_LARGE, Checked, from_outside
from topology.model.limits import MAX_LABEL_CHARACTERS
from topology.payloads.framing import looks_framed
from topology.payloads.records import CONTENT_TYPE_HEADER, PLAIN_XML, RecordFormat
from topology.units import SECOND, wall_clock
from workers.kafka.record_labels import header_properties, headers_for, key_bytes, key_text

LOST_INPUT = "DQTP0001"
CLOCK_SKEW = 3600 * SECOND
"""A timestamp that lies further ahead was counted in another unit, or by a wrong clock."""
_BATCH_BYTES = 160
"""The most that a batch of one output record takes beside its key, its value, its correlation and further headers."""
_HEADER_BYTES = 10
"""The most that the lengths of a header's name and value take."""


def record_id(record: Fetched, queue: str, topic_id: str) -> str:
    """The id of the message that a record becomes."""
    return derived_id(f"{queue} {record.topic}{topic_id} {record.partition} {record.offset} {record.time}")


def from_record(
    record: Fetched,
    queue: str,
    admission: Admission,
    topic_id: str,
    id_name: str = "",
    format: RecordFormat = PLAIN_XML,
) -> Checked:
    """The message that an input record holds, or the error message that replaces it.

    `id_name` takes the queue's place in the id, where a record may have been taken before a rename.
    """
    now = wall_clock()
    sent = record.time if 0 < record.time <= now + CLOCK_SKEW else now
    id = record_id(record, id_name or queue, topic_id)
    message = Message(id, queue, record.value or b"", {"correlation": id}, {}, id, sent)  # Spares a call.
    if record.key is not None:
        # What is cut off here is refused below, and would make the error too large for its topic.
        message.properties["key"] = key_text(record.key)[: MAX_LABEL_CHARACTERS + 1]
    if record.headers:
        message.properties.update(header_properties(record.headers, admission.application.limits))
    try:
        if record.value is None:
            raise InvalidMessage(MALFORMED, 'the record is a tombstone; `tombstones "skip"` passes over those')
        if format is not PLAIN_XML:
            message = _decoded(message, format)
        return Checked(message, admission.validator.check(message, trusted=False))
    except InvalidMessage as refusal:
        if record.headers and refusal.code == TOO_LARGE:  # The headers may have taken the room of long keys.
            bare = from_record(replace(record, headers=None), queue, admission, topic_id, id_name, format)
            if not bare.message.is_error:
                return bare
        if not format.is_framed and looks_framed(message.body):
            refusal.description += '; it seems to start with a schema\'s id, which `framing "registry"` removes'
        origin = f"topic {record.topic}, partition {record.partition}, offset {record.offset}"
        return refused(admission, message, refusal, origin)


def _decoded(raw: Message, format: RecordFormat) -> Message:
    content_type = next((text for name, text in raw.properties.items() if name.lower() == CONTENT_TYPE_HEADER), "")
    body, properties = format.decode(raw.body, content_type)
    return replace(raw, body=body, properties={**raw.properties, **properties})


def lost_input(queue: str, loss: str, admission: Admission, now: int) -> Checked:
    """The error message for records that the queue's topic has lost before they were read."""
    return admission.failures.report(from_outside(queue, b"", now, id=new_id()), InvalidMessage(LOST_INPUT, loss))


def is_lost_input(error: Message) -> bool:
    return error.body.startswith(b'<error code="%b"' % LOST_INPUT.encode())


def to_record(message: Message, topic: str, partition: int, format: RecordFormat = PLAIN_XML) -> Record:
    """A message without a key goes to `partition`, so that one writer's messages keep their order.

    Raises `InvalidMessage` if the message cannot be written in the format.
    """
    properties = message.properties
    key = properties.get("key")
    headers: list[tuple[str, str | bytes | None]]
    headers = [("demaq-id", message.id), ("demaq-correlation", properties["correlation"])]
    value: bytes | None = message.body
    if format is not PLAIN_XML or len(properties) > (1 if key is None else 2):
        value = format.encode(message)
        own = {} if message.lineage.is_answer else properties  # A remote system has chosen its answer's headers.
        headers += headers_for(format.header_defaults(message) | own)
    if key is None:
        return Record(topic, partition, None, value, headers)
    return Record(topic, -1, key_bytes(key), value, headers)


def batch_size(record: Record) -> int:
    """The most bytes that a batch takes which holds only this record of `to_record`."""
    headers: Any = record.headers
    size: int = _BATCH_BYTES + len(record.key or b"") + len(record.value or b"") + len(headers[1][1].encode())
    if len(headers) > 2:
        size += sum([_HEADER_BYTES + len(name.encode()) + len(value) for name, value in headers[2:]])
    return size
