"""Reads all that a deployment holds, and removes from it what an erasure names."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.kafka.withdrawals import LEASE_SECONDS
from dqlang.errors import Error
from topology.erasure.holdings import HOLDING_KINDS, Holding, Location, Removal, StoreKind, state_holding
from topology.erasure.redaction import Redactor
from topology.formats.codec import ANY_LAYOUT
from topology.formats.plan import Address
from topology.formats.records import Record, outbox_key
from topology.formats.state import Progress
from topology.kafka.connection import Partition
from topology.kafka.decoding import history_change, inbox_record_in, is_state, last_progress, message_in
from topology.kafka.outboxes import position_key, read_position
from topology.kafka.progress import ProgressMonitor
from topology.kafka.reading import Fetched

JOIN_SECONDS = 10.0
"""How long a group may be without a worker, as it is while one starts."""
STALL_SECONDS = 300.0
_POLL_SECONDS = 0.05


class NoWorker(Error):
    """A group of tasks has no worker, or its workers make no progress."""


class KafkaStorage:
    """The storage of a deployment. Tasks remove what they hold, and this writes the tombstones in all other topics."""

    has_output_topics = True

    def __init__(self, connection: DeploymentConnection, monitor: ProgressMonitor) -> None:
        self._connection = connection
        self._monitor = monitor
        self._cluster, self._topics = connection.cluster, connection.topics
        self._codec, self._plan = connection.context.codec, connection.context.plan
        self._tasks = list(self._plan.addresses())
        self._task_histories = set[str]().union(*(connection.context.accessed_histories(g) for g, _ in self._tasks))
        self._leases_end = 0.0
        self.purge_seconds: float = connection.watch.latest.erase_seconds

    def holdings(self) -> Iterator[Holding]:
        """Reads a cut through all topics at which each message under way is seen, or else what it has led to.

        So the outboxes and the states come first, and each inbox is read from the position that its state names.
        """
        self._connection.watch.require_open(fresh=True)
        yield from chain.from_iterable(map(self._outbox, self._connection.outbox_queues))
        states = {(self._topics.state(task.group), task.partition): task for task in self._tasks}
        state_ends = self._cluster.stable_ends(states)
        yield from self._inboxes({task: self._progress(state, state_ends[state]) for state, task in states.items()})
        for record in self._records({}, state_ends):
            if record.key and record.key.startswith(HOLDING_KINDS) and is_state(record, self._codec):
                yield state_holding(states[record.topic, record.partition], record.key, record.value, self._codec)
        yield from self._histories()
        yield from chain.from_iterable(map(self._outbox, self._connection.outbox_queues))

    def require_workers(self) -> None:
        deadline = time.monotonic() + JOIN_SECONDS
        for group in self._plan.groups:
            while not self._cluster.member_count(self._topics.consumer_group(group.name)):
                if time.monotonic() > deadline:
                    raise NoWorker(f"no worker runs for the group {group.name}")
                time.sleep(10 * _POLL_SECONDS)

    def remove(self, removal: Removal, redactor: Redactor) -> None:
        connection = self._connection
        connection.watch.require_open()
        records = [connection.inbox_record(command) for command in removal.commands(self._tasks)]
        for location in removal.removed:
            if location.kind in (StoreKind.OUTBOX, StoreKind.DELIVERED):
                records.append(Record(self._topics.outbox(location.queue), 0, location.key, None))
            elif partition := self._unread_history(location):
                records.append(Record(*partition, location.key, None))
        connection.sender.send([*records, *self._redacted(removal.redacted, redactor)])
        if any(location.kind is StoreKind.OUTBOX for location in removal.removed):
            self._leases_end = time.monotonic() + LEASE_SECONDS

    def settle(self) -> None:
        """Takes three turns: for what waits and the removals, for the steps that they send, and for the notices."""
        for _ in range(3 if self._plan.home else 2):
            self._connection.sender.send(map(self._connection.inbox_record, Removal().commands(self._tasks)))
            self._await_tasks(self._cluster.ends(self._monitor.positions(self._monitor.progress())))
        time.sleep(max(0, self._leases_end - time.monotonic()))

    def catch_up(self) -> bool:
        self.settle()
        return True

    def _await_tasks(self, ends: Mapping[Partition, int]) -> None:
        """A task takes an erasure only when it has no pending commands, unless these wait for a fill."""
        before, moved_at, checked_at = None, time.monotonic(), time.monotonic()
        while True:
            progress = self._monitor.progress()
            is_held_up = any(each.is_filling and each.waiting for each in progress.values())
            if not is_held_up and next(self._records(self._monitor.positions(progress), ends), None) is None:
                return
            if progress != before:
                before, moved_at = progress, time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                raise NoWorker(f"the workers have made no progress for {STALL_SECONDS:g} s")
            if time.monotonic() - checked_at > 1:
                self._connection.watch.require_open(fresh=True)
                self.require_workers()
                checked_at = time.monotonic()
            time.sleep(_POLL_SECONDS)

    def _progress(self, state: Partition, end: int) -> Progress:
        return last_progress(self._connection.reader, self._codec, state, end) or Progress()

    def _inboxes(self, progress: Mapping[Address, Progress]) -> Iterator[Holding]:
        inboxes = {(self._topics.inbox(task.group), task.partition): task for task in self._tasks}
        starts = {inbox: progress[task].inbox for inbox, task in inboxes.items()}
        for record in self._records(starts, self._cluster.ends(inboxes)):
            if found := inbox_record_in(record, self._codec, self._plan.placements):
                task = inboxes[record.topic, record.partition]
                yield Location(StoreKind.INBOX, task, "", b"%d" % record.offset, record.offset), found

    def _histories(self) -> Iterator[Holding]:
        """Mirrors are holdings too, so it reads all partitions of a broadcast queue."""
        deployment = self._connection.watch.latest
        owners = {
            (self._topics.history(queue), task.partition): (task, queue)
            for queue in (*deployment.histories, *deployment.former_histories)
            for task in self._tasks
            if task.group == self._plan.placements[queue].group
        }
        for record in self._records({}, self._cluster.ends(owners)):
            task, queue = owners[record.topic, record.partition]
            if change := history_change(record, self._codec, queue):
                yield Location(StoreKind.HISTORY, task, queue, record.key or b"", change[0]), change[1]

    def _outbox(self, queue: str) -> Iterator[Holding]:
        key, outbox = position_key(self._cluster, self._topics, queue), (self._topics.outbox(queue), 0)
        position = read_position(self._cluster, self._connection.reader, key)
        for record in self._records({}, self._cluster.ends([outbox])):
            if record.value is None:
                yield Location(StoreKind.OUTBOX, None, queue, record.key or b""), None
                yield Location(StoreKind.DELIVERED, None, queue, record.key or b""), None
            elif message := message_in(record, ANY_LAYOUT, (queue,)):
                place = StoreKind.DELIVERED if position.is_settled(record.offset) else StoreKind.OUTBOX
                yield Location(place, None, queue, outbox_key(message), record.offset), message

    def _unread_history(self, location: Location) -> Partition | None:
        """The partition of a message that is stored only in its topic."""
        if location.kind is not StoreKind.HISTORY or not location.task or location.queue in self._task_histories:
            return None
        return self._topics.history(location.queue), location.task.partition

    def _redacted(self, locations: Iterable[Location], redactor: Redactor) -> Iterable[Record]:
        """The new records for those of the messages that are stored only in their topics."""
        keys = {(partition, each.key) for each in locations if (partition := self._unread_history(each))}
        if not keys:
            return
        latest = {
            (partition, record.key): record.value
            for record in self._records({}, self._cluster.ends({partition for partition, _ in keys}))
            if (partition := (record.topic, record.partition), record.key) in keys
        }
        for (partition, key), value in latest.items():
            if value and (message := redactor.message(self._codec.message(value))):
                yield Record(*partition, key, self._codec.encode(message))

    def _records(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[Fetched]:
        for batch in self._connection.reader.between(starts, ends):
            yield from batch
