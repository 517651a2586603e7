"""Gives the undelivered messages in a data folder the new names of renamed queues."""

from topology.formats.codec import ANY_LAYOUT
from topology.messages.renaming import Renaming
from workers.embedded.manifest import filled_outboxes, outbox_prefix
from workers.engine.task import TRANSACTION_BYTES
from workers.store.database import Database, Store


def rename_outboxes(database: Database, renaming: Renaming) -> None:
    """Moves a bounded batch at a time, and may be run again after a crash. The messages keep their order."""
    own = database.store(None)
    for queue in list(filled_outboxes(own)):
        start: bytes | None = b""
        while start is not None:
            rows, start = _renamed_rows(own, queue, start, renaming)
            own.overlay.update(rows)
            database.commit([own])


def _renamed_rows(
    own: Store, queue: str, start: bytes, renaming: Renaming
) -> tuple[dict[bytes, bytes | None], bytes | None]:
    """The writes for one batch, and the key at which the next one starts."""
    old, new = outbox_prefix(queue), outbox_prefix(renaming.queue(queue))
    rows, size = dict[bytes, bytes | None](), 0
    for key, record in own.scan(old, start):
        if size > TRANSACTION_BYTES:
            return rows, key
        rows[old + key] = None
        rows[new + key] = ANY_LAYOUT.encode(renaming.message(ANY_LAYOUT.message(record)))
        size += len(record)
    return rows, None
