"""Makes a plan, with the digests of its source and of its layout."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec

from dqlang.printer import print_module
from topology.analysis.answering import answering_queues
from topology.fingerprints.keys import key_definitions
from topology.fingerprints.meanings import Meanings
from topology.fingerprints.outline import outline_of
from topology.formats.plan import Group, Placement
from topology.formats.plan import Plan as Plan
from topology.formats.records import EPOCH_DIGITS
from topology.model.application import Application

PLAN_VERSION = 1


def make_plan(
    application: Application, groups: Sequence[Group], placements: Mapping[str, Placement], intake: str, source: str
) -> Plan:
    """The plan that lays out `application`, which is the one with the digest `source` or a rewritten form of it."""
    in_order = dict(sorted(placements.items()))
    layout: list[object] = [
        sorted((group.name, group.partitions) for group in groups),
        in_order,
        intake,
        key_definitions(application),
        outline_of(application),
    ]
    layout += Meanings(application).intricate_keys()
    return Plan(
        version=PLAN_VERSION,
        application=application.name,
        source=source,
        epoch=_digest(layout),
        groups=tuple(groups),
        placements=in_order,
        intake=intake,
        reply_queues=tuple(sorted(application.reply_queues)),
        answering_queues=tuple(sorted(answering_queues(application))),
    )


def single_task_plan(application: Application) -> Plan:
    group = Group("main", partitions=1, workers=1, queues=tuple(application.queues))
    placements = dict.fromkeys(application.queues, Placement(group.name, "fixed"))
    return make_plan(application, [group], placements, group.name, source_digest(application))


def source_digest(application: Application) -> str:
    """Blind to comments and white space."""
    return _digest([print_module(module) for module in application.program.modules])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:EPOCH_DIGITS]
