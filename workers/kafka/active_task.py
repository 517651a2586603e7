"""One task from its restore to its first error. It has no thread and no Kafka client of its own."""

from time import perf_counter
from typing import NamedTuple

from dqlang.errors import InvalidMessage
from topology.formats.commands import InboxRecord
from topology.formats.messages import derived_id
from topology.formats.state import Progress
from topology.kafka.connection import Partition
from topology.kafka.decoding import inbox_record_in
from topology.kafka.inputs import Offsets
from topology.kafka.reading import Fetched
from topology.messages.validator import MALFORMED, from_outside
from topology.model.application import ERRORS
from topology.model.table_digests import definitions_digest
from topology.units import SECOND
from workers.engine.task import Task
from workers.kafka.changelogged_task import ChangeloggedTask
from workers.kafka.inputs import TaskInputs
from workers.kafka.lookahead import Lookahead
from workers.kafka.partition_group import PartitionGroup, RecordSource
from workers.kafka.topic_metadata import TopicMetadata
from workers.kafka.worker_context import WorkerContext

_BACKLOG_WAIT = 0.005
"""The end of a backlog may be a transaction's marker, whose arrival does not end a poll."""


class _Backlog(NamedTuple):
    time: int
    ends: dict[Partition, int]
    """Where the input topics ended at that time."""


class ActiveTask:
    """An active task takes input, processes it and commits. After any error, drop it with its uncommitted work."""

    def __init__(
        self,
        worker: WorkerContext,
        restored: ChangeloggedTask,
        metadata: TopicMetadata,
        offsets: Offsets,
        source: RecordSource,
    ) -> None:
        """Assigns the task's input partitions to `source`, at the positions in its progress."""
        self._worker = worker
        self._changelogged = restored
        self._address = restored.task.address
        self._is_home = self._address == worker.context.plan.home
        if self._is_home:  # Its first transaction adopts them.
            self.progress.definitions = definitions_digest(worker.context.application)
        self._inbox = worker.deployment.topics.inbox(worker.group)
        self._queues = frozenset(worker.context.plan.group(worker.group).queues)
        input_topics = {} if metadata.is_draining else worker.input_topics
        self._inputs = TaskInputs(restored.task, worker.input_context, input_topics, metadata, offsets)
        self._inputs.resume(worker.deployment, worker.clock())
        self._partitions = PartitionGroup(offsets, source, (self._inbox, self._address.partition), self.positions())
        self._lookahead = Lookahead(restored.task, self._partitions, self._decoded)
        self._offsets = offsets
        self._backlog: _Backlog | None = None
        """What a due timer or tick is waiting for. The `Agenda` itself waits for the inbox."""

    @property
    def progress(self) -> Progress:
        return self._changelogged.task.progress

    def exhausted_at(self) -> dict[Partition, int] | None:
        """The offsets that its consumer has reached, provided that it has taken all records below them."""
        return self._partitions.exhausted_at()

    def positions(self) -> dict[Partition, int]:
        """The next offset of each input, between transactions."""
        return {(self._inbox, self._address.partition): self.progress.inbox} | self._inputs.positions()

    def work(self, timeout: float) -> bool:
        """Waits up to `timeout` seconds for work, does one transaction's worth, and tells whether there was any."""
        task = self._changelogged.task
        self._note_backlog(task)
        self._partitions.wait(self._time_to_spare(task, timeout))
        with self._worker.rule_lock:
            has_read = self._consume(task)
            # Fresh reads wait for the home's version to pass the markers too.
            if self._is_home and (has_read or task.holds_up_reads):
                self._pass_markers()
            task.punctuate(self._watermark(task))
        return has_read or task.has_effects or self._pass_markers() or self._changelogged.lacks_ends

    def commit(self) -> None:
        self._inputs.prepare_commit()
        with self._worker.apart_from_rules():
            effects = self._changelogged.commit()
        for observe in self._worker.observers:
            observe(self._address, effects)

    def _waits_for_inputs(self, task: Task) -> bool:
        return bool(self._inputs.partitions) and task.agenda.waits_for_input

    def _note_backlog(self, task: Task) -> None:
        if not self._backlog and self._waits_for_inputs(task):
            due, now = task.agenda.next_due, self._worker.clock()
            if due is not None and due <= now:
                self._backlog = _Backlog(now, self._offsets.stable_ends(self._inputs.partitions))

    def _watermark(self, task: Task) -> int | None:
        """A time before which the task has taken all records of its input topics, if its timers or ticks need one."""
        if (backlog := self._backlog) and self._partitions.has_taken(backlog.ends):
            self._backlog = None
            return backlog.time
        return 0 if self._waits_for_inputs(task) else None

    def _time_to_spare(self, task: Task, timeout: float) -> float:
        if task.is_busy:
            return 0
        if self._backlog and not self._partitions.has_taken(self._backlog.ends):
            return min(timeout, _BACKLOG_WAIT)
        due = task.next_due
        return timeout if due is None else max(0, min(timeout, (due - self._worker.clock()) / SECOND))

    def _consume(self, task: Task) -> bool:
        """Processes input until there is none or the transaction is full, and tells whether there was any."""
        deadline, max_bytes = perf_counter() + self._worker.transaction_seconds, self._worker.transaction_bytes
        has_read = False
        while (has_room := task.work(deadline, max_bytes)) and (record := self._partitions.take()):
            has_read = True
            if record.topic == self._inbox:
                self._receive(record, task)
            else:
                self._inputs.forward(record)
        if has_room:
            return has_read
        position = task.progress.inbox
        self._lookahead.refresh(has_read)
        task.serve_callers(self._lookahead, self._worker.transaction_seconds, max_bytes)
        return has_read or task.progress.inbox > position

    def _pass_markers(self) -> bool:
        """Moves an idle task's positions to the ends of its inputs, which can then be trimmed to nothing."""
        if reached := self._partitions.exhausted_at():
            self._inputs.pass_markers(reached)
            if (at := reached[self._inbox, self._address.partition]) > self.progress.inbox:
                self.progress.inbox = at
                return True
        return self._inputs.has_moved

    def _receive(self, record: Fetched, task: Task) -> None:
        task.progress.inbox = record.offset + 1
        if found := self._decoded(record):
            task.receive(found)
        else:
            self._report_stray(record, task)

    def _decoded(self, record: Fetched) -> InboxRecord | None:
        return inbox_record_in(record, self._worker.context.codec, self._queues, is_home=self._is_home)

    def _report_stray(self, record: Fetched, task: Task) -> None:
        """Turns a record that another program has written to the inbox into an error message."""
        context = self._worker.context
        origin = f"topic {record.topic}, partition {record.partition}, offset {record.offset}"
        stray = from_outside(
            ERRORS, record.value or b"", self._worker.clock(), id=derived_id(f"{origin} {record.time}")
        )
        error = context.failures.report(stray, InvalidMessage(MALFORMED, f"only Demaq may write here ({origin})"))
        task.enqueue(error, context.router.address(error.message, None, self._address))
