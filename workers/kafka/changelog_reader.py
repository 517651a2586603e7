"""Reads a task's changelog into a store. It evaluates no rule, and writes nothing to Kafka."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from dqlang.runtime.summaries import Index
from topology.formats.rows import RowKind
from topology.formats.state import Progress, StateKind
from topology.kafka.connection import ClusterError, Partition
from topology.kafka.decoding import history_change, is_state, warn_of_stray
from topology.kafka.reading import Fetched, size_of
from topology.kafka.rows import commit_in, row_in
from topology.kafka.tombstones import Tombstones
from topology.units import SECOND
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.transaction_buffer import TransactionBuffer
from workers.kafka.worker_context import WorkerContext
from workers.store.history import History
from workers.tables.store import TableStore

_REFRESHES = 168
"""How often in the life of a tombstone an idle task's checkpoint is written, so that it never counts as outdated."""


class ChangelogSource(Protocol):
    """A changelog source gives a reader the committed records of partitions. It cannot write, and so cannot fence."""

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets of the oldest records that are left."""

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets behind all that was written, committed or not."""

    def between(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[list[Fetched]]: ...
    def assign(self, starts: Mapping[Partition, int]) -> None: ...
    def poll(self, timeout: float) -> list[Fetched]: ...
    def positions(self) -> dict[Partition, int]: ...


class RestoreStep(NamedTuple):
    """A restore step reports one batch that a reader has read."""

    records: int
    remaining: int
    """The offsets still to read, which count markers and compacted records too."""


class ChangelogReader:
    """A changelog reader brings a store up to date, and can follow a task that runs elsewhere without disturbing it.

    The store moves from one committed transaction to a later one in a single write. The exception is a backlog of
    more than `max_bytes`, which is written in parts to bound the memory; `last_transaction` is `None` meanwhile.
    After an error, drop the reader and its store object, and make new ones.
    """

    def __init__(
        self, worker: WorkerContext, store: CheckpointedStore, source: ChangelogSource, max_bytes: int
    ) -> None:
        self.last_transaction: Progress | None = None
        """The progress of the transaction whose state the store holds exactly, or `None` if that is not certain."""
        self._worker = worker
        self._store = store
        self._source = source
        self._max_bytes = max_bytes
        self._codec = worker.context.codec
        self._partitions = worker.changelog(store.address)
        context = worker.context
        indexes = [each for each in context.compiled.code.derived if isinstance(each, Index)]
        self._history = History(store.rows, self._codec, context.application, worker.stored_histories.values(), indexes)
        """It knows the indexes so that a removed message takes its entries with it, which hold its values."""
        self._rows_topic = worker.rows_topic(store.address)
        self._tables = TableStore(store.rows) if self._rows_topic else None
        self._buffer: TransactionBuffer | None = None

    def read_to(self, ends: Mapping[Partition, int]) -> Iterator[RestoreStep]:
        """Reads up to `ends`, which must lie between two transactions, as the ends do after a fence.

        An empty store may take any time; see `topology.kafka.tombstones`. Any other fails if it becomes outdated.
        """
        ends = {partition: ends[partition] for partition in self._partitions}
        self._buffer = None
        tombstones = Tombstones()
        if reads_twice := self._worker.tombstones().is_short and not any(self._store.offsets.values()):
            for batch in self._source.between(self._stored_offsets(), ends):
                tombstones.note(batch)
                yield self._step(batch, ends)
        records: list[Fetched] = []
        size = 0
        for batch in self._source.between(self._stored_offsets(), ends):
            records += tombstones.surviving(batch)
            size += size_of(batch)
            if size > self._max_bytes:
                self._write(records, complete_at=None)
                records, size = [], 0
            yield self._step(batch, ends)
        if not reads_twice:
            self._require_tombstones()
        self._write(records, complete_at=self._worker.clock())

    def poll(self, timeout: float) -> None:
        """Waits up to `timeout` seconds for records, and applies the transactions that they complete."""
        buffer = self._buffer or self._start_following()
        records = self._source.poll(timeout)
        self._require_tombstones()
        positions = self._source.positions()
        buffer.add(records)
        if complete := buffer.take_complete({topic: at for (topic, _), at in positions.items()}):
            self._write(complete, complete_at=max(complete[-1].time, self._store.complete_at))
        if buffer.size > self._max_bytes:
            self._write(buffer.take_all(is_complete=False), complete_at=None)
        is_recent = (
            self._worker.clock() - self._store.complete_at < self._worker.tombstones().seconds * SECOND // _REFRESHES
        )
        is_settled = is_recent and self.last_transaction is not None and not buffer.size
        if buffer.horizon is None or not (records or is_settled):
            self._compare_with_ends(buffer, positions)

    def _step(self, batch: list[Fetched], ends: Mapping[Partition, int]) -> RestoreStep:
        return RestoreStep(len(batch), sum(max(0, ends[p] - at) for p, at in self._source.positions().items()))

    def _require_tombstones(self) -> None:
        if self._store.may_miss_tombstones:
            raise ClusterError(f"the copy of task {self._store.address} has fallen too far behind to catch up")

    def _start_following(self) -> TransactionBuffer:
        starts = self._source.starts(self._partitions)
        self._source.assign({partition: max(at, starts[partition]) for partition, at in self._stored_offsets().items()})
        self._buffer = TransactionBuffer(self._codec, self._worker.stored_histories, self._rows_topic)
        return self._buffer

    def _compare_with_ends(self, buffer: TransactionBuffer, positions: Mapping[Partition, int]) -> None:
        """A reader that has read all there is has whole transactions, whatever their progress says or lacks."""
        asked_at, ends = self._worker.clock(), self._source.ends(self._partitions)
        if all(positions[partition] >= end for partition, end in ends.items()):
            self._write(buffer.take_all(is_complete=True), complete_at=asked_at)
        elif buffer.horizon is None:
            buffer.horizon = ends[self._worker.state_topic, self._store.address.partition]

    def _stored_offsets(self) -> dict[Partition, int]:
        return {(topic, number): self._store.offsets[topic] for topic, number in self._partitions}

    def _write(self, records: list[Fetched], complete_at: int | None) -> None:
        """`complete_at` is the time at which the task's state was the resulting one, if it ever was."""
        offsets = self._store.offsets
        tables, rows_topic = self._tables, self._rows_topic
        for record in records:
            if not (tables and record.topic == rows_topic):
                self._apply(record)
            elif row := row_in(record, self._codec):
                tables.restore(*row)
            elif not commit_in(record, self._codec):
                warn_of_stray(record)
            offsets[record.topic] = record.offset + 1
        self._history.save()
        if tables:
            tables.save()
        self._store.save(complete_at)
        self.last_transaction = None if complete_at is None else self._stored_progress()

    def _apply(self, record: Fetched) -> None:
        queue = self._worker.stored_histories.get(record.topic)
        if queue is None and record.key and is_state(record, self._codec):
            self._store.rows.overlay[RowKind.STATE + record.key] = record.value
        elif queue is not None and (change := history_change(record, self._codec, queue)):
            seqno, message = change
            if message is None:
                self._history.remove(seqno)
            else:
                self._history.put(message)
        else:
            warn_of_stray(record)

    def _stored_progress(self) -> Progress:
        stored = self._store.rows.get(RowKind.STATE + StateKind.PROGRESS)
        return self._codec.progress(stored) if stored else Progress()
