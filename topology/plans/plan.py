"""The plan: which task holds which messages."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from dqlang.printer import print_module
from topology.analysis.answering import answering_queues
from topology.fingerprints.keys import key_definitions
from topology.fingerprints.meanings import Meanings
from topology.fingerprints.outline import outline_of
from topology.formats.records import EPOCH_DIGITS
from topology.model.application import Application

PLAN_VERSION = 1

_FileStem = Annotated[str, msgspec.Meta(pattern=r"\A[^/\x00]+\Z")]
_Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 16)]
_Digest = Annotated[str, msgspec.Meta(pattern=rf"\A[0-9a-f]{{{EPOCH_DIGITS}}}\Z")]


class Address(NamedTuple):
    """One task."""

    group: str
    partition: int

    def __str__(self) -> str:
        return f"{self.group}.{self.partition}"


class Group(msgspec.Struct, frozen=True):
    name: _FileStem
    partitions: _Size
    replicas: _Size
    queues: tuple[str, ...]


class Placement(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a queue's messages are spread over the partitions of its group.

    `fixed` puts all on `partition`. `slicing` and `route` hash the key in that slicing, or the one that the queue's
    `create route` gives, and put a message without a key on `partition`. `even` is free to choose.
    """

    group: str
    spread: Literal["fixed", "slicing", "route", "even"]
    slicing: str = ""
    partition: int = 0


class Plan(msgspec.Struct, frozen=True):
    version: int
    application: _FileStem
    source: str
    """A digest of the application that was planned."""
    epoch: _Digest
    """A digest of all that decides where a message is stored and under which keys."""
    groups: tuple[Group, ...]
    placements: dict[str, Placement]
    intake: str
    """The group whose tasks read the foreign topics."""
    reply_queues: tuple[str, ...]
    answering_queues: tuple[str, ...] | None = None
    """The queues whose messages can lead to a reply. Without the list, any can."""

    def __post_init__(self) -> None:
        partitions = {group.name: group.partitions for group in self.groups}
        if self.intake not in partitions:
            raise ValueError(f"the intake is {self.intake}, which is no group")
        for queue, placement in self.placements.items():
            if not 0 <= placement.partition < partitions.get(placement.group, 0):
                raise ValueError(f"{queue} is placed on {placement.group}.{placement.partition}, which is no task")

    def group(self, name: str) -> Group:
        return next(group for group in self.groups if group.name == name)

    def addresses(self) -> Iterator[Address]:
        return (Address(group.name, partition) for group in self.groups for partition in range(group.partitions))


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
    group = Group("main", partitions=1, replicas=1, queues=tuple(application.queues))
    placements = dict.fromkeys(application.queues, Placement(group.name, "fixed"))
    return make_plan(application, [group], placements, group.name, source_digest(application))


def source_digest(application: Application) -> str:
    """Blind to comments and white space."""
    return _digest([print_module(module) for module in application.program.modules])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:EPOCH_DIGITS]
