"""Reads what the tasks of a deployment hold."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from topology.formats.codec import ANY_LAYOUT, Codec
from topology.formats.messages import DYNAMIC
from topology.formats.plan import Address, Plan
from topology.kafka.connection import Cluster, Partition
from topology.kafka.decoding import history_change, inbox_record_in, is_progress, is_state
from topology.kafka.deployment import Deployment
from topology.kafka.integrity import Damage
from topology.kafka.outboxes import undelivered_counts
from topology.kafka.progress import ProgressMonitor
from topology.kafka.reading import Fetched, Reader
from topology.kafka.rows import row_in
from topology.kafka.tombstones import replay
from topology.migration.change import Change
from topology.migration.losses import Loss, losses_of
from topology.migration.migration import Migration
from topology.migration.scratch import scratch_database
from topology.migration.snapshot import Snapshot
from topology.model.compiled import CompiledApplication


class OldDeployment:
    """Reads the topics of the deployed layout into a snapshot, and counts what a change would strand outside them."""

    def __init__(self, cluster: Cluster, deployment: Deployment) -> None:
        self._cluster = cluster
        self._deployment = deployment
        self._topics = deployment.topics
        self._codec = Codec(deployment.plan.epoch)
        self._tasks = list(deployment.plan.addresses())
        self._reader = Reader(cluster, self._topics.reader_group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def read_histories(self, snapshot: Snapshot, queues: Iterable[str]) -> None:
        placements = self._deployment.plan.placements
        held = {self._topics.history(queue): queue for queue in queues}
        owners = {
            (topic, task.partition): task
            for topic, queue in held.items()
            for task in self._tasks
            if task.group == placements[queue].group
        }
        for task, record in self._replayed(owners):
            if change := history_change(record, self._codec, held[record.topic]):
                snapshot.put_history(task, change[0], record.value)

    def read_states(self, snapshot: Snapshot) -> dict[Address, int]:
        """Gives each task's position in its inbox."""
        owners = {(self._topics.state(task.group), task.partition): task for task in self._tasks}
        latest = {}
        for task, record in self._replayed(owners):
            if record.key and is_state(record, self._codec):
                snapshot.put_state(task, record.key, record.value)
                if record.value and is_progress(record, self._codec):
                    latest[task] = record.value
        return {task: ANY_LAYOUT.progress(value).inbox for task, value in latest.items()}

    def read_rows(self, snapshot: Snapshot, damage: Iterable[Damage] = ()) -> None:
        if home := self._deployment.plan.home:
            snapshot.lacks_rows = any(found.topic == self._topics.rows for found in damage)
            for _, record in self._replayed({(self._topics.rows, 0): home}):
                if row := row_in(record, self._codec):
                    snapshot.put_row(*row)

    def read_inboxes(self, snapshot: Snapshot, positions: Mapping[Address, int]) -> list[bytes | None]:
        """Gives the stray records, which another program has written there."""
        owners = {(self._topics.inbox(task.group), task.partition): task for task in self._tasks}
        starts = {partition: positions.get(task, 0) for partition, task in owners.items()}
        queues, strays = {group.name: frozenset(group.queues) for group in self._deployment.plan.groups}, []
        for task, record in self._records(owners, starts):
            if inbox_record_in(record, self._codec, queues[task.group], is_home=task == self._deployment.plan.home):
                snapshot.put_unread(task, record.offset, record.value or b"")
            else:
                strays.append(record.value)
        return strays

    def rule_out_unchanged_retentions(self, change: Change, compiled: CompiledApplication) -> None:
        """Where the fingerprint states no `retain`, the topic of a history that Kafka expires tells it."""
        if not change.knows_old_settings:
            renamed = ((stored, change.renaming.queue(stored)) for stored in self._deployment.histories)
            queues = {self._topics.history(stored): queue for stored, queue in renamed if queue in change.shortened}
            for topic, settings in self._cluster.topic_settings(queues).items():
                longest = compiled.retentions[queues[topic]].at_most // 1000 + 1
                if settings["cleanup.policy"] == "delete" and 0 <= int(settings["retention.ms"]) <= longest:
                    change.shortened.discard(queues[topic])

    def stranded(self, change: Change, base: Path) -> list[Loss]:
        """Counts what waits outside the tasks for a queue that will not take or deliver it. Folders lie in `base`."""
        undelivered = undelivered_counts(self._cluster, self._reader, self._topics, change.closed_outboxes())
        return [*losses_of("undelivered message{}", undelivered), *self._unread(change), *change.stranded_files(base)]

    def _unread(self, change: Change) -> Iterator[Loss]:
        queues = change.former_inputs()
        if change.knows_old_settings and queues.keys() <= change.inputs().keys():
            return
        progress = ProgressMonitor(self._cluster, self._deployment, self._reader, ()).progress()
        if not change.knows_old_settings:
            queues = {topic: topic for found in progress.values() for topic in found.inputs} | queues
        for topic in sorted((queues.keys() - change.inputs().keys()) & self._cluster.partition_counts().keys()):
            starts = ProgressMonitor(self._cluster, self._deployment, self._reader, [topic]).positions(progress)
            batches = self._reader.between(starts, self._cluster.stable_ends(self._cluster.partitions([topic])))
            if unread := sum(map(len, batches)):
                yield Loss(queues[topic], "unread record{}", unread, f"in the topic {topic}")

    def _replayed(self, owners: Mapping[Partition, Address]) -> Iterator[tuple[Address, Fetched]]:
        for record in replay(self._cluster, self._reader, owners, self._deployment.tombstones):
            yield owners[record.topic, record.partition], record

    def _records(
        self, owners: Mapping[Partition, Address], starts: Mapping[Partition, int]
    ) -> Iterator[tuple[Address, Fetched]]:
        for batch in self._reader.between(starts, self._cluster.ends(owners)):
            yield from ((owners[record.topic, record.partition], record) for record in batch)


def _is_at_risk(queue: str, change: Change) -> bool:
    """Whether the queue's history must be read to tell if the change can be made."""
    if change.was_copy(queue):
        return False
    may_lose_classes = queue == DYNAMIC and (change.removes_classes or not change.knows_old_settings)
    return not change.keeps_history(queue) or change.may_cut(queue) or may_lose_classes or queue in change.merged


def foreseen_losses(
    cluster: Cluster, deployment: Deployment, change: Change, compiled: CompiledApplication, plan: Plan, base: Path
) -> list[Loss]:
    """Counts what a change would lose if it were made now. The deployment may be running."""
    with scratch_database() as scratch, OldDeployment(cluster, deployment) as source:
        source.rule_out_unchanged_retentions(change, compiled)
        histories = [queue for queue in deployment.histories if _is_at_risk(change.renaming.queue(queue), change)]
        if not (histories or not deployment.runs(plan) or change.closes_topics or change.merged):
            return source.stranded(change, base)
        snapshot = Snapshot(scratch, deployment.generation)
        if change.relations:
            source.read_rows(snapshot)
        source.read_histories(snapshot, histories)
        source.read_inboxes(snapshot, source.read_states(snapshot))
        migration = Migration(snapshot, change, compiled, plan, scratch, time.time_ns() // 1000)
        return migration.losses + source.stranded(change, base)
