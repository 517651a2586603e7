"""Changelog readers beside the running tasks. Each state that one shows must be a state that its task committed."""

import math

from tests.ledger.checker import Violation
from tests.simulation.disk import Disk, Rows
from tests.simulation.kafka import Client
from tests.simulation.world import World
from topology.formats.rows import RowKind
from topology.formats.state import StateKind, ordered
from topology.kafka.connection import ClusterError
from topology.kafka.rows import row_in
from workers.kafka.changelog_reader import ChangelogReader
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.worker_context import WorkerContext


class Follower:
    """A follower polls a reader, and holds its disk against a plain replay of the model's committed transactions."""

    def __init__(self, world, address):
        self.is_busy = False
        self.errors = 0
        self._world = world
        self._address = address
        self._rows = Rows()
        disk, context = Disk(self._rows, lambda _: None), world.context
        self._worker = WorkerContext(world.deployment, address.group, context, context, disk, clock=lambda: world.now)
        self._max_bytes = world.random.choice((2000, 20_000, math.inf))
        self._reader = None
        self._expected, self._expected_end = {}, 0
        """The rows after the transaction that ends at this offset of the state topic."""
        self._commits = self._own_commits()

    def restart(self):
        self._reader = None

    def poll(self):
        try:
            self._reader = self._reader or self._open()
            had_state = self._reader.last_transaction is not None
            self._reader.poll(0)
        except ClusterError:
            self.errors += 1
            self.restart()
            return
        if self._reader.last_transaction is not None:
            self._check()
        elif had_state and self._max_bytes == math.inf:
            raise Violation("follower", f"the store of {self._address} was left within a transaction")

    def catch_up(self):
        for _ in range(5000):
            self.poll()
            if self._reader and self._reader.last_transaction is not None and self._expected_end == self._last_end():
                return
        raise Violation("follower", f"the reader of {self._address} does not reach the last transaction")

    def _open(self):
        world, worker = self._world, self._worker
        source = Client(world.kafka, None, world.random, world.interleave)
        self._store = CheckpointedStore(worker, self._address, source.ends(worker.changelog(self._address)))
        return ChangelogReader(worker, self._store, source, self._max_bytes)

    def _check(self):
        end = self._store.offsets[self._worker.state_topic]
        if self._expected_end < end < self._last_end():
            self._world.states_shown_while_behind += 1
        while self._expected_end < end:
            for record in next(self._commits):
                self._replay(record)
        disk = self._worker.database.store(self._address)
        kinds = (RowKind.STATE, RowKind.MESSAGE, RowKind.TABLE)
        found = {kind + key: value for kind in kinds for key, value in disk.scan(kind)}
        if end != self._expected_end or found != {key: value for key, value in self._expected.items() if value}:
            raise Violation("follower", f"{self._address} never committed what its reader shows at offset {end}")
        progress = self._expected.get(RowKind.STATE + StateKind.PROGRESS)
        if progress and self._reader.last_transaction != self._world.context.codec.progress(progress):
            raise Violation("follower", f"the reader of {self._address} tells another transaction than it shows")

    def _replay(self, record):
        if record.topic == self._worker.state_topic:
            self._expected[RowKind.STATE + record.key], self._expected_end = record.value, record.offset + 1
        elif record.topic in self._worker.stored_histories:
            self._expected[RowKind.MESSAGE + ordered(int(record.key.rpartition(b"/")[2]))] = record.value
        elif record.topic == self._world.topics.rows and (row := row_in(record, self._world.context.codec)):
            self._expected[RowKind.TABLE + row[0]] = row[1]

    def _own_commits(self):
        yield from self._world.kafka.commits[self._world.topics.transactional_id(self._address)]

    def _last_end(self):
        commits = self._world.kafka.commits[self._world.topics.transactional_id(self._address)]
        return commits[-1][-1].offset + 1 if commits else 0


class FollowedWorld(World):
    """A world in which every task has a follower, and Kafka compacts all the time."""

    def __init__(self, seed, **options):
        super().__init__(seed, **options)
        self.states_shown_while_behind = 0
        self._followers = [Follower(self, address) for address in self._addresses]
        self._compaction_rate = self.random.choice((0, 0.02, 0.2))

    def play(self):
        super().play()
        for follower in self._followers:
            follower.catch_up()

    def _tick(self):
        super()._tick()
        if self.random.random() < self._compaction_rate:
            self._compact()
        if not (follower := self.random.choice(self._followers)).is_busy:
            follower.is_busy = True
            if self.random.random() < 0.02:
                follower.restart()
            for _ in range(self.random.randrange(4)):
                follower.poll()
            follower.is_busy = False
