"""Reads the progress of a deployment's tasks from their topics."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dqlang.errors import Error
from topology.formats.codec import Codec
from topology.formats.cursors import Cursor
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.kafka.connection import Cluster, Partition
from topology.kafka.decoding import last_progress
from topology.kafka.deployment import Deployment
from topology.kafka.inputs import OLDEST, cursor_of
from topology.kafka.outboxes import being_delivered
from topology.kafka.reading import Reader

_OPEN_TRANSACTION_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.4)
"""A sweep waits this long for the transactions that it meets, since those that roll segments never cease."""


class NotDrained(Error, TimeoutError):
    """The deployment still had work when the time to wait for it ran out."""


class _Sweep(NamedTuple):
    ends: dict[Partition, int]
    """Those of all inputs and states."""
    positions: dict[Partition, int]
    work: dict[Address, Progress]
    """Each task's progress, without what changes when it only passes aborted records."""


class ProgressMonitor:
    """A progress monitor reads how far a deployment's tasks have come, and tells when they are drained."""

    def __init__(
        self,
        cluster: Cluster,
        deployment: Deployment,
        reader: Reader,
        inputs: Iterable[str],
        outgoing: Iterable[str] = (),
    ) -> None:
        """`inputs` names the input topics to watch, and `outgoing` the queues whose outboxes count."""
        self._cluster = cluster
        self._deployment = deployment
        self._reader = reader
        self._codec = Codec(deployment.plan.epoch)
        topics, addresses = deployment.topics, list(deployment.plan.addresses())
        self._inboxes = {address: (topics.inbox(address.group), address.partition) for address in addresses}
        self._states = {address: (topics.state(address.group), address.partition) for address in addresses}
        self._topics = topics
        self._inputs = list(inputs)
        self._outgoing = list(outgoing)
        self._known: dict[Address, tuple[int, Progress]] = {}

    def progress(self) -> dict[Address, Progress]:
        """The progress that each task has last committed."""
        ends = self._cluster.stable_ends(self._states.values())
        for address, state in self._states.items():
            if address not in self._known or self._known[address][0] != ends[state]:
                found = last_progress(self._reader, self._codec, state, ends[state]) or Progress()
                self._known[address] = (ends[state], found)
        return {address: found for address, (_, found) in self._known.items()}

    def positions(self, progress: Mapping[Address, Progress]) -> dict[Partition, int]:
        """The next offset to process in each inbox and each partition of an input topic."""
        return self._positions(progress, self._cursors(progress))

    def wait_until_drained(self, timeout: float, definitions: str = "") -> None:
        """Returns when two sweeps in a row find nothing left to do, and nothing was done between them.

        `definitions` is the digest of the relations and views that the home task must have adopted. By default any do.
        """
        deadline = time.monotonic() + timeout
        previous = None
        while True:
            seen, obstacle = self._sweep(definitions)
            if obstacle is None and seen and previous and self._was_idle(previous, seen):
                return
            if obstacle and time.monotonic() > deadline:
                raise NotDrained(f"not drained after {timeout:g} s: {obstacle}; is a worker running for every group?")
            previous = None if obstacle else seen
            time.sleep(0.05 if obstacle else 0)

    def _cursors(self, progress: Mapping[Address, Progress]) -> dict[Partition, Cursor | None]:
        """The cursor of each input partition. It is `None` where the topic has been recreated unnoticed by its task."""
        intake, cursors = self._deployment.plan.group(self._deployment.plan.intake), {}
        for topic, info in self._cluster.describe(self._inputs).items():
            for number in range(info.partitions):
                task = Address(intake.name, number % intake.partitions)
                cursor = cursor_of(progress[task], self._deployment, (topic, number))
                cursors[topic, number] = None if cursor.is_stale(info.id) else cursor
        return cursors

    def _positions(
        self, progress: Mapping[Address, Progress], cursors: Mapping[Partition, Cursor | None]
    ) -> dict[Partition, int]:
        inputs = {partition: max(0, cursor.offset) if cursor else 0 for partition, cursor in cursors.items()}
        return inputs | {self._inboxes[address]: found.inbox for address, found in progress.items()}

    def _was_idle(self, first: _Sweep, second: _Sweep) -> bool:
        """The ends also move when idle tasks roll segments, as they often do under a short `qs:erase-within`."""
        if first.ends == second.ends:
            return True
        if first.work != second.work or first.positions.keys() != second.positions.keys():
            return False
        if any(self._reader.between(first.positions, {where: second.ends[where] for where in first.positions})):
            return False
        return all(start <= first.ends[where] for where, start in self._cluster.starts(first.positions).items())

    def _being_written(self, ends: Mapping[Partition, int]) -> str | None:
        """A topic with a transaction that stays open below its end."""
        for pause in (0, *_OPEN_TRANSACTION_PAUSES):
            time.sleep(pause)
            if not (
                ends := {
                    where: ends[where] for where, at in self._cluster.stable_ends(ends).items() if at < ends[where]
                }
            ):
                return None
        return min(ends)[0]

    def _sweep(self, definitions: str) -> tuple[_Sweep | None, str | None]:
        """What it has seen, and why the deployment is not drained, if it is not."""
        if queues := being_delivered(self._cluster, self._reader, self._topics, self._outgoing):
            return None, f"{queues[0]} has messages that its partner has not taken"
        state_ends = self._cluster.ends(self._states.values())
        progress = self.progress()
        cursors = self._cursors(progress)
        positions = self._positions(progress, cursors)
        ends = self._cluster.ends(positions) | state_ends
        for partition, start in self._cluster.starts(cursors).items():
            cursor = cursors[partition]
            if cursor is None or not (cursor.offset == OLDEST or start <= cursor.offset <= ends[partition]):
                return None, f"{partition[0]} has lost records, which no worker has reported yet"
        if home := self._deployment.plan.home:
            if not progress[home].definitions:
                return None, f"task {home} has not set up the relations and views"
            if definitions and progress[home].definitions != definitions:
                return None, f"task {home} has yet to be started with the relations and views of the applied plan"
        now = time.time_ns() // 1000
        for address, found in progress.items():
            if found.waiting:
                return None, f"task {address} has {found.waiting} messages waiting"
            if found.next_due is not None and found.next_due <= now:
                return None, f"task {address} has a timer due"
            if found.next_tick is not None and found.next_tick <= now:
                return None, f"task {address} has a schedule due"
            if found.is_filling:
                return None, f"task {address} is filling relations or views"
        if topic := self._being_written(ends):
            return None, f"{topic} is being written"
        for batch in self._reader.between(positions, {partition: ends[partition] for partition in positions}):
            if batch:
                return None, f"{batch[0].topic} has unprocessed records"
        work = {
            task: replace(found, inbox=0, inputs={}, last_read={}, written=None) for task, found in progress.items()
        }
        return _Sweep(ends, positions, work), None
