"""Reads profiles and adds them up."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from dqlang.errors import Error
from topology.formats.json_files import read_document
from topology.formats.profile import HomeUsage, Profile, QueueUsage, Usage
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION


def read_profiles(files: Iterable[Path], application: str, former_names: Mapping[str, str] = {}) -> Profile:
    """The sum of the profiles, such as those of a deployment's workers. A queue's load follows it to its new name."""

    def renamed(queue: str) -> str:
        return former_names.get(queue, queue)

    total = Profile(FORMAT_VERSION, application)
    for file in files:
        profile = read_document(file, Stored.PROFILE, Profile, f"demaq run APP.dq --profile {file}")
        if profile.application != application:
            raise Error(f"{file} is a profile of {profile.application}, not of {application}")
        for name, usage in profile.queues.items():
            _add_queue(total.queues.setdefault(renamed(name), QueueUsage()), usage)
        for name, runs in profile.rules.items():
            _add(total.rules.setdefault(name, Usage()), runs)
        total.edges += (
            replace(each, source=renamed(each.source), target=renamed(each.target)) for each in profile.edges
        )
        if profile.home:
            total.home = total.home or HomeUsage()
            _add_home(total.home, profile.home)
    return total


def _add(total: Usage, usage: Usage) -> None:
    total.count += usage.count
    total.seconds += usage.seconds


def _add_home(total: HomeUsage, usage: HomeUsage) -> None:
    _add(total, usage)
    total.rows += usage.rows
    total.bytes += usage.bytes
    for name, runs in usage.views.items():
        _add(total.views.setdefault(name, Usage()), runs)


def _add_queue(total: QueueUsage, usage: QueueUsage) -> None:
    _add(total, usage)
    total.bytes += usage.bytes
    for slicing, counts in usage.keys.items():
        total.keys[slicing] = dict(Counter(total.keys.get(slicing, {})) + Counter(counts))
