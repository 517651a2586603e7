"""Encodes the values of records and rows: a version byte, the layout's epoch in six bytes, and MessagePack."""

from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import msgpack

from topology.formats.commands import Command, InboxRecord, command_in
from topology.formats.messages import Message
from topology.formats.records import EPOCH_DIGITS
from topology.formats.requests import Reports
from topology.formats.state import Progress, Timer
from topology.formats.tables import HomeState, SourceFill
from topology.formats.upgrades import Stored, upgrade
from topology.formats.versions import FORMAT_VERSION, FormatMismatch, LaterFormat

_HEADER_BYTES = 1 + EPOCH_DIGITS // 2

_Value = TypeVar("_Value")

_MESSAGE = msgpack.Decoder(Message)
_INBOX_RECORD: msgpack.Decoder[InboxRecord] = msgpack.Decoder(InboxRecord)
_TIMER = msgpack.Decoder(Timer)
_REPLY: msgpack.Decoder[Message | Reports] = msgpack.Decoder(Message | Reports)
_PROGRESS = msgpack.Decoder(Progress)
_HOME_STATE = msgpack.Decoder(HomeState)
_SOURCE_FILLS = msgpack.Decoder(dict[str, SourceFill])
_TEXT = msgpack.Decoder(str)
_KEY = msgpack.Decoder(bytes)
_TIME: msgpack.Decoder[int | None] = msgpack.Decoder(int | None)
_ANY_TAGGED = msgpack.Decoder(Message | InboxRecord | Timer | Reports)


class Codec:
    """A codec writes the values of one layout in the present format, and reads them in that or an earlier one.

    Without an epoch it reads the values of every layout. Reading raises `LaterFormat` for what a later release has
    written, and `FormatMismatch` or `msgspec.DecodeError` for what is not a value of the layout at all.
    """

    def __init__(self, epoch: str | None = None) -> None:
        self._epoch = bytes.fromhex(epoch or "0" * EPOCH_DIGITS)
        self._reads_any_layout = not epoch
        self.header = bytes([FORMAT_VERSION]) + self._epoch
        """The bytes that stand before each value that it writes."""
        self._expected = self.header if epoch else self.header[:1]
        self._encode = msgpack.Encoder().encode

    def encode(self, value: object) -> bytes:
        return self.header + self._encode(value)

    def message(self, data: bytes) -> Message:
        return self._decode(data, _MESSAGE, Stored.MESSAGE)

    def inbox_record(self, data: bytes) -> InboxRecord:
        return self._decode(data, _INBOX_RECORD, Stored.COMMAND)

    def command(self, data: bytes) -> Command:
        """For a row of the pending queue or of an incomplete batch."""
        return command_in(self.inbox_record(data))

    def timer(self, data: bytes) -> Timer:
        return self._decode(data, _TIMER, Stored.TIMER)

    def reply(self, data: bytes) -> Message | Reports:
        """For a record of the topic of replies, or of the outcomes in the topic of requests."""
        return self._decode(data, _REPLY, Stored.MESSAGE)

    def progress(self, data: bytes) -> Progress:
        return self._decode(data, _PROGRESS, Stored.STATE)

    def home_state(self, data: bytes) -> HomeState:
        return self._decode(data, _HOME_STATE, Stored.STATE)

    def source_fills(self, data: bytes) -> dict[str, SourceFill]:
        return self._decode(data, _SOURCE_FILLS, Stored.STATE)

    def text(self, data: bytes) -> str:
        return self._decode(data, _TEXT, Stored.STATE)

    def key(self, data: bytes) -> bytes:
        return self._decode(data, _KEY, Stored.STATE)

    def time(self, data: bytes) -> int | None:
        return self._decode(data, _TIME, Stored.STATE)

    def payload(self, data: bytes) -> bytes | None:
        """The MessagePack behind the header of a value that no format has changed, or `None` for a stray."""
        return data[_HEADER_BYTES:] if data.startswith(self.header) or self.owns(data) else None

    def owns(self, data: bytes) -> bool:
        """Whether a value starts with a header that this codec reads. Raises `LaterFormat`."""
        if len(data) < _HEADER_BYTES:
            return False
        version, has_own_epoch = data[0], data[1:_HEADER_BYTES] == self._epoch
        if version > FORMAT_VERSION and has_own_epoch:
            raise LaterFormat(f"a record is in format {version}, but this Demaq reads format {FORMAT_VERSION}")
        return 1 <= version <= FORMAT_VERSION and (has_own_epoch or self._reads_any_layout)

    def _decode(self, data: bytes, decoder: msgpack.Decoder[_Value], kind: Stored) -> _Value:
        payload = data[_HEADER_BYTES:] if data.startswith(self._expected) else self._upgraded(data, kind)
        try:
            return decoder.decode(payload)
        except msgspec.ValidationError as error:
            if _is_of_unknown_type(payload):
                raise LaterFormat(f"a record holds an unknown command or value ({error})") from None
            raise

    def _upgraded(self, data: bytes, kind: Stored) -> bytes:
        if not self.owns(data):
            raise FormatMismatch(
                f"found a record of format {data[:1].hex()} and layout {data[1:_HEADER_BYTES].hex()}, "
                f"but this is format {FORMAT_VERSION:02x} and layout {self._epoch.hex()}"
            )
        return upgrade(kind, data[0], data[_HEADER_BYTES:], "a record")


ANY_LAYOUT = Codec()


def decode_ledger_reply(row: bytes) -> Message | int:
    """A reply or its offset, as the ledger of requests keeps it. The row has no header, and format 1 no tag."""
    value = msgpack.decode(row)
    if isinstance(value, int):
        return value
    return _MESSAGE.decode(upgrade(Stored.MESSAGE, 1, row, "a reply") if isinstance(value[0], str) else row)


def _is_of_unknown_type(payload: bytes) -> bool:
    """Whether it has the shape of a tagged value, but is none that this release knows."""
    with suppress(msgspec.ValidationError):
        _ANY_TAGGED.decode(payload)
        return False
    value = msgpack.decode(payload)
    return isinstance(value, list) and bool(value) and isinstance(value[0], int)
