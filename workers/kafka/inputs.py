"""A task's share of the input topics: turns their records into messages, and keeps its positions in its progress."""

from collections.abc import Mapping, Sequence

from topology.kafka.connection import ClusterError, Partition
from topology.kafka.deployment import Deployment
from topology.kafka.inputs import Offsets, cursor_of, resume
from topology.kafka.reading import Fetched
from topology.payloads.records import record_format
from workers.engine.context import TaskContext
from workers.engine.task import Task
from workers.kafka.plain_records import from_record, lost_input
from workers.kafka.topic_metadata import TopicMetadata


class TaskInputs:
    """Task inputs are the partitions of the input topics that one task reads.

    Partition n of every topic goes to the same task, so that it can take a backlog oldest first.
    """

    def __init__(
        self,
        task: Task,
        context: TaskContext,
        queues: Mapping[str, Sequence[str]],
        metadata: TopicMetadata,
        offsets: Offsets,
    ) -> None:
        """`queues` has the queues that each topic feeds."""
        tasks, counts = context.plan.group(task.address.group).partitions, metadata.partition_counts
        self.partitions = [(topic, n) for topic in queues for n in range(task.address.partition, counts[topic], tasks)]
        self._task = task
        self._context = context
        self._queues = queues
        self._formats = {queue: record_format(context.compiled, queue) for fed in queues.values() for queue in fed}
        self._offsets = offsets
        self._ids = {topic: metadata.topic_ids.get(topic, "") for topic in queues}
        # Records stay where they were read only if every task reads some.
        self._near = {topic: task.address if counts[topic] >= tasks else None for topic in queues}
        self._last: dict[Partition, Fetched] = {}
        """The last record of each partition that this transaction has read."""
        self.has_moved = False
        """Whether this transaction has moved a position without reading a record."""

    def resume(self, deployment: Deployment, now: int) -> None:
        """Enqueues an error for each loss, in the transaction that moves the position past it."""
        task, context = self._task, self._context
        cursors = {partition: cursor_of(task.progress, deployment, partition) for partition in self.partitions}
        for (topic, number), (cursor, loss) in resume(self._offsets, cursors, self._ids).items():
            last_read = task.progress.last_read.setdefault(topic, {})
            self.has_moved |= cursor != cursors[topic, number]
            task.progress.inputs.setdefault(topic, {})[number] = cursor.offset
            last_read[number] = (cursor.topic_id, cursor.timestamp)
            for queue in self._queues[topic] if loss else ():
                error = lost_input(queue, loss or "", context, now)
                task.enqueue(error, context.router.address(error.message, None, task.address))

    def positions(self) -> dict[Partition, int]:
        """The next offset of each partition, as of the last call of `prepare_commit`."""
        return {(topic, number): self._task.progress.inputs[topic][number] for topic, number in self.partitions}

    def forward(self, record: Fetched) -> None:
        context, topic = self._context, record.topic
        self._last[topic, record.partition] = record
        for queue in self._queues[topic]:
            format = self._formats[queue]
            if record.value is None and format.skips_tombstones:
                continue
            checked = from_record(record, queue, context, self._ids[topic], "", format)
            self._task.enqueue(checked, context.router.address(checked.message, checked.content, self._near[topic]))

    def pass_markers(self, reached: Mapping[Partition, int]) -> None:
        """Moves past offsets that hold no committed record, which would otherwise count as lost once they are gone."""
        for (topic, number), offset in self.positions().items():
            if reached[topic, number] > offset:
                self._task.progress.inputs[topic][number] = reached[topic, number]
                self.has_moved = True

    def prepare_commit(self) -> None:
        """Moves the positions. Checks the ids first: in a recreated topic, a client reads on at its old offset."""
        if (self._last or self.has_moved) and (found := self._offsets.topic_ids(self._ids)) != self._ids:
            changed = min(topic for topic, id in self._ids.items() if found.get(topic) != id)
            raise ClusterError(f"the topic {changed} has been deleted")
        progress = self._task.progress
        for (topic, number), record in self._last.items():
            progress.inputs[topic][number] = record.offset + 1
            progress.last_read[topic][number] = (self._ids[topic], record.time // 1000)
        self._last, self.has_moved = {}, False
