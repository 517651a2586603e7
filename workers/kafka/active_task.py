"""One task from its restore to its first error: takes input, runs it and commits. It knows no thread and no client."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter

from dqlang.errors import InvalidMessage
from topology.formats.plan import Address
from topology.formats.records import Progress, derived_id
from topology.kafka.connection import Partition
from topology.kafka.deployment import Deployment
from topology.kafka.inputs import Offsets
from topology.kafka.reading import Fetched
from topology.kafka.strays import message_in
from topology.messages.validator import MALFORMED, from_outside
from topology.model.application import ERRORS
from topology.units import SECOND, Clock, wall_clock
from workers.engine.context import TaskContext
from workers.engine.crashes import CrashMarks
from workers.engine.task import TRANSACTION_BYTES, TRANSACTION_SECONDS, Observer, Task
from workers.kafka.changelogged_task import ChangeloggedTask, Log, OutTopic, Replayed
from workers.kafka.cluster_watch import ClusterState
from workers.kafka.feed import Feed, RecordSource
from workers.kafka.inputs import TaskInputs
from workers.store.database import Database


@dataclass(frozen=True)
class WorkerContext:
    """What the tasks of one worker share."""

    deployment: Deployment
    group: str
    host: TaskContext
    intake: TaskContext
    """The whole application if the group reads the foreign topics, and otherwise `host`."""
    database: Database
    observers: Sequence[Observer] = ()
    clock: Clock = wall_clock
    transaction_seconds: float = TRANSACTION_SECONDS
    transaction_bytes: int = TRANSACTION_BYTES
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held while a task runs rules. One task computes while others wait for Kafka, and none fight over the GIL."""
    crash_marks: CrashMarks | None = None

    def apart_from_rules(self) -> AbstractContextManager[object]:
        """Encloses a commit or a step of a restore, whose death must not be blamed on another task's message."""
        return self.turn if self.crash_marks and self.crash_marks.has_suspects else nullcontext()

    @cached_property
    def in_topics(self) -> dict[str, list[str]]:
        """The foreign topics that the group reads, each with the queues that it feeds."""
        queues: dict[str, list[str]] = {}
        if self.group == self.host.plan.intake:
            for queue, topic in self.deployment.topics.foreign(self.intake.compiled, "incoming").items():
                queues.setdefault(topic, []).append(queue)
        return queues

    @cached_property
    def out_topics(self) -> dict[str, str]:
        """By queue."""
        return self.deployment.topics.foreign(self.host.compiled, "outgoing")


class ActiveTask:
    """After an error from any method it is dropped, with all that it has not committed."""

    def __init__(self, shared: WorkerContext, address: Address, outside: ClusterState, log: Log) -> None:
        self._shared = shared
        self._address = address
        self._outside = outside
        self._inbox = shared.deployment.topics.inbox(address.group)
        self._queues = frozenset(shared.host.plan.group(address.group).queues)
        out_topics = {
            queue: OutTopic(
                topic, outside.partition_counts[topic], outside.max_bytes[topic], topic in outside.compacted
            )
            for queue, topic in shared.out_topics.items()
        }
        self._replica = ChangeloggedTask(
            shared.host, address, shared.deployment, out_topics, log, shared.database, shared.clock, shared.crash_marks
        )

    @property
    def progress(self) -> Progress:
        return self._replica.task.progress

    def restore(self) -> Iterator[Replayed]:
        """Must run to its end before all else."""
        steps = self._replica.restore()
        while True:
            with self._shared.apart_from_rules():
                step = next(steps, None)
            if step is None:
                return
            yield step

    def open_feed(self, offsets: Offsets, source: RecordSource) -> Feed:
        shared = self._shared
        in_topics = {} if self._outside.is_draining else shared.in_topics
        self._inputs = TaskInputs(self._replica.task, shared.intake, in_topics, self._outside, offsets)
        self._inputs.resume(shared.deployment, shared.clock())
        return Feed(offsets, source, (self._inbox, self._address.partition), self.positions())

    def positions(self) -> dict[Partition, int]:
        """The next offset of each input, between transactions."""
        return {(self._inbox, self._address.partition): self.progress.inbox} | self._inputs.positions()

    def work(self, feed: Feed, patience: float) -> bool:
        """Waits up to `patience` seconds for work, does one transaction's worth, and tells whether there was any."""
        task = self._replica.task
        feed.wait(self._time_to_spare(task, patience))
        with self._shared.turn:
            has_read = self._consume(task, feed)
            task.punctuate()
        return has_read or task.has_effects or self._pass_markers(feed) or self._replica.lacks_ends

    def commit(self) -> None:
        self._inputs.settle()
        with self._shared.apart_from_rules():
            effects = self._replica.commit()
        for observe in self._shared.observers:
            observe(self._address, effects)

    def _time_to_spare(self, task: Task, patience: float) -> float:
        if task.is_busy:
            return 0
        due = task.next_due
        return patience if due is None else max(0, min(patience, (due - self._shared.clock()) / SECOND))

    def _consume(self, task: Task, feed: Feed) -> bool:
        """Processes input until there is none or the transaction is full, and tells whether there was any."""
        deadline, max_bytes = perf_counter() + self._shared.transaction_seconds, self._shared.transaction_bytes
        has_read = False
        while task.work(deadline, max_bytes) and (record := feed.take()):
            has_read = True
            if record.topic == self._inbox:
                self._receive(record, task)
            else:
                self._inputs.forward(record)
        return has_read

    def _pass_markers(self, feed: Feed) -> bool:
        """Moves an idle task's positions to the ends of its inputs, which can then be trimmed to nothing."""
        if reached := feed.exhausted_at():
            self._inputs.pass_markers(reached)
            if (at := reached[self._inbox, self._address.partition]) > self.progress.inbox:
                self.progress.inbox = at
                return True
        return self._inputs.has_moved

    def _receive(self, record: Fetched, task: Task) -> None:
        task.progress.inbox = record.offset + 1
        if message := message_in(record, self._shared.host.codec, self._queues):
            task.enqueue(message, None, self._address)
        else:
            self._report_stray(record, task)

    def _report_stray(self, record: Fetched, task: Task) -> None:
        """For what another program has written into the inbox."""
        host = self._shared.host
        origin = f"topic {record.topic}, partition {record.partition}, offset {record.offset}"
        stray = from_outside(
            ERRORS, record.value or b"", self._shared.clock(), id=derived_id(f"{origin} {record.time}")
        )
        error, content = host.failures.report(stray, InvalidMessage(MALFORMED, f"only Demaq may write here ({origin})"))
        task.enqueue(error, content, host.router.address(error, content, self._address))
