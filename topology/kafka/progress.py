"""Reads the progress of a deployment's tasks from their topics."""

import time
from collections.abc import Iterable, Mapping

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


class NotDrained(Error, TimeoutError):
    """The deployment still had work when the time to wait for it ran out."""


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
        """Returns when two sweeps in a row see the same ends, and neither finds anything left to do.

        `definitions` is the digest of the relations and views that the home task must have adopted. By default any do.
        """
        deadline = time.monotonic() + timeout
        previous = None
        while True:
            ends, obstacle = self._sweep(definitions)
            if obstacle is None and ends == previous:
                return
            if obstacle and time.monotonic() > deadline:
                raise NotDrained(f"not drained after {timeout:g} s: {obstacle}; is a worker running for every group?")
            previous = None if obstacle else ends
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

    def _sweep(self, definitions: str) -> tuple[dict[Partition, int], str | None]:
        """The ends of all inputs and states, and why the deployment is not drained, if it is not."""
        if queues := being_delivered(self._cluster, self._reader, self._topics, self._outgoing):
            return {}, f"{queues[0]} has messages that its partner has not taken"
        state_ends = self._cluster.ends(self._states.values())
        progress = self.progress()
        cursors = self._cursors(progress)
        positions = self._positions(progress, cursors)
        ends = self._cluster.ends(positions) | state_ends
        for partition, start in self._cluster.starts(cursors).items():
            cursor = cursors[partition]
            if cursor is None or not (cursor.offset == OLDEST or start <= cursor.offset <= ends[partition]):
                return ends, f"{partition[0]} has lost records, which no worker has reported yet"
        if home := self._deployment.plan.home:
            if not progress[home].definitions:
                return ends, f"task {home} has not set up the relations and views"
            if definitions and progress[home].definitions != definitions:
                return ends, f"task {home} has yet to be started with the relations and views of the applied plan"
        now = time.time_ns() // 1000
        for address, found in progress.items():
            if found.waiting:
                return ends, f"task {address} has {found.waiting} messages waiting"
            if found.next_due is not None and found.next_due <= now:
                return ends, f"task {address} has a timer due"
            if found.next_tick is not None and found.next_tick <= now:
                return ends, f"task {address} has a schedule due"
            if found.is_filling:
                return ends, f"task {address} is filling relations or views"
        for (topic, number), stable in self._cluster.stable_ends(ends).items():
            if stable != ends[topic, number]:
                return ends, f"{topic} is being written"
        for batch in self._reader.between(positions, {partition: ends[partition] for partition in positions}):
            if batch:
                return ends, f"{batch[0].topic} has unprocessed records"
        return ends, None
