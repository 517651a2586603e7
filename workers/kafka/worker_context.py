"""What the tasks of one worker share."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

from topology.formats.deployment import TombstoneLife
from topology.formats.plan import Address
from topology.kafka.connection import Partition
from topology.kafka.deployment import Deployment
from topology.units import MEBIBYTE, Clock, wall_clock
from workers.engine.context import TaskContext
from workers.engine.crashes import CrashMarks
from workers.engine.effects import Observer
from workers.engine.task import TRANSACTION_BYTES, TRANSACTION_SECONDS
from workers.store.database import Database


@dataclass(frozen=True)
class WorkerContext:
    """A worker context holds the program, the database, the settings and the topic names of one group's tasks."""

    deployment: Deployment
    group: str
    context: TaskContext
    """The group's own program."""
    input_context: TaskContext
    """Validates and routes the records of input topics: the whole application, if the group reads those topics."""
    database: Database
    observers: Sequence[Observer] = ()
    clock: Clock = wall_clock
    transaction_seconds: float = TRANSACTION_SECONDS
    transaction_bytes: int = TRANSACTION_BYTES
    restore_bytes: int = 2 * MEBIBYTE
    """The most changelog that a restore holds in memory. Applying it takes several times as much."""
    rule_lock: threading.Lock = field(default_factory=threading.Lock)
    """Held while a task runs rules. One task computes while others wait for Kafka, and none fight over the GIL."""
    crash_marks: CrashMarks | None = None
    tombstones: Callable[[], TombstoneLife] = TombstoneLife
    """Gives their life as the deployment states it now."""

    def apart_from_rules(self) -> AbstractContextManager[object]:
        """Encloses a commit or a step of a restore, so that a crash in it is not blamed on another task's message."""
        return self.rule_lock if self.crash_marks and self.crash_marks.has_suspects else nullcontext()

    @cached_property
    def input_topics(self) -> dict[str, list[str]]:
        """The input topics that the group reads, each with the queues that it feeds."""
        if self.group != self.context.plan.intake:
            return {}
        return self.deployment.topics.input_queues(self.input_context.compiled, self.deployment.fingerprint.renames)

    @cached_property
    def output_topics(self) -> dict[str, str]:
        """The output topic of each outgoing queue that has one."""
        return self.deployment.topics.outputs(self.context.compiled)

    @cached_property
    def state_topic(self) -> str:
        return self.deployment.topics.state(self.group)

    @cached_property
    def stored_histories(self) -> dict[str, str]:
        """The history topics that the tasks keep in their stores, each with its queue."""
        queues = sorted(self.context.accessed_histories(self.group))
        return {self.deployment.topics.history(queue): queue for queue in queues}

    def rows_topic(self, task: Address) -> str | None:
        """Only the home task has one."""
        return self.deployment.topics.rows if task == self.context.plan.home else None

    def changelog(self, task: Address) -> list[Partition]:
        """The partitions from which a task's store can be rebuilt."""
        own = [(topic, task.partition) for topic in (*self.stored_histories, self.state_topic)]
        return [*own, (rows, 0)] if (rows := self.rows_topic(task)) else own
