"""Collects what the tasks of the old layout hold, in a scratch database."""

import heapq
import sqlite3
from collections.abc import Iterator
from itertools import chain, pairwise, starmap

from msgspec.structs import replace

from dqlang.tables.schema import Row
from topology.formats.codec import ANY_LAYOUT
from topology.formats.commands import (
    BatchPart,
    ChangeRows,
    Command,
    InboxRecord,
    MessageCommand,
    QueueCommand,
    command_in,
)
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.rows import split_row_key
from topology.formats.state import Progress, StateKind, Timer, begins_job, unordered
from topology.formats.tables import position_of
from topology.messages.renaming import Renaming

_TABLES = """
CREATE TABLE history (seqno INTEGER, task TEXT, queue TEXT, record BLOB, UNIQUE (seqno, task));
CREATE TABLE state (key BLOB, task TEXT, value BLOB, UNIQUE (key, task));
CREATE TABLE inbox (task TEXT, record BLOB, position INTEGER);
CREATE INDEX inbox_by_task ON inbox (task);
CREATE TABLE rows (table_id TEXT, key BLOB, value BLOB, PRIMARY KEY (table_id, key)) WITHOUT ROWID;
"""


class Snapshot:
    """A snapshot takes records as a changelog has them: a later one replaces an earlier one, and `None` deletes."""

    def __init__(self, scratch: sqlite3.Connection, generation: int) -> None:
        self._scratch = scratch
        self.generation = generation
        """The number of migrations that have led to the old layout."""
        self.lacks_rows = False
        """Whether rows of tables may have been lost."""
        self.renaming = Renaming()
        """It is applied to the messages, commands and classes as they are taken out."""
        scratch.executescript(_TABLES)

    def put_history(self, task: Address, seqno: int, record: bytes | None) -> None:
        if record is None:
            self._scratch.execute("DELETE FROM history WHERE seqno = ? AND task = ?", (seqno, str(task)))
        elif not (message := ANY_LAYOUT.message(record)).is_mirror:
            self._scratch.execute("REPLACE INTO history VALUES (?, ?, ?, ?)", (seqno, str(task), message.queue, record))

    def put_state(self, task: Address, key: bytes, value: bytes | None) -> None:
        if value is None:
            self._scratch.execute("DELETE FROM state WHERE key = ? AND task = ?", (key, str(task)))
        else:
            self._scratch.execute("REPLACE INTO state VALUES (?, ?, ?)", (key, str(task), value))

    def put_row(self, key: bytes, value: bytes | None) -> None:
        """Takes a row of a table."""
        table_id = key.partition(b"\0")[0].decode()
        if value is None:
            self._scratch.execute("DELETE FROM rows WHERE table_id = ? AND key = ?", (table_id, key))
        else:
            self._scratch.execute("REPLACE INTO rows VALUES (?, ?, ?)", (table_id, key, value))

    def put_unread(self, task: Address, offset: int, record: bytes) -> None:
        """Appends a record of the task's inbox that it has not read."""
        position = position_of(self.generation, offset + 1)
        self._scratch.execute("INSERT INTO inbox VALUES (?, ?, ?)", (str(task), record, position))

    def table_ids(self) -> list[str]:
        return [table_id for (table_id,) in self._scratch.execute("SELECT DISTINCT table_id FROM rows")]

    def stored_rows(self, table_id: str) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values of a table."""
        return self._scratch.execute("SELECT key, value FROM rows WHERE table_id = ?", (table_id,))

    def rows(self, table_id: str) -> Iterator[tuple[Row, bytes]]:
        return ((split_row_key(key)[1], value) for key, value in self.stored_rows(table_id))

    def history_sizes(self) -> dict[str, int]:
        return dict(self._scratch.execute("SELECT queue, count(*) FROM history GROUP BY queue"))

    def history(self) -> Iterator[Message]:
        """The messages of all tasks, by seqno, without mirrors."""
        rows = self._scratch.execute("SELECT record FROM history ORDER BY seqno, task")
        return (self.renaming.message(ANY_LAYOUT.message(record)) for (record,) in rows)

    def state(self, kind: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values of one `StateKind`, of all tasks, by key."""
        query = "SELECT key, value FROM state WHERE key >= ? AND key < ? ORDER BY key, task"
        return self._scratch.execute(query, _range_of(kind))

    def holders(self) -> set[str]:
        """The queues and classes that anything is stored for."""
        work = (each.queue for each in chain(self.history(), self.timers(), self.unprocessed()))
        return {*filter(None, work), *(queue_class for _, queue_class in self.dynamic_queues())}

    def dynamic_queues(self) -> Iterator[tuple[bytes, str]]:
        """The state key and the class of each dynamic queue."""
        rows = self.state(StateKind.DYNAMIC_QUEUE)
        return ((key, self.renaming.queue_class(ANY_LAYOUT.text(value))) for key, value in rows)

    def class_of(self, dynamic_queue: str) -> str | None:
        key = StateKind.DYNAMIC_QUEUE + dynamic_queue.encode()
        row = self._scratch.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return self.renaming.queue_class(ANY_LAYOUT.text(row[0])) if row else None

    def progress(self) -> list[Progress]:
        return [ANY_LAYOUT.progress(value) for _, value in self.state(StateKind.PROGRESS)]

    def timers(self) -> Iterator[Timer]:
        """The timers of all tasks, in the order in which they fire."""
        timers = (ANY_LAYOUT.timer(value) for _, value in self.state(StateKind.TIMER))
        return (replace(timer, message=self.renaming.message(timer.message)) for timer in timers)

    def waiting(self) -> Iterator[Command]:
        """The first jobs in the pending queues of all tasks, as one."""
        first_jobs = ((part.command for part in self._pending(task, is_first=True)) for task in self._busy_tasks())
        return map(self.renaming.command, heapq.merge(*first_jobs, key=_sent))

    def unprocessed(self) -> Iterator[Command]:
        return chain(self.waiting(), map(command_in, self.unread()))

    def unread(self) -> Iterator[InboxRecord]:
        """The inboxes of all tasks as one, behind the first parts of the batches that they have begun to read.

        Each job that a task has read ahead goes back to the front of its inbox, as a batch. The inboxes are merged by
        the time of sending, and each keeps its order. That upholds the guarantee of order: all that stands before x was
        sent before x was acknowledged, and so goes before any y whose cause was sent after that.
        """
        arriving = (ANY_LAYOUT.inbox_record(value) for _, value in self.state(StateKind.ARRIVING))
        query = "SELECT record, position FROM inbox WHERE task = ? ORDER BY rowid"
        inboxes = (
            chain(self._pending(task, is_first=False), starmap(_decoded, self._scratch.execute(query, (task,))))
            for task in self._busy_tasks()
        )
        return map(self.renaming.record, chain(arriving, heapq.merge(*inboxes, key=_sent)))

    def _busy_tasks(self) -> list[str]:
        query = "SELECT task FROM inbox UNION SELECT task FROM state WHERE key >= ? AND key < ? ORDER BY task"
        return [task for (task,) in self._scratch.execute(query, _range_of(StateKind.WAITING))]

    def _pending(self, task: str, *, is_first: bool) -> Iterator[BatchPart]:
        """The commands of the task's first job, or those of its other jobs. Each job is a batch."""
        query = "SELECT key, value FROM state WHERE task = ? AND key >= ? AND key < ? ORDER BY key"
        rows = self._scratch.execute(query, (task, *_range_of(StateKind.WAITING)))
        job = 0
        for (key, value), (next_key, _) in pairwise(chain(rows, [(b"", b"")])):
            is_last = not next_key or begins_job(unordered(next_key[1:]), unordered(key[1:]))
            if is_first == (job == 0):
                yield BatchPart(ANY_LAYOUT.command(value), f"{task} job {job}", is_last)
            job += is_last


def _decoded(stored: bytes, position: int) -> InboxRecord:
    """A client's batch keeps the position that its version names, wherever it stands in the new inbox."""
    record = ANY_LAYOUT.inbox_record(stored)
    return replace(record, position=position) if isinstance(record, ChangeRows) and not record.position else record


def _sent(record: InboxRecord) -> int:
    """A command that has no time follows the one before it at once."""
    command = command_in(record)
    if isinstance(command, MessageCommand):
        return command.message.sent
    return command.sent if isinstance(command, QueueCommand) else 0


def _range_of(kind: bytes) -> tuple[bytes, bytes]:
    return kind, bytes([kind[0] + 1])
