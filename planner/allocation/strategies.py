"""The paper's three strategies, and the default, which refines them and tries other ways to form groups."""

from collections.abc import Iterator
from itertools import islice

from planner.allocation import Strategy
from planner.allocation.heuristics import Heuristic, bond_energy, first_fit, spectral
from planner.allocation.model import Allocation, Graph, LoadModel, Slot, task_loads
from planner.allocation.replication import allocate_copies
from planner.allocation.search import LocalSearch

_HEURISTICS: dict[Strategy, Heuristic] = {
    Strategy.FIRST_FIT: first_fit,
    Strategy.BOND_ENERGY: bond_energy,
    Strategy.SPECTRAL: spectral,
}
_SHAPE_EFFORT = 800
"""Shapes to try, times the vertices: small graphs get the closer look."""
_STAGES = ((12, 150), (6, 350), (3, 900))
"""For each stage: how many of the best searches go on, and their perturbations times the vertices."""
_QUICK_SHAPES = 3
_SIMPLICITY_ALLOWANCE = 0.01
"""The share of the highest load that a simpler allocation may add."""


def allocate(graph: Graph, hosts: int, strategy: Strategy, *, quick: bool = False) -> Allocation:
    """`quick` gives the default a fraction of its time, for callers that compare many graphs."""
    if hosts == 1 or not graph.weights.any():
        return Allocation((1,), (Slot(0, None),) * len(graph.vertices))
    if strategy in _HEURISTICS:
        return allocate_copies(graph, hosts, _HEURISTICS[strategy])
    if quick:
        searches = (LocalSearch(LoadModel(graph, shape)) for shape in islice(_shapes(hosts), _QUICK_SHAPES))
        return min(searches, key=lambda search: search.cost).best
    return _refined(graph, hosts)


def _refined(graph: Graph, hosts: int) -> Allocation:
    size = len(graph.vertices)
    starts = [allocate_copies(graph, hosts, heuristic) for heuristic in _HEURISTICS.values()]
    start = min(starts, key=lambda allocation: task_loads(graph, allocation).max())
    searches = [LocalSearch(LoadModel(graph, shape)) for shape in islice(_shapes(hosts), max(1, _SHAPE_EFFORT // size))]
    searches.append(LocalSearch(LoadModel(graph, start.shape), start))
    for contenders, effort in _STAGES:
        for search in sorted(searches, key=lambda search: search.cost)[:contenders]:
            search.perturb(min(size * size, effort // size))
    good_enough = min(searches[-1].cost, min(search.cost for search in searches) * (1 + _SIMPLICITY_ALLOWANCE))
    return min((search.best for search in searches if search.cost <= good_enough * (1 + 1e-9)), key=_complexity)


def _shapes(hosts: int) -> Iterator[tuple[int, ...]]:
    """All ways to form groups, those with the largest first group first."""

    def below(rest: int, largest: int) -> Iterator[tuple[int, ...]]:
        if rest == 0:
            yield ()
        for first in range(min(rest, largest), 0, -1):
            yield from ((first, *others) for others in below(rest - first, first))

    return below(hosts, hosts)


def _complexity(allocation: Allocation) -> tuple[int, int]:
    """Counts the fragments pinned beside spread ones, which load a group's workers unevenly, and the groups."""
    spread = {slot.group for slot in allocation.slots if slot.partition is None and allocation.shape[slot.group] > 1}
    return sum(slot.partition is not None and slot.group in spread for slot in allocation.slots), len(allocation.shape)
