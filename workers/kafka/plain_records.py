"""Converts between messages and the plain records of input and output topics, which any Kafka client can use."""

import re

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message, derived_id, new_id
from topology.formats.records import Record
from topology.kafka.reading import Fetched
from topology.messages.failures import Admission, refused
from topology.messages.validator import Checked, from_outside
from topology.model.limits import MAX_LABEL_CHARACTERS
from topology.units import SECOND, wall_clock

LOST_INPUT = "DQTP0001"
_BINARY = "\ufdd0"
"""Precedes the hexadecimal digits of a key that is not text. Unicode keeps it for such use, and XML allows it."""
_is_binary = re.compile(f"{_BINARY}(?:[0-9a-f]{{2}})+").fullmatch
CLOCK_SKEW = 3600 * SECOND
"""A timestamp that lies further ahead was counted in another unit, or by a wrong clock."""


def record_id(record: Fetched, queue: str, topic_id: str) -> str:
    """The id of the message that a record becomes."""
    return derived_id(f"{queue} {record.topic}{topic_id} {record.partition} {record.offset} {record.time}")


def from_record(record: Fetched, queue: str, admission: Admission, topic_id: str, id_name: str = "") -> Checked:
    """The message that an input record holds, or the error message that replaces it.

    `id_name` takes the queue's place in the id, where a record may have been taken before a rename.
    """
    now = wall_clock()
    sent = record.time if 0 < record.time <= now + CLOCK_SKEW else now
    message = from_outside(queue, record.value or b"", sent, None, record_id(record, id_name or queue, topic_id))
    if record.key is not None:
        # What is cut off here is refused below, and would make the error too large for its topic.
        message.properties["key"] = key_text(record.key)[: MAX_LABEL_CHARACTERS + 1]
    try:
        return Checked(message, admission.validator.check(message, trusted=False))
    except InvalidMessage as refusal:
        origin = f"topic {record.topic}, partition {record.partition}, offset {record.offset}"
        return refused(admission, message, refusal, origin)


def lost_input(queue: str, loss: str, admission: Admission, now: int) -> Checked:
    """The error message for records that the queue's topic has lost before they were read."""
    return admission.failures.report(from_outside(queue, b"", now, id=new_id()), InvalidMessage(LOST_INPUT, loss))


def is_lost_input(error: Message) -> bool:
    return error.body.startswith(b'<error code="%b"' % LOST_INPUT.encode())


def to_record(message: Message, topic: str, partition: int) -> Record:
    """A message without a key goes to `partition`, so that one writer's messages keep their order."""
    headers: list[tuple[str, str | bytes | None]]
    headers = [("demaq-id", message.id), ("demaq-correlation", message.properties["correlation"])]
    if (key := message.properties.get("key")) is None:
        return Record(topic, partition, None, message.body, headers)
    return Record(topic, -1, key_bytes(key), message.body, headers)


def key_text(key: bytes) -> str:
    """A record's key as a property: its text if it is UTF-8. No two keys give the same text."""
    try:
        text = key.decode()
    except UnicodeDecodeError:
        return _BINARY + key.hex()
    return _BINARY + key.hex() if _is_binary(text) else text


def key_bytes(text: str) -> bytes:
    """The inverse of `key_text`."""
    return bytes.fromhex(text[1:]) if _is_binary(text) else text.encode()
