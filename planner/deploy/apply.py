"""Makes a cluster match a plan. It may be killed at any point, and run again."""

import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from planner.deploy.difference import Difference, difference
from planner.deploy.journal import Journal
from planner.deploy.migrating import DRAIN_SECONDS, migrate
from planner.topics.admin import TopicSettings, configure_topics, create_topics, delete_topics
from planner.topics.compaction import reconfigure
from planner.topics.erasure import TOMBSTONE_MS
from planner.topics.records import register_reader, with_topic_records
from topology.formats.codec import Codec
from topology.formats.commands import DefineSchedules
from topology.formats.records import Record
from topology.kafka.connection import Cluster
from topology.kafka.deployment import NOTICE_SECONDS
from topology.units import wall_clock

__all__ = ["apply", "difference"]


def apply(
    changes: Difference,
    cluster: Cluster,
    drain_seconds: float = DRAIN_SECONDS,
    report: Callable[[str], object] = lambda _: None,
) -> None:
    """Records a layout only when all its topics are ready for workers. `report` is called before each step."""
    changes.require_consent(may_drain=changes.migrates)
    if not changes.lines():
        return
    journal, wanted = Journal(cluster, changes.compiled.application, changes.current), changes.wanted
    if changes.migrates:
        migrate(changes, cluster, journal, drain_seconds, report)
        report("switching to the new layout")
    else:
        create_topics(cluster, changes.missing)
    postponed = _shorter_tombstones(changes)
    reconfigure(cluster, wanted, _without(changes.misconfigured, postponed))
    if changes.current:  # A longer life counts only from now on.
        life = changes.current.tombstones.changed_to(wanted.tombstones.seconds, wall_clock())
        wanted = replace(wanted, tombstones=life)
    changes.change.release_files(changes.base)
    wanted = with_topic_records(cluster, changes.compiled, wanted, changes.current, changes.missing)
    register_reader(cluster, wanted)
    journal.record(wanted, _schedule_commands(changes))
    if postponed:
        time.sleep(1.5 * NOTICE_SECONDS)
        configure_topics(cluster, postponed)
    if wanted.obsolete:
        report("deleting the old topics")
        delete_topics(cluster, wanted.obsolete)
        journal.record(replace(wanted, obsolete=()))


def _schedule_commands(changes: Difference) -> Iterator[Record]:
    """Tells the task that runs the schedules of a change to them, unless a migration has written it into its state."""
    wanted, (group, partition) = changes.wanted, changes.wanted.plan.scheduler
    if not changes.migrates and wanted.schedules != (changes.current.schedules if changes.current else {}):
        command = DefineSchedules(wall_clock(), wanted.schedules)
        yield Record(wanted.topics.inbox(group), partition, None, Codec(wanted.plan.epoch).encode(command))


def _shorter_tombstones(changes: Difference) -> TopicSettings:
    """The settings that have to wait until all processes know that tombstones live shorter."""
    if changes.current is None or changes.wanted.tombstones.seconds >= changes.current.tombstones.seconds:
        return {}
    changed = changes.misconfigured.items()
    return {topic: {TOMBSTONE_MS: settings[TOMBSTONE_MS]} for topic, settings in changed if TOMBSTONE_MS in settings}


def _without(settings: TopicSettings, postponed: TopicSettings) -> TopicSettings:
    due = {
        topic: {name: value for name, value in changed.items() if name not in postponed.get(topic, ())}
        for topic, changed in settings.items()
    }
    return {topic: changed for topic, changed in due.items() if changed}
