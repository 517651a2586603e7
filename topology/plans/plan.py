"""Makes a plan, with the digests of its source and of its layout."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dqlang.semantics.canonical import program_digest
from topology.analysis.answering import answering_queues
from topology.fingerprints.digests import layout_epoch
from topology.formats.plan import Address, Group, Placement, Plan
from topology.formats.records import EPOCH_DIGITS
from topology.formats.versions import FORMAT_VERSION
from topology.model.application import Application


def make_plan(
    application: Application,
    groups: Sequence[Group],
    placements: Mapping[str, Placement],
    intake: str,
    source: str,
    home: Address | None = None,
) -> Plan:
    """The plan that lays out `application`, which is the one with the digest `source` or a rewritten form of it.

    Relations and views are in the task `home`, or by default in the first one.
    """
    plan = Plan(
        version=FORMAT_VERSION,
        application=application.name,
        source=source,
        epoch="",
        groups=tuple(groups),
        placements=dict(sorted(placements.items())),
        intake=intake,
        reply_queues=tuple(sorted(application.reply_queues)),
        answering_queues=tuple(sorted(answering_queues(application))),
        home=(home or Address(groups[0].name, 0)) if application.tables else None,
    )
    return replace(plan, epoch=layout_epoch(application, plan))


def single_task_plan(application: Application) -> Plan:
    """The plan of an application that runs without one. It is never written, so it needs no digest of the source."""
    group = Group("main", partitions=1, workers=1, queues=tuple(application.queues))
    placements = dict.fromkeys(application.queues, Placement(group.name, "fixed"))
    return make_plan(application, [group], placements, group.name, source="")


def source_digest(application: Application) -> str:
    return program_digest(application.program)[:EPOCH_DIGITS]
