"""The files of a plan's folder: `plan.json`, which says which task holds which messages, and the source positions."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec

from topology.formats.records import EPOCH_DIGITS

PLAN_FILE = "plan.json"
APP_FOLDER = "app"
POSITIONS_FILE = f"{APP_FOLDER}/positions.json"

_FileStem = Annotated[str, msgspec.Meta(pattern=r"\A[^/\x00]+\Z")]
_Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 16)]
_Epoch = Annotated[str, msgspec.Meta(pattern=rf"\A[0-9a-f]{{{EPOCH_DIGITS}}}\Z")]


class Address(NamedTuple):
    """An address names one task: a partition of a group."""

    group: str
    partition: int

    def __str__(self) -> str:
        return f"{self.group}.{self.partition}"


class Group(msgspec.Struct, frozen=True):
    """A group is a set of queues that are partitioned alike, and that the same workers run."""

    name: _FileStem
    partitions: _Size
    workers: _Size = msgspec.field(name="replicas")
    """The number of worker processes. The file calls them replicas, as Kubernetes does."""
    queues: tuple[str, ...]


class Placement(msgspec.Struct, frozen=True, omit_defaults=True):
    """A placement spreads the messages of a queue over the partitions of its group.

    `fixed` puts all on `partition`. `slicing` and `route` hash the key in that slicing, or the one that the queue's
    `create route` gives, and put a message without a key on `partition`. `even` is free to choose.
    """

    group: str
    spread: Literal["fixed", "slicing", "route", "even"]
    slicing: str = ""
    partition: int = 0


class Plan(msgspec.Struct, frozen=True, omit_defaults=True):
    """A plan assigns the messages of every queue to tasks."""

    version: int
    """The format that the plan was written in, which decides how `source` and `epoch` were computed."""
    application: _FileStem
    source: str
    """A digest of the application that was planned."""
    epoch: _Epoch
    """A digest of the layout: all that decides where a message is stored, and under which keys."""
    groups: tuple[Group, ...]
    placements: dict[str, Placement]
    intake: str
    """The group whose tasks read the input topics."""
    reply_queues: tuple[str, ...]
    answering_queues: tuple[str, ...] | None = None
    """The queues whose messages can lead to a reply. Without the list, any can."""
    home: Address | None = None
    """The task that holds the relations and views, if the application has any."""
    files: dict[str, str] = {}
    """A digest of each schema, rule set, stylesheet and catalog that was planned, by its path from the `.dq` file."""

    def __post_init__(self) -> None:
        partitions = {group.name: group.partitions for group in self.groups}
        if self.intake not in partitions:
            raise ValueError(f"the intake is {self.intake}, which is no group")
        for queue, placement in self.placements.items():
            if not 0 <= placement.partition < partitions.get(placement.group, 0):
                raise ValueError(f"{queue} is placed on {placement.group}.{placement.partition}, which is no task")
        if self.home and not 0 <= self.home.partition < partitions.get(self.home.group, 0):
            raise ValueError(f"the home is {self.home}, which is no task")

    @property
    def scheduler(self) -> Address:
        """The task that runs the schedules. The intake's workers can check and route a message for any queue."""
        return Address(self.intake, 0)

    def group(self, name: str) -> Group:
        return next(group for group in self.groups if group.name == name)

    def addresses(self) -> Iterator[Address]:
        return (Address(group.name, partition) for group in self.groups for partition in range(group.partitions))


class Origins(msgspec.Struct):
    """Origins map the nodes of one printed module to their positions in the user's files."""

    digest: str
    """A digest of the printed text, which tells whether the module has been edited since."""
    files: list[str]
    nodes: str
    """For each node in the order of `ast.walk`: its number of children and, if it has one, `:FILE:LINE:COLUMN`."""


class Positions(msgspec.Struct):
    """The positions file holds the origins of all modules of a plan."""

    version: int
    modules: dict[str, Origins]
    """By path within the plan's folder."""
