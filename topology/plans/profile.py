"""A profile: what a run of the application cost, and how its messages flowed."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from dqlang.errors import Error
from topology.formats.json_files import read_document
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION

ROUTE = "demaq.route"
"""Stands among the slicings for the key that a queue's route gives."""
NO_KEY = -1
"""Stands among the hashes for the messages that have no key."""

_Count = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class Usage(msgspec.Struct):
    count: _Count = 0
    seconds: _Count = 0.0


class QueueUsage(Usage):
    """Its seconds include those of its rules."""

    bytes: _Count = 0
    keys: dict[str, dict[Annotated[int, msgspec.Meta(ge=NO_KEY, lt=1 << 31)], _Count]] = {}
    """For each slicing, how many messages had each frequent key. A key is known only by its murmur2 hash."""


class Edge(msgspec.Struct):
    source: str
    """A queue, or `OUTSIDE`."""
    target: str
    rule: str
    count: _Count = 0
    bytes: _Count = 0


class Profile(msgspec.Struct):
    version: int
    application: str
    queues: dict[str, QueueUsage] = {}
    rules: dict[str, Usage] = {}
    edges: list[Edge] = []


def read_profiles(files: Iterable[Path], application: str) -> Profile:
    """The sum of the profiles, such as those of a deployment's workers."""
    total = Profile(FORMAT_VERSION, application)
    for file in files:
        profile = read_document(file, Stored.PROFILE, Profile, f"demaq run APP.dq --profile {file}")
        if profile.application != application:
            raise Error(f"{file} is a profile of {profile.application}, not of {application}")
        for name, usage in profile.queues.items():
            _add_queue(total.queues.setdefault(name, QueueUsage()), usage)
        for name, runs in profile.rules.items():
            _add(total.rules.setdefault(name, Usage()), runs)
        total.edges += profile.edges
    return total


def _add(total: Usage, usage: Usage) -> None:
    total.count += usage.count
    total.seconds += usage.seconds


def _add_queue(total: QueueUsage, usage: QueueUsage) -> None:
    _add(total, usage)
    total.bytes += usage.bytes
    for slicing, counts in usage.keys.items():
        total.keys[slicing] = dict(Counter(total.keys.get(slicing, {})) + Counter(counts))
