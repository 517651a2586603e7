"""The record that says how far an outbox on Kafka has been delivered."""

import msgspec

from topology.formats.json_files import decode_document
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION


class OutboxPosition(msgspec.Struct, frozen=True):
    """An outbox position says that every record below `next` is settled, except for those in `open`."""

    next: int = 0
    open: tuple[int, ...] = ()
    has_begun: bool = False
    """Tells that a gateway has held the outbox, where none has settled anything yet."""
    amendments: dict[int, dict[str, str]] = {}
    """The properties that unsettled records have gained, by offset."""
    version: int = FORMAT_VERSION

    @property
    def first_unsettled(self) -> int:
        return min(self.open, default=self.next)

    def is_settled(self, offset: int) -> bool:
        return offset < self.next and offset not in self.open


def decode_position(value: bytes) -> OutboxPosition:
    return decode_document(value, Stored.OUTBOX_POSITION, OutboxPosition, "the position of an outbox")
