"""Finds the topics of a deployment that are missing, have been created again, or have lost records."""

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from dqlang.errors import Error
from topology.formats.codec import Codec
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.kafka.connection import Cluster, Partition
from topology.kafka.decoding import history_change, last_progress
from topology.kafka.deployment import Deployment
from topology.kafka.outboxes import position_key, read_position
from topology.kafka.reading import Reader
from topology.kafka.rows import last_commit
from topology.model.compiled import CompiledApplication

_SECOND_LOOK_SECONDS = 1.0
_OPEN_TRANSACTION_SECONDS = 0.1


class TopicsDamaged(Error):
    """Kafka has lost what a deployment had stored there, and going on would give wrong results."""


class Damage(NamedTuple):
    """Damage is the loss of a topic, or of some of its records."""

    topic: str
    problem: str
    queue: str | None
    """The queue whose history or outbox the topic is."""

    def __str__(self) -> str:
        return f"the topic {self.topic} {self.problem}"


def refuse_damage(damage: Iterable[Damage], drop: Collection[str] = ()) -> None:
    """Raises `TopicsDamaged` unless each topic, or its queue, is among those to `drop`."""
    if refused := [found for found in damage if found.topic not in drop and found.queue not in drop]:
        flags = " ".join(sorted({f"--drop {found.queue or found.topic}" for found in refused}))
        raise TopicsDamaged(
            f"{'; '.join(map(str, refused))}. The workers' data folders may hold the last copy, and are left as they "
            f"are. Restore the brokers' data, or accept the loss with `planner apply {flags}`, after which the workers "
            "replace their copies with what Kafka still has"
        )


def expires_in_kafka(queue: str, compiled: CompiledApplication) -> bool:
    """Whether the retention of its history topic drops the queue's old messages, since no task holds them."""
    return queue in compiled.retentions and not compiled.application.queues[queue].is_accessed


