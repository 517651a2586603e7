"""Reads relations and views from a replica in this process."""

import threading
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import ExitStack, closing
from time import monotonic

from demaq.client.kafka.background_reader import BackgroundReader, Offsets
from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.kafka.replica_folder import replica_folder
from demaq.client.kafka.table_ends import EndsPoller
from demaq.client.tables.reader import READ_SECONDS, TablesBehind
from demaq.client.tables.versions import UnknownVersion
from dqlang.errors import Error, counted
from dqlang.tables.schema import TableKind
from topology.formats.tables import TableStatus, Version
from topology.kafka.reading import Fetched
from topology.model.application import Application
from topology.model.table_digests import source_digests
from workers.kafka.replica import Published, Replica, TableEnds, lost_rows
from workers.store.database import Database
from workers.tables.snapshot import TableSnapshot

_INDEXING_SECONDS = 0.25
"""The replica builds indexes for this long before it looks for records again."""
_ALIVE_SECONDS = 0.5
"""A waiting reader looks this often whether the replica's thread has failed."""


class KafkaTableReader:
    """A table reader whose replica follows the rows topic in the background. It writes nothing to Kafka."""

    def __init__(self, connection: DeploymentConnection, names: Collection[str] | None) -> None:
        self._connection = connection
        self._changed = threading.Condition()
        self.is_closed = False
        awaited = _derived_tables(connection.application) if connection.has_applied_plan else {}
        with ExitStack() as resources:
            database = resources.enter_context(closing(Database(replica_folder(resources))))
            self._replica = Replica(
                database,
                connection.deployment,
                names,
                connection.cluster,
                awaited=awaited,
                tombstones=lambda: connection.watch.latest.tombstones,
            )
            follower = BackgroundReader(connection.cluster, connection.topics.reader_group, self._begin, self._take)
            self._follower = resources.enter_context(closing(follower))
            self._ends = resources.enter_context(closing(EndsPoller(connection, self._changed)))
            self._resources = resources.pop_all()

    @property
    def is_loaded(self) -> bool:
        return self._replica.is_loaded

    @property
    def lag(self) -> int:
        """It counts offsets, up to an end that is a few seconds old at most while Kafka answers."""
        return max(0, self._ends.latest.rows - self._replica.position)

    def snapshot(
        self, *, stale: bool = False, at_least: Version | None = None, timeout: float | None = None
    ) -> TableSnapshot:
        """The default timeout starts anew for as long as the replica's first load advances."""
        if (snapshot := self.snapshot_at_once(stale=stale, at_least=at_least)) is not None:
            return snapshot
        outlasts_loading, timeout = timeout is None and not self.is_loaded, READ_SECONDS if timeout is None else timeout
        deadline, asked, position = monotonic() + timeout, self._ends.ask(), self._replica.position
        with self._changed:
            while (published := self._suitable(_answer(asked), stale, at_least)) is None:
                if outlasts_loading and position != self._replica.position:
                    deadline, position = monotonic() + timeout, self._replica.position
                    outlasts_loading = not self.is_loaded
                if not self._wait_until(deadline):
                    raise TablesBehind(f"the tables cannot be read after {timeout:g} s: {self._obstacle(asked)}")
        return published.snapshot.share()

    def snapshot_at_once(self, *, stale: bool = False, at_least: Version | None = None) -> TableSnapshot | None:
        self.require_alive()
        published = self._suitable(None, stale, at_least)
        return published.snapshot.share() if published else None

    def wait_for_change(self, seen: Version, timeout: float) -> bool:
        deadline = monotonic() + timeout
        with self._changed:
            while (published := self._replica.published) is None or published.snapshot.version == seen:
                if not self._wait_until(deadline):
                    return False
        return True

    def require_alive(self) -> None:
        """Raises the reason why the replica will not follow the application any further, such as `Superseded`."""
        if self.is_closed:
            raise Error("the reader of the tables has been closed")
        if failure := self._ends.failure:
            raise failure.with_traceback(None)
        self._follower.require_alive()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()
        self._resources.close()

    def _suitable(self, ends: TableEnds | None, stale: bool, at_least: Version | None) -> Published | None:
        """The published state, if it will do. `ends` were asked after the read began."""
        published = self._replica.published
        is_fresh = bool(published and ends and published.is_fresh(ends))
        if at_least and not (published and published.snapshot.version.covers(at_least)):
            if is_fresh or (ends and at_least.position > ends.position):
                raise UnknownVersion.ahead(self._connection.application.name)
            return None
        return published if stale or is_fresh else None

    def _wait_until(self, deadline: float) -> bool:
        """Waits for news, and tells whether there was time left to."""
        self.require_alive()
        if (left := deadline - monotonic()) > 0:
            self._changed.wait(min(left, _ALIVE_SECONDS))
        return left > 0

    def _obstacle(self, asked: Future[TableEnds]) -> str:
        connection, published = self._connection, self._replica.published
        if (ends := _answer(asked)) is None:
            return str(self._ends.problem or f"Kafka at {connection.cluster.bootstrap} does not answer")
        if published is None or (ends.rows and not published.has_read(ends)):
            left = max(1, ends.rows - self._replica.position)
            return f"the replica has yet to read {counted(left, 'record')} of {connection.topics.rows}"
        home = connection.home
        catalog = published.snapshot.catalog()
        if filling := [name for name, entry in catalog.items() if entry.status is TableStatus.FILLING]:
            return f"task {home} waits until {', '.join(filling)} can be read; is a worker running for every group?"
        return f"task {home} has yet to apply earlier steps; is a worker running for the group {home.group}?"

    def _begin(self) -> Offsets:
        connection, partition, position = self._connection, self._replica.partition, self._replica.position
        connection.require_intact_rows()
        if position and connection.cluster.ends([partition], anew=True)[partition] < position:
            raise lost_rows(partition)
        return {partition: position}

    def _take(self, records: list[Fetched], positions: Offsets) -> None:
        replica, earlier = self._replica, self._replica.published
        replica.take(records, positions[replica.partition])
        if replica.published is not earlier:
            with self._changed:
                self._changed.notify_all()
        replica.purge_if_due(self._connection.watch.known.erase_seconds)
        deadline = monotonic() + _INDEXING_SECONDS
        while replica.build_indexes() and monotonic() < deadline:
            pass


def _derived_tables(application: Application) -> dict[str, str]:
    """The source digest of each table that a new plan can change without a migration."""
    digests = source_digests(application)
    return {name: digests[name] for name, table in application.tables.items() if table.kind is not TableKind.CLIENT}


def _answer(asked: Future[TableEnds]) -> TableEnds | None:
    return asked.result() if asked.done() else None
