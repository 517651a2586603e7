"""The wire format of Confluent's Schema Registry: a zero byte, a schema's id in four bytes, and the payload."""

import struct

from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.interfaces.description import BadValue
from topology.interfaces.options.topics import parse_schema_id
from topology.model.application import Queue

BAD_FRAMING = "DQTP0002"
SCHEMA_ID = "schema-id"
"""The name of the property, and of the option that it overrides."""
_FRAME = struct.Struct(">BI")


def takes_ids_from_messages(queue: Queue) -> bool:
    """Whether the queue is framed, and names no schema. It goes by the text, since variables may be unset."""
    options = {option.name for option in queue.declaration.options}
    return queue.has_plain_topic and "framing" in options and SCHEMA_ID not in options


def pass_on_schema_id(trigger: Message, message: Message) -> None:
    """A message that a rule forwards unchanged still has the schema of its trigger."""
    if SCHEMA_ID in trigger.properties and message.body == trigger.body:
        message.properties.setdefault(SCHEMA_ID, trigger.properties[SCHEMA_ID])


def looks_framed(data: bytes) -> bool:
    """XML in UTF-16 may also start with a zero byte."""
    return len(data) >= _FRAME.size and data[0] == 0 and not data.startswith(b"\0<")


def unframed(data: bytes) -> tuple[int, bytes]:
    """The schema's id and the payload. Raises `InvalidMessage`."""
    if len(data) < _FRAME.size or data[0] != 0:
        found = f"it starts with the byte {data[0]}" if data and data[0] else f"its length is {len(data)}"
        wanted = '`framing "registry"` takes a value that starts with the byte 0 and a schema id of four bytes'
        refusal = InvalidMessage(BAD_FRAMING, f"{wanted}, but {found}")
        refusal.raw_type = ""  # A retry decodes the value again.
        raise refusal
    return _FRAME.unpack_from(data)[1], data[_FRAME.size :]


def frame_for(message: Message, default_id: int | None) -> bytes:
    """The bytes that go before the message's payload. Raises `InvalidMessage`."""
    text = message.properties.get(SCHEMA_ID)
    try:
        schema_id = default_id if text is None else parse_schema_id(text)
    except BadValue as problem:
        raise InvalidMessage(BAD_FRAMING, f"the property {SCHEMA_ID} {problem}") from None
    if schema_id is None:
        advice = f"give the queue the option {SCHEMA_ID}, or enqueue `with {SCHEMA_ID} value …`"
        raise InvalidMessage(BAD_FRAMING, f'`framing "registry"` needs the id of the message\'s schema; {advice}')
    return _FRAME.pack(0, schema_id)
