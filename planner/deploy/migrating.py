"""The steps of a migration. None changes what the old topics hold, so until the switch it can start over."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from dqlang.errors import Error
from planner.deploy.difference import Difference
from planner.deploy.journal import Journal
from planner.migration.ages import keeping_timestamps
from planner.migration.outboxes import new_outbox_records
from planner.migration.reading import OldDeployment
from planner.migration.recovery import make_readable, readable_positions
from planner.migration.sealing import seal, unseal
from planner.topics.admin import create_topics, delete_topics
from topology.formats.codec import Codec
from topology.formats.deployment import Stage
from topology.formats.records import Record, history_key
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import NOTICE_SECONDS, Deployment
from topology.kafka.integrity import IntegrityCheck, refuse_damage
from topology.kafka.progress import NotDrained, ProgressMonitor
from topology.kafka.reading import Reader
from topology.kafka.rows import copied_rows
from topology.kafka.writing import Fenced
from topology.migration.losses import require_consent
from topology.migration.migration import Migration
from topology.migration.scratch import scratch_database
from topology.migration.snapshot import Snapshot

DRAIN_SECONDS = 60.0
_STALL_SECONDS = 3.0


def migrate(
    changes: Difference, cluster: Cluster, journal: Journal, drain_seconds: float, report: Callable[[str], object]
) -> None:
    """Leaves the old layout sealed and the new one filled. If it fails, it lets the old one run again."""
    assert changes.current
    wanted = changes.wanted
    delete_topics(cluster, {*changes.current.obsolete} & {*wanted.obsolete})
    outboxes = map(wanted.topics.outbox, changes.change.opened_outboxes())
    old = replace(changes.current, obsolete=(*wanted.layout_topics(), *outboxes))
    make_readable(cluster, old, changes.damage, changes.compiled.application.limits)
    try:
        if old.stage is not Stage.SEALED and not changes.damage:  # Damage has stopped the workers.
            report("stopping the intake and draining")
            journal.record_stage(Stage.DRAINING, old.obsolete)
            create_topics(cluster, changes.missing)  # Early: a cluster that refuses them should stop no worker.
            _drain(cluster, old, drain_seconds)
        report("sealing the old topics")
        journal.record_stage(Stage.SEALED, old.obsolete)
        create_topics(cluster, changes.missing)
        seal(cluster, old)
        with keeping_timestamps(cluster, map(wanted.topics.history, wanted.histories)):
            _copy(changes, old, cluster, journal, report)
    except Fenced:
        raise ClusterError("another `planner apply` has taken over") from None
    except Error:
        report("calling the migration off")
        _call_off(cluster, Journal(cluster, changes.compiled.application, journal.latest), old)
        raise


def _drain(cluster: Cluster, old: Deployment, seconds: float) -> None:
    """Lets the old rules finish what they have begun, for as long as their workers get on."""
    deadline = time.monotonic() + seconds
    time.sleep(min(seconds, 1.5 * NOTICE_SECONDS))
    with Reader(cluster, old.topics.reader_group) as reader:
        observer, previous = ProgressMonitor(cluster, old, reader, inputs=()), None
        while (left := deadline - time.monotonic()) > 0 and (progress := observer.progress()) != previous:
            previous = progress
            with suppress(NotDrained):
                observer.wait_until_drained(min(left, _STALL_SECONDS))
                return


def _copy(
    changes: Difference, old: Deployment, cluster: Cluster, journal: Journal, report: Callable[[str], object]
) -> None:
    change = changes.change
    with scratch_database() as scratch, OldDeployment(cluster, old) as source:
        report("reading history and state")
        snapshot = Snapshot(scratch, old.generation)
        source.rule_out_unchanged_retentions(change, changes.compiled)
        source.read_histories(snapshot, (q for q in old.histories if not change.was_copy(change.renaming.queue(q))))
        source.read_rows(snapshot, changes.damage)
        strays = source.read_inboxes(snapshot, readable_positions(cluster, old, source.read_states(snapshot)))
        if not changes.damage:
            refuse_damage(IntegrityCheck(cluster, old, changes.compiled, old.plan.addresses()).damage())
        migration = Migration(snapshot, change, changes.compiled, changes.wanted.plan, scratch, time.time_ns() // 1000)
        require_consent(migration.losses + source.stranded(change, changes.base), changes.drop, change.likely_renames)
        report(f"copying {sum(snapshot.history_sizes().values()):,} stored messages")
        journal.copy(_records(migration, changes.wanted))
        inbox = changes.wanted.topics.inbox(changes.wanted.plan.intake)
        journal.copy(Record(inbox, 0, None, stray) for stray in strays)  # A worker makes an error of each.
        journal.copy(new_outbox_records(cluster, old.topics, change))


def _records(migration: Migration, new: Deployment) -> Iterator[Record]:
    topics, codec = new.topics, Codec(new.plan.epoch)
    encode = codec.encode
    now = time.time_ns() // 1_000_000
    histories = {queue: topics.history(queue) for queue in new.histories}
    for task, message in migration.history():
        key, timestamp = history_key(message), min(message.time // 1000, now)  # Retention goes on from its age.
        yield Record(histories[message.queue], task.partition, key, encode(message), timestamp=timestamp)
    if new.plan.home:
        yield from copied_rows(topics.rows, codec, migration.rows(), new.generation)
    for task, record in migration.inboxes():
        yield Record(topics.inbox(task.group), task.partition, None, encode(record))
    for task, key, value in migration.state():
        yield Record(topics.state(task.group), task.partition, key, value)


def _call_off(cluster: Cluster, journal: Journal, old: Deployment) -> None:
    unseal(cluster, old)
    delete_topics(cluster, old.obsolete)
    journal.record_stage(Stage.RUNNING, ())