class IntegrityCheck:
    """An integrity check looks at the topics of some tasks. It writes nothing, and the tasks may run meanwhile."""

    def __init__(
        self,
        cluster: Cluster,
        deployment: Deployment,
        compiled: CompiledApplication,
        tasks: Iterable[Address],
        stopping: threading.Event | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        """`compiled` is the application that runs, or is about to. Once `stopping` is set, it may miss damage.

        `only` limits the check to these topics.
        """
        self._stopping = stopping or threading.Event()
        self._cluster = cluster
        self._deployment = deployment
        self._compiled = compiled
        self._tasks = list(tasks)
        self._topics = deployment.topics
        self._codec = Codec(deployment.plan.epoch)
        durable = deployment.durable_topics({task.group for task in self._tasks})
        self._queues = {topic: queue for topic, queue in durable.items() if only is None or topic in only}

    def damage(self, *, reads_records: bool = True) -> list[Damage]:
        """Lists the damaged topics. Without `reads_records` it misses a lost end and lost unprocessed messages."""
        if self._problems(reads_records):
            time.sleep(_SECOND_LOOK_SECONDS)  # A broker may be behind with a new topic or a transaction's marker.
            return [
                Damage(topic, problem, self._queues[topic]) for topic, problem in self._problems(reads_records).items()
            ]
        return []

    def _problems(self, reads_records: bool) -> dict[str, str]:
        problems = dict(self._replaced())
        problems.update(self._lost_starts(self._queues.keys() - problems.keys()))
        if reads_records:
            with Reader(self._cluster, self._topics.reader_group) as reader:
                for task in self._tasks:
                    problems.update(self._lost_by_task(reader, task, self._queues.keys() - problems.keys()))
                problems.update(self._lost_deliveries(reader, self._queues.keys() - problems.keys()))
        return dict(sorted(problems.items()))

    def _replaced(self) -> Iterator[tuple[str, str]]:
        ids, known = self._cluster.topic_ids(self._queues), self._deployment.known_topics
        for topic in self._queues:
            if topic not in ids:
                yield topic, "is missing"
            elif topic in known and known[topic].id != ids[topic]:
                yield topic, "has been deleted and created again"

    def _lost_starts(self, intact: Collection[str]) -> Iterator[tuple[str, str]]:
        """Compaction leaves the first offset of a partition where it is."""
        expected = {}
        for task in self._tasks:
            own = [(topic, task.partition) for topic in (self._topics.state(task.group), *self._histories(task))]
            for partition in (*own, *self._rows(task)):
                if partition[0] in intact and (start := self._first_offset(partition)) is not None:
                    expected[partition] = start
        for (topic, number), start in self._cluster.starts(expected).items():
            if start > expected[topic, number]:
                yield topic, f"has lost the records below offset {start} of partition {number}"

    def _first_offset(self, partition: Partition) -> int | None:
        """Gives `None` where Kafka may have expired records by `retain`."""
        topic, number = partition
        name, compiled = self._queues[topic], self._compiled
        if name and expires_in_kafka(name, compiled):
            return None
        if known := self._deployment.known_topics.get(topic):
            return known.starts[number] if known.starts else None
        queue = compiled.application.queues.get(name or "")
        return 0 if name is None or (queue and queue.is_accessed and name not in compiled.retentions) else None

    def _lost_by_task(self, reader: Reader, task: Address, intact: Collection[str]) -> Iterator[tuple[str, str]]:
        """Starts are asked before the progress and ends after it, so a task's work meanwhile only widens the range."""
        cluster, number = self._cluster, task.partition
        state, inbox = (self._topics.state(task.group), number), (self._topics.inbox(task.group), number)
        if state[0] not in intact:
            return
        starts = cluster.starts([inbox] if inbox[0] in intact else [])
        progress = last_progress(reader, self._codec, state, cluster.stable_ends([state])[state])
        histories = [(topic, number) for topic in self._histories(task) if topic in intact]
        rows = [partition for partition in self._rows(task) if partition[0] in intact]
        if self._is_behind(reader, state, progress, histories) or self._is_behind_rows(reader, state, progress, rows):
            yield state[0], f"has lost the newest records of partition {number}"
            return
        progress = progress or Progress()
        if starts.get(inbox, 0) > progress.inbox:
            yield inbox[0], f"has lost the unprocessed records below offset {starts[inbox]} of partition {number}"
        outboxes = [(topic, 0) for topic in self._outboxes() if topic in intact]
        written = {where: progress.ends.get(where[0], 0) for where in (*histories, *outboxes, *rows)}
        written.update(dict.fromkeys(starts, progress.inbox))
        for (topic, partition), end in cluster.ends(written).items():
            if end < written[topic, partition]:
                yield topic, f"has lost the records from offset {end} of partition {partition} on"

    def _is_behind(
        self, reader: Reader, state: Partition, progress: Progress | None, histories: list[Partition]
    ) -> bool:
        """Whether a history holds a message that is newer than all that the task's state knows of."""
        starts = {where: progress.ends.get(where[0]) if progress else 0 for where in histories}
        seqno = self._newer_seqno(reader, {where: at for where, at in starts.items() if at is not None}, progress)
        if seqno is None:
            return False
        latest = self._newest_progress(reader, state)
        return latest is not None and latest.seqno < seqno

    def _is_behind_rows(
        self, reader: Reader, state: Partition, progress: Progress | None, rows: list[Partition]
    ) -> bool:
        """Whether the rows topic holds a transaction that is newer than all that the task's state knows of."""
        for partition, end in self._cluster.stable_ends(rows).items():
            commit = last_commit(reader, self._codec, partition[0], end)
            if commit and commit.end > (progress or Progress()).ends.get(partition[0], 0):
                latest = self._newest_progress(reader, state)
                return latest is not None and latest.ends.get(partition[0], 0) < commit.end
        return False

    def _newest_progress(self, reader: Reader, state: Partition) -> Progress | None:
        """A progress that no transaction seen before the call is ahead of. Gives `None` if asked to stop."""
        # Such a transaction has written its progress too, which therefore lies below the high watermark.
        end = self._cluster.ends([state])[state]
        while self._cluster.stable_ends([state])[state] < end:  # Another program's transaction may stay open for long.
            if self._stopping.wait(_OPEN_TRANSACTION_SECONDS):
                return None
        return last_progress(reader, self._codec, state, end) or Progress()

    def _newer_seqno(self, reader: Reader, starts: Mapping[Partition, int], progress: Progress | None) -> int | None:
        latest = progress.seqno if progress else 0
        for batch in reader.between(starts, self._cluster.stable_ends(starts)):
            for record in batch:
                seqno, message = history_change(record, self._codec, self._queues[record.topic] or "") or (0, None)
                if message and seqno > latest:
                    return seqno
        return None

    def _lost_deliveries(self, reader: Reader, intact: Collection[str]) -> Iterator[tuple[str, str]]:
        if self._topics.deliveries not in intact:
            return
        for topic, queue in self._outboxes().items():
            if topic in intact and (start := self._cluster.starts([(topic, 0)])[topic, 0]):
                position = read_position(self._cluster, reader, position_key(self._cluster, self._topics, queue))
                if start > position.first_unsettled:
                    yield topic, f"has lost the undelivered records below offset {start}"

    def _histories(self, task: Address) -> list[str]:
        placements = self._deployment.plan.placements
        return [self._topics.history(q) for q in self._deployment.histories if placements[q].group == task.group]

    def _rows(self, task: Address) -> list[Partition]:
        return [(self._topics.rows, 0)] if task == self._deployment.plan.home else []

    def _outboxes(self) -> dict[str, str]:
        return {topic: queue for topic, queue in self._queues.items() if queue and topic == self._topics.outbox(queue)}
