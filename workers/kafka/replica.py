"""A replica of relations and views, which follows the rows topic. It has no thread and no Kafka client of its own.

Records go to the store as they come, so memory stays bounded. Readers see only the snapshots that are published, and
those are taken where the store holds exactly a state that the home task has committed.

A transaction is *intact* if its commit record names the one read before it, and counts the rows read since. Otherwise
compaction has dropped records, each in favour of a later committed one. That one lies below the *horizon*: the end of
the topic as it is after the reading. So the store is exact again at an intact transaction that reaches the horizon.
An end that was asked before the reading proves nothing, since the later record may lie beyond it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from msgspec import msgpack

from topology.formats.checkpoints import RowsCommit
from topology.formats.codec import Codec
from topology.formats.deployment import TombstoneLife
from topology.formats.tables import CATALOG, VERSION, TableEntry
from topology.kafka.connection import ClusterError, Partition
from topology.kafka.decoding import warn_of_stray
from topology.kafka.deployment import Deployment
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.reading import Fetched
from topology.kafka.rows import commit_in, row_in
from topology.units import MEBIBYTE, Clock, wall_clock
from workers.store.database import Database
from workers.tables.snapshot import TableSnapshot
from workers.tables.store import TableStore

_MARKER = 1
"""The offsets that the end of a transaction takes."""
_INDEX_CHUNK_ROWS = 5000
_CACHE_BYTES = MEBIBYTE
"""Readers do not use the table store's cache."""
_CATALOG, _VERSION = CATALOG.encode(), VERSION.encode()


class EndOffsets(Protocol):
    """End offsets are the part of a `Cluster` that a replica uses."""

    def ends(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]: ...
    def stable_ends(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]: ...


class TableEnds(NamedTuple):
    """Table ends lie behind all steps that were acknowledged when they were asked. A fresh read waits for them."""

    position: int
    """The end of the home's inbox, as the position of a version."""
    rows: int
    """The end of the rows topic, since the home's own steps do not pass through its inbox."""


class Published(NamedTuple):
    """The published state is the latest whole one of a replica."""

    snapshot: TableSnapshot
    """It stays open. Each reader gets a handle of its own from `share`."""
    reached: int
    """It holds all transactions that have ended below this offset of the rows topic."""

    def has_read(self, ends: TableEnds) -> bool:
        """An empty topic does not count: the home has yet to say which tables there are."""
        return self.reached >= max(1, ends.rows)

    def is_fresh(self, ends: TableEnds) -> bool:
        return self.has_read(ends) and self.snapshot.version.position >= ends.position


def lost_rows(partition: Partition) -> TopicsDamaged:
    return TopicsDamaged(f"the topic {partition[0]} has lost records that this process has read")


