"""Replicas without threads, which crash, lag and lose their connection, and the reads that they serve."""

from contextlib import suppress

from demaq.client.tables.values import python_rows
from tests.ledger.audit import TABLES
from tests.ledger.books import Known
from tests.ledger.checker import Violation
from tests.simulation.disk import Disk, Rows
from topology.formats.tables import position_of
from topology.kafka.connection import ClusterError
from workers.kafka.replica import Replica, TableEnds
from workers.tables.snapshot import TableNotReady

_CALM_STEPS = 2000


class ReplicaReader:
    """A replica reader audits each state that its replica publishes, and always has one fresh read under way."""

    def __init__(self, name, clients, books, audit):
        self.fresh_reads = 0
        self._name = name
        self._clients = clients
        self._random = clients.random
        self._books = books
        self._audit = audit
        self._fault_rate = self._random.choice((0, 0.01, 0.05))
        self._source = clients.consumer(self._maybe_fail)
        self._is_busy = False
        self._steps_to_skip = 0
        self._fresh_read = None
        """What the waiting read has to show, and the ends that it waits for."""
        self._crash()

    def step(self):
        self._steps_to_skip -= 1
        if self._is_busy or self._steps_to_skip > 0:
            return
        if self._random.random() < self._fault_rate:
            self._random.choice((self._crash, self._lag, self._lag))()
        self._is_busy = True
        self._poll_and_read()
        self._is_busy = False

    def final_read(self):
        """The tables as a fresh read gives them once all is drained."""
        self._fault_rate, self._fresh_read = 0, None
        for _ in range(_CALM_STEPS):
            if tables := self._poll_and_read():
                return tables
        raise Violation("progress", f"{self._name} serves no fresh read after the drain")

    def _crash(self):
        """Its successor starts with an empty disk, and must not go back either."""
        clients = self._clients
        self._replica = Replica(Disk(Rows(), lambda _: None), clients.deployment, TABLES, self._source, clients.clock)
        self._audited = None
        self._connect()

    def _lag(self):
        self._steps_to_skip = self._random.randrange(60)

    def _connect(self):
        self._source.assign({self._replica.partition: self._replica.position})

    def _maybe_fail(self, step):
        if self._random.random() < self._fault_rate:
            raise ClusterError(f"no answer {step}")

    def _poll_and_read(self):
        """Gives the tables if a fresh read has ended."""
        replica = self._replica
        try:
            self._fresh_read = self._fresh_read or self._begin_fresh_read()
            replica.take(self._source.poll(0), self._source.positions()[replica.partition])
            replica.build_indexes()
        except ClusterError:
            self._connect()
        if not (published := replica.published):
            return None
        if self._fresh_read and published.is_fresh(self._fresh_read[1]):
            (known, _), self._fresh_read = self._fresh_read, None
            self.fresh_reads += 1
            return self._read(published, known)
        if published.snapshot is not self._audited or self._random.random() < 0.1:
            self._read(published, Known())
        return None

    def _begin_fresh_read(self):
        known, (inbox, rows) = self._books.known(self._clients.outputs("notices")), self._clients.home_partitions
        ends = self._source.ends([inbox, rows])
        return known, TableEnds(position_of(0, ends[inbox]), ends[rows])

    def _read(self, published, known):
        """Gives `None` while a table is being filled."""
        self._audited = published.snapshot
        with published.snapshot.share() as snapshot, suppress(TableNotReady):
            tables = {name: _values(snapshot, name, snapshot.rows(name)) for name in TABLES}
            self._audit.check_read(self._name, snapshot.version, tables, known)
            for row in sorted(tables["Postings"])[:1]:  # By an index that the replica builds on demand.
                found = _values(snapshot, "Postings", snapshot.rows("Postings", {1: row[1]}))
                if found != {other for other in tables["Postings"] if other[1] == row[1]}:
                    raise Violation("look-up", f"{self._name} finds {found} for {row[1]} in {tables['Postings']}")
            return tables
        return None


def _values(snapshot, name, rows):
    return {tuple(row.values()) for row in python_rows(snapshot.entry(name).columns, rows)}
