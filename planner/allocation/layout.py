"""Lays an application out in groups and partitions, and predicts the load."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.allocation import Strategy
from planner.allocation.costs import COSTS, Costs
from planner.allocation.graph_builder import GraphBuilder
from planner.allocation.model import Allocation, Graph, LoadModel, Slot
from planner.allocation.strategies import allocate
from topology.analysis.fragments import Fragment, Fragmentation
from topology.formats.plan import Address, Group, Placement
from topology.formats.profile import Edge, Profile
from topology.model.application import Application
from topology.model.home import HOME

_MAX_NAME_LENGTH = 20
_TAKEN_NAMES = ("apply", "gateway")
"""The Helm chart uses these names for its other parts."""


class Hops(NamedTuple):
    """Hops are the share of an edge's messages that go through Kafka to another task."""

    edge: Edge
    share: float


@dataclass(frozen=True)
class Layout:
    """A layout is the groups and placements of an application, with the loads that are predicted for them."""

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
    home: Address | None

    @property
    def fragments(self) -> tuple[Fragment, ...]:
        return self.fragmentation.fragments

    def placement_of(self, fragment: Fragment) -> Placement:
        if fragment.is_home and self.home:
            return Placement(self.home.group, "fixed", partition=self.home.partition)
        return self.placements[fragment.name]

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
    builder = GraphBuilder(fragmentation, profile, costs)
    graph, fragments = builder.graph, fragmentation.fragments
    workers, slots = _normalized(graph, allocate(graph, hosts, strategy, quick=quick))
    has_spread = {slot.group for slot in slots[:-1] if slot.partition is None}
    partitions = [count * (partitions_per_host if group in has_spread else 1) for group, count in enumerate(workers)]
    groups = _groups(fragmentation, slots, partitions, workers)
    model = LoadModel(graph, partitions)
    places = [model.index(slot) for slot in slots]
    home = next((slot for fragment, slot in zip(fragments, slots, strict=False) if fragment.is_home), None)
    return Layout(
        fragmentation,
        groups,
        {
            name: _placement(fragment, name, groups[slot.group], slot)
            for fragment, slot in zip(fragments, slots, strict=False)
            for name in fragment.queues
        },
        intake=groups[slots[-1].group].name,
        loads=_by_worker(model.loads(places).tolist(), groups),
        work={fragment.name: weight for fragment, weight in zip(fragments, graph.weights.tolist(), strict=False)},
        single=float(graph.weights.sum()),
        hops=[
            Hops(edge, model.hop_share(link, places[link.source], places[link.target]))
            for edge, link in zip(builder.edges, graph.links, strict=True)
        ],
        home=home and Address(groups[home.group].name, home.partition or 0),
    )


def _normalized(graph: Graph, allocation: Allocation) -> Allocation:
    """Drops idle workers, splits groups that share nothing, and sorts the groups by source order. Loads stay."""
    intake = allocation.slots[-1].group
    slots = [
        Slot(intake, None if vertex.is_local else 0) if not (weight or links or vertex.is_tied) else slot
        for vertex, slot, weight, links in zip(
            graph.vertices, allocation.slots, graph.weights, graph.incident, strict=True
        )
    ]
    whole = {
        slot.group
        for vertex, slot in zip(graph.vertices, slots, strict=True)
        if slot.partition is None or vertex.is_tied
    }
    units = [Slot(slot.group, None) if slot.group in whole else slot for slot in slots]
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    shape = tuple(allocation.shape[unit.group] if unit.group in whole else 1 for unit in numbers)
    slots_in_order = (
        Slot(numbers[unit], slot.partition if shape[numbers[unit]] > 1 else None if vertex.is_local else 0)
        for vertex, slot, unit in zip(graph.vertices, slots, units, strict=True)
    )
    return Allocation(shape, tuple(slots_in_order))


def _groups(
    fragmentation: Fragmentation, slots: Sequence[Slot], partitions: Sequence[int], workers: Sequence[int]
) -> tuple[Group, ...]:
    queues = fragmentation.application.queues
    pairs = zip(fragmentation.fragments, slots, strict=False)
    group_of = {name: slot.group for fragment, slot in pairs for name in fragment.members}
    groups: list[Group] = []
    for number, size in enumerate(partitions):
        held = tuple(name for name in queues if group_of[name] == number)
        role = "home" if group_of.get(HOME) == number else "intake"
        namesake = next((name for name in held if queues[name].rules), held[0] if held else role)
        name = "main" if len(partitions) == 1 else _group_name(namesake, [group.name for group in groups])
        groups.append(Group(name, size, workers[number], held))
    return tuple(groups)


def _group_name(queue: str, taken: Sequence[str]) -> str:
    """A DNS label, since Kubernetes names a StatefulSet after it."""
    words = re.findall("[a-z][a-z0-9]*|[0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", " ", queue).lower())
    name = "-".join(words).lstrip("0123456789-")[:_MAX_NAME_LENGTH].rstrip("-")
    if name and name not in (*taken, *_TAKEN_NAMES):
        return name
    return f"{name[: _MAX_NAME_LENGTH - 7].rstrip('-') or 'group'}-{hashlib.sha256(queue.encode()).hexdigest()[:6]}"


def _placement(fragment: Fragment, queue: str, group: Group, slot: Slot) -> Placement:
    if slot.partition is not None or group.partitions == 1:
        return Placement(group.name, "fixed", partition=slot.partition or 0)
    if (key := fragment.keys.get(queue)) is None:
        return Placement(group.name, "even")
    return Placement(group.name, "slicing", key.slicing) if key.slicing else Placement(group.name, "route")


def _by_worker(task_loads: list[float], groups: Sequence[Group]) -> dict[str, list[float]]:
    """Sums the tasks' loads by worker. Kafka assigns a group's partitions round-robin."""
    loads = {}
    for group in groups:
        own, task_loads = task_loads[: group.partitions], task_loads[group.partitions :]
        loads[group.name] = [sum(own[worker :: group.workers]) for worker in range(group.workers)]
    return loads
