"""The profile file, which records what a run of the application cost and how its messages flowed."""

from typing import Annotated

import msgspec

ROUTE = "demaq.route"
"""Stands among the slicings for the key that a queue's route gives."""
NO_KEY = -1
"""Stands among the hashes for the messages that have no key."""

_Count = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class Usage(msgspec.Struct):
    """Usage counts the runs of a rule or the messages of a queue, and the CPU seconds that they took."""

    count: _Count = 0
    seconds: _Count = 0.0


class QueueUsage(Usage):
    """The usage of a queue adds sizes and keys. Its seconds include those of its rules."""

    bytes: _Count = 0
    keys: dict[str, dict[Annotated[int, msgspec.Meta(ge=NO_KEY, lt=1 << 31)], _Count]] = {}
    """For each slicing, how many messages had each frequent key. A key is known only by its murmur2 hash."""


class HomeUsage(Usage):
    """The usage of the home task counts its steps, and the seconds in its views, which no queue's seconds include."""

    rows: _Count = 0
    """The changed rows of all tables, private ones too. On Kafka, each is a record of the rows topic."""
    bytes: _Count = 0
    views: dict[str, Usage] = {}


class Edge(msgspec.Struct):
    """An edge counts the messages that one rule has sent from one queue to another."""

    source: str
    """A queue, `OUTSIDE`, or `HOME` for the changes of a table."""
    target: str
    rule: str
    count: _Count = 0
    bytes: _Count = 0


class Profile(msgspec.Struct):
    """A profile is the measured load from which the planner allocates queues to workers."""

    version: int
    application: str
    queues: dict[str, QueueUsage] = {}
    rules: dict[str, Usage] = {}
    edges: list[Edge] = []
    home: HomeUsage | None = None
