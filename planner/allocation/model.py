"""The load that an allocation puts on each task. The objective is to keep the highest of them low."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topology.formats.profile import NO_KEY

Loads = NDArray[np.float64]
"""CPU seconds. The last axis runs over the tasks of all groups."""


@dataclass(frozen=True)
class Vertex:
    """A vertex is a fragment, or the intake: the work of reading the input topics."""

    work: float
    is_local: bool = False
    skew: Mapping[int, float] = field(default_factory=dict)
    """The share of the work that falls on each frequent key, by its hash."""
    is_intake: bool = False
    """The intake runs in every task of its group, so it cannot be pinned to one."""
    is_tied: bool = False
    """Whether it takes part in a broadcast. Broadcasts stay within a group, so all such vertices share one."""
    mirroring: float = 0.0
    """The cost of its mirrors to each task of its group."""


class Traffic(NamedTuple):
    """Traffic is the messages between two vertices or within one, with their cost if each takes a hop."""

    source: int
    target: int
    send: float
    receive: float
    work: float = 0.0
    """The target's work for them, if that is done wherever they arrive and not where their keys belong."""
    stays: bool = False
    """Whether they stay in their task if both ends are spread over one group."""
    stays_if_pinned: bool = False
    """Whether they do so even if the source is pinned."""


@dataclass(frozen=True)
class Graph:
    """A graph holds the weighted vertices, and the traffic that links them."""

    vertices: Sequence[Vertex]
    links: Sequence[Traffic]

    @cached_property
    def weights(self) -> Loads:
        """All the work of each vertex."""
        weights = np.array([vertex.work for vertex in self.vertices], dtype=float)
        for link in self.links:
            weights[link.target] += link.work
        return weights

    @cached_property
    def incident(self) -> list[list[Traffic]]:
        """The links at each vertex. Loads are linear in a link's costs, so parallel links of one kind count as one."""
        merged: dict[Traffic, Traffic] = {}
        for link in self.links:
            kind = link._replace(send=0.0, receive=0.0, work=0.0)
            so_far = merged.get(kind, kind)
            merged[kind] = kind._replace(
                send=so_far.send + link.send, receive=so_far.receive + link.receive, work=so_far.work + link.work
            )
        incident: list[list[Traffic]] = [[] for _ in self.vertices]
        for link in merged.values():
            for end in {link.source, link.target}:
                incident[end].append(link)
        return incident


class Slot(NamedTuple):
    """A slot is a place for a vertex: one partition of a group, or all of them."""

    group: int
    partition: int | None
    """`None` spreads a vertex over all partitions of the group."""


class Allocation(NamedTuple):
    """An allocation gives the sizes of the groups, and a slot to each vertex."""

    shape: tuple[int, ...]
    """The number of tasks in each group."""
    slots: tuple[Slot, ...]


class LoadModel:
    """A load model computes loads for one shape. It takes a slot by its index; a slice gives a row for each slot."""

    def __init__(self, graph: Graph, shape: Sequence[int]) -> None:
        self.graph = graph
        self.shape = tuple(shape)
        self.slots = [Slot(group, None) for group in range(len(shape))]
        self.slots += [Slot(group, part) for group, size in enumerate(shape) if size > 1 for part in range(size)]
        self._starts = np.cumsum([0, *shape])
        self._groups = np.array([[slot.group] for slot in self.slots])
        self._is_spread = np.array([[slot.partition is None] for slot in self.slots])
        self._members = self._groups == np.repeat(np.arange(len(shape)), shape)
        even = self._shares({})
        self._shares_of = [self._shares(vertex.skew) if vertex.skew else even for vertex in graph.vertices]

    def index(self, slot: Slot) -> int:
        return slot.group if self.shape[slot.group] == 1 else self.slots.index(slot)

    def allowed(self, vertex: Vertex) -> NDArray[np.intp]:
        """The slots that the vertex may take. The tied vertices share the first group."""
        is_one_task = ~self._is_spread | (np.array(self.shape)[self._groups] == 1)
        allowed = self._is_spread if vertex.is_intake else is_one_task | vertex.is_local
        return np.flatnonzero(allowed & (self._groups == 0) if vertex.is_tied else allowed)

    def own_loads(self, vertex: int, slot: int | slice) -> Loads:
        found = self.graph.vertices[vertex]
        loads: Loads = found.work * self._shares_of[vertex][slot] + found.mirroring * self._members[slot]
        return loads

    def link_loads(self, link: Traffic, source_slot: int | slice, target_slot: int | slice) -> Loads:
        sent, arriving = self._shares_of[link.source][source_slot], self._shares_of[link.target][target_slot]
        by_chance = sent * arriving
        loads: Loads = link.send * (sent - by_chance) + link.receive * (arriving - by_chance) + link.work * arriving
        return np.where(self._stays(link, source_slot, target_slot), link.work * sent, loads) if link.stays else loads

    def hop_share(self, link: Traffic, source_slot: int, target_slot: int) -> float:
        """The share of the link's messages that leave their task."""
        if link.stays and self._stays(link, source_slot, target_slot):
            return 0.0
        return max(
            0.0, 1 - float(self._shares_of[link.source][source_slot] @ self._shares_of[link.target][target_slot])
        )

    def loads(self, slots: Sequence[int]) -> Loads:
        loads = np.zeros(sum(self.shape))
        for vertex, slot in enumerate(slots):
            loads += self.own_loads(vertex, slot)
        for link in self.graph.links:
            loads += self.link_loads(link, slots[link.source], slots[link.target])
        return loads

    def _stays(self, link: Traffic, source_slot: int | slice, target_slot: int | slice) -> NDArray[np.bool_]:
        stays = (self._groups[source_slot] == self._groups[target_slot]) & self._is_spread[target_slot]
        return np.asarray(stays if link.stays_if_pinned else stays & self._is_spread[source_slot])

    def _shares(self, skew: Mapping[int, float]) -> Loads:
        """For each slot, the share of a vertex's messages that each task gets."""
        shares = np.zeros((len(self.slots), sum(self.shape)))
        hashes = np.array([0 if found == NO_KEY else found for found in skew], dtype=int)
        for row, (group, partition) in zip(shares, self.slots, strict=True):
            start, size = self._starts[group], self.shape[group]
            if partition is None:
                frequent = np.bincount(hashes % size, list(skew.values()), size)
                row[start : start + size] = frequent + (1 - frequent.sum()) / size
            else:
                row[start + partition] = 1
        return shares


def task_loads(graph: Graph, allocation: Allocation) -> Loads:
    model = LoadModel(graph, allocation.shape)
    return model.loads([model.index(slot) for slot in allocation.slots])
