"""Makes a cluster match a plan. It may be killed at any point, and run again."""

from collections.abc import Callable

from msgspec.structs import replace

from planner.deploy.difference import Difference, difference
from planner.deploy.journal import Journal
from planner.deploy.migrating import DRAIN_SECONDS, migrate
from planner.topics.admin import configure_topics, create_topics, delete_topics
from planner.topics.records import register_reader, with_topic_records
from topology.kafka.connection import Cluster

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
    configure_topics(cluster, changes.misconfigured)
    changes.change.release_files(changes.base)
    wanted = with_topic_records(cluster, changes.compiled, wanted, changes.current, changes.missing)
    register_reader(cluster, wanted)
    journal.record(wanted)
    if wanted.obsolete:
        report("deleting the old topics")
        delete_topics(cluster, wanted.obsolete)
        journal.record(replace(wanted, obsolete=()))
