"""Lays an application out in groups and partitions, and predicts the load."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.allocation import Strategy
from planner.allocation.costs import COSTS, Costs
from planner.allocation.model import Allocation, Graph, Model, Seat
from planner.allocation.strategies import allocate
from planner.allocation.weighing import Weighing
from topology.analysis.fragments import Fragment, Fragmentation
from topology.formats.plan import Group, Placement
from topology.formats.profile import Edge, Profile
from topology.model.application import Application

_MAX_NAME_LENGTH = 20
_TAKEN_NAMES = ("apply", "gateway")
"""The Helm chart names its other parts so."""


class Hops(NamedTuple):
    """The share of an edge's messages that go through Kafka to another task."""

    edge: Edge
    share: float


@dataclass(frozen=True)
class Layout:
    fragmentation: Fragmentation
    groups: tuple[Group, ...]
    placements: Mapping[str, Placement]
    intake: str
    loads: Mapping[str, Sequence[float]]
    """For each group, the CPU seconds that each of its workers would spend on the profile's messages."""
    work: Mapping[str, float]
    """For each fragment, by name, its CPU seconds without hops."""
    single: float
    """The CPU seconds of one worker that runs it all."""
    hops: Sequence[Hops]

    @property
    def fragments(self) -> tuple[Fragment, ...]:
        return self.fragmentation.fragments

    @property
    def busiest(self) -> float:
        return max(max(loads) for loads in self.loads.values())


def lay_out(
    application: Application,
    profile: Profile,
    hosts: int,
    strategy: Strategy = Strategy.REFINED,
    *,
    partitions_per_host: int = 1,
    quick: bool = False,
    costs: Costs = COSTS,
) -> Layout:
    fragmentation = Fragmentation(application)
    weighing = Weighing(fragmentation, profile, costs)
    graph, fragments = weighing.graph, fragmentation.fragments
    replicas, seats = _tidied(graph, allocate(graph, hosts, strategy, quick=quick))
    has_spread = {seat.group for seat in seats[:-1] if seat.partition is None}
    partitions = [count * (partitions_per_host if group in has_spread else 1) for group, count in enumerate(replicas)]
    groups = _groups(fragmentation, seats, partitions, replicas)
    model = Model(graph, partitions)
    places = [model.index(seat) for seat in seats]
    return Layout(
        fragmentation,
        groups,
        {
            name: _placement(fragment, name, groups[seat.group], seat)
            for fragment, seat in zip(fragments, seats, strict=False)
            for name in fragment.queues
        },
        intake=groups[seats[-1].group].name,
        loads=_by_worker(model.loads(places).tolist(), groups),
        work={fragment.name: weight for fragment, weight in zip(fragments, graph.weights.tolist(), strict=False)},
        single=float(graph.weights.sum()),
        hops=[
            Hops(edge, model.hop_share(link, places[link.source], places[link.target]))
            for edge, link in zip(weighing.edges, graph.links, strict=True)
        ],
    )


def _tidied(graph: Graph, allocation: Allocation) -> Allocation:
    """The same loads with no idle worker, no group that need not be one, and the groups in source order."""
    intake = allocation.seats[-1].group
    seats = [
        Seat(intake, None if vertex.is_local else 0) if not (weight or links or vertex.is_tied) else seat
        for vertex, seat, weight, links in zip(
            graph.vertices, allocation.seats, graph.weights, graph.incident, strict=True
        )
    ]
    whole = {
        seat.group
        for vertex, seat in zip(graph.vertices, seats, strict=True)
        if seat.partition is None or vertex.is_tied
    }
    units = [Seat(seat.group, None) if seat.group in whole else seat for seat in seats]
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    shape = tuple(allocation.shape[unit.group] if unit.group in whole else 1 for unit in numbers)
    tidy = (
        Seat(numbers[unit], seat.partition if shape[numbers[unit]] > 1 else None if vertex.is_local else 0)
        for vertex, seat, unit in zip(graph.vertices, seats, units, strict=True)
    )
    return Allocation(shape, tuple(tidy))


def _groups(
    fragmentation: Fragmentation, seats: Sequence[Seat], partitions: Sequence[int], replicas: Sequence[int]
) -> tuple[Group, ...]:
    queues = fragmentation.application.queues
    pairs = zip(fragmentation.fragments, seats, strict=False)
    group_of = {name: seat.group for fragment, seat in pairs for name in fragment.queues}
    groups: list[Group] = []
    for number, size in enumerate(partitions):
        held = tuple(name for name in queues if group_of[name] == number)
        namesake = next((name for name in held if queues[name].rules), held[0] if held else "intake")
        name = "main" if len(partitions) == 1 else _group_name(namesake, [group.name for group in groups])
        groups.append(Group(name, size, replicas[number], held))
    return tuple(groups)


def _group_name(queue: str, taken: Sequence[str]) -> str:
    """A DNS label, since Kubernetes names a StatefulSet after it."""
    words = re.findall("[a-z][a-z0-9]*|[0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", " ", queue).lower())
    name = "-".join(words).lstrip("0123456789-")[:_MAX_NAME_LENGTH].rstrip("-")
    if name and name not in (*taken, *_TAKEN_NAMES):
        return name
    return f"{name[: _MAX_NAME_LENGTH - 7].rstrip('-') or 'group'}-{hashlib.sha256(queue.encode()).hexdigest()[:6]}"


def _placement(fragment: Fragment, queue: str, group: Group, seat: Seat) -> Placement:
    if seat.partition is not None or group.partitions == 1:
        return Placement(group.name, "fixed", partition=seat.partition or 0)
    if (key := fragment.keys.get(queue)) is None:
        return Placement(group.name, "even")
    return Placement(group.name, "slicing", key.slicing) if key.slicing else Placement(group.name, "route")


def _by_worker(task_loads: list[float], groups: Sequence[Group]) -> dict[str, list[float]]:
    """Kafka deals out a group's partitions in turn."""
    loads = {}
    for group in groups:
        own, task_loads = task_loads[: group.partitions], task_loads[group.partitions :]
        loads[group.name] = [sum(own[replica :: group.workers]) for replica in range(group.workers)]
    return loads
