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
    """A fragment, or the intake."""

    work: float
    is_local: bool = False
    skew: Mapping[int, float] = field(default_factory=dict)
    """The share of the work that falls on each frequent key, by its hash."""
    is_intake: bool = False
    """Every task of its group reads the foreign topics, so it cannot be pinned to one."""
    is_tied: bool = False
    """It takes part in a broadcast, which does not leave its group. All such vertices share one."""
    mirroring: float = 0.0
    """What it costs each task of its group."""


class Traffic(NamedTuple):
    """Messages between two vertices or within one, and what they cost if each takes a hop."""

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


class Seat(NamedTuple):
    group: int
    partition: int | None
    """`None` spreads a vertex over all partitions of the group."""


class Allocation(NamedTuple):
    shape: tuple[int, ...]
    """The number of tasks in each group."""
    seats: tuple[Seat, ...]
    """For each vertex."""


class Model:
    """The loads for one shape. A seat is given by its index in `seats`; a slice gives a row for each seat."""

    def __init__(self, graph: Graph, shape: Sequence[int]) -> None:
        self.graph = graph
        self.shape = tuple(shape)
        self.seats = [Seat(group, None) for group in range(len(shape))]
        self.seats += [Seat(group, part) for group, size in enumerate(shape) if size > 1 for part in range(size)]
        self._starts = np.cumsum([0, *shape])
        self._groups = np.array([[seat.group] for seat in self.seats])
        self._is_spread = np.array([[seat.partition is None] for seat in self.seats])
        self._members = self._groups == np.repeat(np.arange(len(shape)), shape)
        even = self._shares({})
        self._shares_of = [self._shares(vertex.skew) if vertex.skew else even for vertex in graph.vertices]

    def index(self, seat: Seat) -> int:
        return seat.group if self.shape[seat.group] == 1 else self.seats.index(seat)

    def allowed(self, vertex: Vertex) -> NDArray[np.intp]:
        """The seats that it may take. The tied vertices share the first group."""
        is_one_task = ~self._is_spread | (np.array(self.shape)[self._groups] == 1)
        allowed = self._is_spread if vertex.is_intake else is_one_task | vertex.is_local
        return np.flatnonzero(allowed & (self._groups == 0) if vertex.is_tied else allowed)

    def own_loads(self, vertex: int, seat: int | slice) -> Loads:
        found = self.graph.vertices[vertex]
        loads: Loads = found.work * self._shares_of[vertex][seat] + found.mirroring * self._members[seat]
        return loads

    def link_loads(self, link: Traffic, source_seat: int | slice, target_seat: int | slice) -> Loads:
        sent, arriving = self._shares_of[link.source][source_seat], self._shares_of[link.target][target_seat]
        by_chance = sent * arriving
        loads: Loads = link.send * (sent - by_chance) + link.receive * (arriving - by_chance) + link.work * arriving
        return np.where(self._stays(link, source_seat, target_seat), link.work * sent, loads) if link.stays else loads

    def hop_share(self, link: Traffic, source_seat: int, target_seat: int) -> float:
        """The share of the link's messages that leave their task."""
        if link.stays and self._stays(link, source_seat, target_seat):
            return 0.0
        return max(
            0.0, 1 - float(self._shares_of[link.source][source_seat] @ self._shares_of[link.target][target_seat])
        )

    def loads(self, seats: Sequence[int]) -> Loads:
        loads = np.zeros(sum(self.shape))
        for vertex, seat in enumerate(seats):
            loads += self.own_loads(vertex, seat)
        for link in self.graph.links:
            loads += self.link_loads(link, seats[link.source], seats[link.target])
        return loads

    def _stays(self, link: Traffic, source_seat: int | slice, target_seat: int | slice) -> NDArray[np.bool_]:
        stays = (self._groups[source_seat] == self._groups[target_seat]) & self._is_spread[target_seat]
        return np.asarray(stays if link.stays_if_pinned else stays & self._is_spread[source_seat])

    def _shares(self, skew: Mapping[int, float]) -> Loads:
        """For each seat, the share of a vertex's messages that each task gets."""
        shares = np.zeros((len(self.seats), sum(self.shape)))
        hashes = np.array([0 if found == NO_KEY else found for found in skew], dtype=int)
        for row, (group, partition) in zip(shares, self.seats, strict=True):
            start, size = self._starts[group], self.shape[group]
            if partition is None:
                frequent = np.bincount(hashes % size, list(skew.values()), size)
                row[start : start + size] = frequent + (1 - frequent.sum()) / size
            else:
                row[start + partition] = 1
        return shares


def task_loads(graph: Graph, allocation: Allocation) -> Loads:
    model = Model(graph, allocation.shape)
    return model.loads([model.index(seat) for seat in allocation.seats])