class Replica:
    """A replica keeps the catalog and some visible tables. One thread feeds it, and any may use `published`.

    After a `ClusterError`, feed it again from its `position`.
    """

    def __init__(
        self,
        database: Database,
        deployment: Deployment,
        names: Collection[str] | None,
        offsets: EndOffsets,
        clock: Clock = wall_clock,
        awaited: Mapping[str, str] | None = None,
        tombstones: Callable[[], TombstoneLife] = TombstoneLife,
    ) -> None:
        """Keeps the tables with these names, or all.

        `awaited` has the source digests of definitions that the home task may have yet to adopt. Until it has, such a
        table is not ready, rather than show the rows of another definition. Later definitions are shown.
        """
        self.published: Published | None = None
        """`None` until it has reached the topic's end."""
        self.partition = (deployment.topics.rows, 0)
        known = deployment.known_topics.get(deployment.topics.rows)
        self._start = known.starts[0] if known and known.starts else 0
        self._database = database
        self._codec = Codec(deployment.plan.epoch)
        self._names = None if names is None else {name.encode() for name in names}
        self._awaited = {name: digest for name, digest in (awaited or {}).items() if names is None or name in names}
        self._offsets = offsets
        self._clock = clock
        self._tombstones = tombstones
        self._purges = 0
        """The number of purges that the published snapshot comes after."""
        self._begin()

    def _begin(self) -> None:
        """Empties the store. What has been published stays readable."""
        self.position = self._start
        """The offset of the next record to take."""
        self.is_loaded = False
        """Whether it has reached the topic's end since it was last empty."""
        self._store = self._database.store(None)
        self._store.wipe()
        self._database.commit([self._store])
        self._tables = TableStore(self._store, _CACHE_BYTES)
        self._commit_end = 0
        """The offset behind the last commit record."""
        self._rows_since_commit = 0
        self._has_gaps = True
        """Whether it may have missed records, and has yet to make up for them."""
        self._horizon: int | None = None
        """`None` if it has to be asked."""
        self._is_published = False
        """Whether the store holds just what was published last."""
        self._complete_at = self._clock()
        """The last time at which the store held all that was committed, or was empty."""

    def take(self, records: list[Fetched], position: int) -> None:
        """Applies the next committed records. All below `position` have been read."""
        whole = next((n for n in range(len(records), 0, -1) if commit_in(records[n - 1], self._codec)), 0)
        self._apply(records[:whole])
        is_idle = not records and (self._has_gaps or self.published is None or self.published.reached < position)
        asked_at, is_at_end = self._clock(), False
        if is_idle or self._horizon is None:
            is_at_end = self._look_at_end() <= position and whole == len(records)
        if self._has_gaps and not self._tombstones().covers(self._complete_at, self._clock()):
            self._begin()
            raise ClusterError(
                f"the replica is older than the tombstones of {self.partition[0]}, and is rebuilt; "
                "it has to load within a quarter of qs:erase-within"
            )
        if is_at_end:
            self._publish(position, asked_at)
        elif whole and self._commit_end + _MARKER >= (self._horizon or 0):
            self._publish(self._commit_end + _MARKER, records[whole - 1].time)
        self._apply(records[whole:])
        self._write()
        self.position = position

    def build_indexes(self) -> bool:
        """Builds a chunk of the indexes that readers have asked for, and tells whether there is more to build."""
        if not self._tables.has_index_work:
            return False
        is_done = self._tables.build_indexes(_INDEX_CHUNK_ROWS)
        self._write()
        if is_done and self._is_published and self.published:
            self.published = self.published._replace(snapshot=self._tables.snapshot())
        return not is_done

    def purge_if_due(self, erase_seconds: int) -> None:
        """Has the deleted rows removed from the files, and then lets go of the snapshot that keeps the old ones."""
        purger = self._database.purger
        purger.start_if_due(erase_seconds)
        if self._purges != purger.completed and self._is_published and self.published:
            self._purges = purger.completed
            self.published = self.published._replace(snapshot=self._tables.snapshot())

    def _apply(self, records: list[Fetched]) -> None:
        codec, restore = self._codec, self._tables.restore
        for record in records:
            if row := row_in(record, codec):
                self._rows_since_commit += 1
                self._is_published = False
                if self._is_kept(row[0]):
                    restore(row[0], None if self._awaited and self._is_outdated(*row) else row[1])
            elif commit := commit_in(record, codec):
                if not self._is_intact(commit):
                    self._has_gaps, self._horizon = True, None
                self._commit_end, self._rows_since_commit = record.offset + 1, 0
            else:
                warn_of_stray(record)
            self.position = record.offset + 1

    def _is_intact(self, commit: RowsCommit) -> bool:
        return (commit.previous, commit.rows) == (self._commit_end, self._rows_since_commit)

    def _is_kept(self, key: bytes) -> bool:
        id, _, cells = key.partition(b"\0")
        if id == _CATALOG:  # A table that is not kept must not look empty.
            return self._names is None or cells in self._names
        name, _, number = id.partition(b"/")
        is_visible = number.isdigit() and b"@" not in name
        return (is_visible and (self._names is None or name in self._names)) or id == _VERSION

    def _is_outdated(self, key: bytes, value: bytes | None) -> bool:
        """Whether the row is a table's entry in the catalog, with another definition than the awaited one."""
        id, _, name = key.partition(b"\0")
        if id != _CATALOG or value is None:
            return False
        return not msgpack.decode(value, type=TableEntry).digest.startswith(self._awaited.get(name.decode(), ""))

    def _look_at_end(self) -> int:
        """Between two transactions it need not wait for an open one, which a dead worker may have left."""
        ask = self._offsets.ends if self._rows_since_commit else self._offsets.stable_ends
        end = ask([self.partition])[self.partition]
        if self._horizon is None:
            self._horizon = end
        return end

    def _write(self) -> None:
        self._tables.save()
        if self._store.overlay:
            self._database.commit([self._store])

    def _publish(self, reached: int, complete_at: int) -> None:
        """The store holds a state that the home task has committed, and was its latest one at `complete_at`."""
        earlier = self.published
        if earlier and self._is_published:
            self.published = earlier._replace(reached=reached)
        else:
            self._write()
            snapshot = self._tables.snapshot()
            if earlier and not snapshot.version.covers(earlier.snapshot.version):
                raise lost_rows(self.partition)
            self.published = Published(snapshot, reached)
            for name in snapshot.catalog() if self._awaited else ():
                self._awaited.pop(name, None)
        self._has_gaps, self._horizon, self._is_published, self.is_loaded = False, 0, True, True
        self._complete_at = max(self._complete_at, complete_at)
