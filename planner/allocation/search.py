"""Iterated local search: moves one vertex at a time to its best slot, and perturbs a few at a local optimum."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from planner.allocation.model import Allocation, LoadModel, Loads

_POWERS = (4, 16, 64)
"""The highest load alone is blind to most moves. A sum of powers of all loads sees them, and approximates it."""
_MAX_PASSES = 8
_PERTURBED = 3
_EVERY_SLOT = slice(None)


class LocalSearch:
    """Improves an allocation within one shape. `best` is the best so far, and `cost` its highest load."""

    def __init__(self, model: LoadModel, start: Allocation | None = None) -> None:
        graph = model.graph
        self._model = model
        self._random = random.Random(0)
        self._allowed = [model.allowed(vertex) for vertex in graph.vertices]
        self._heaviest_first = [
            vertex
            for vertex in np.argsort(-graph.weights, kind="stable").tolist()
            if graph.weights[vertex] or graph.incident[vertex]
        ]
        self._slots = [model.index(slot) for slot in start.slots] if start else [int(at[0]) for at in self._allowed]
        self._options: dict[int, Loads] = {}
        """For a vertex, the loads that it and its links cause in each slot, as long as its neighbours stay."""
        self._loads = model.loads(self._slots)
        self._best_slots, self.cost = list(self._slots), float(self._loads.max())
        self._descend(_POWERS)

    @property
    def best(self) -> Allocation:
        return Allocation(self._model.shape, tuple(self._model.slots[slot] for slot in self._best_slots))

    def perturb(self, rounds: int) -> None:
        generator = self._random
        for _ in range(rounds if self._heaviest_first else 0):
            self._restore_best()
            perturbed = self._neighbourhood()
            together = generator.choice(self._allowed[perturbed[0]].tolist())
            for vertex in perturbed:
                allowed = self._allowed[vertex].tolist()
                self._move(
                    vertex, together if together in allowed and generator.random() < 0.5 else generator.choice(allowed)
                )
            # The others adapt first, or the perturbed ones would just fall back.
            self._sweep((vertex for vertex in self._heaviest_first if vertex not in perturbed), _POWERS[1])
            self._descend(_POWERS[1:])

    def _neighbourhood(self) -> list[int]:
        generator = self._random
        first = generator.choice(self._heaviest_first)
        linked = [end for link in self._model.graph.incident[first] for end in (link.source, link.target)]
        pool = linked if linked and generator.random() < 0.5 else self._heaviest_first
        return [first, *generator.choices(pool, k=generator.randrange(_PERTURBED))]

    def _restore_best(self) -> None:
        for vertex, slot in enumerate(self._best_slots):
            self._move(vertex, slot)

    def _descend(self, powers: Sequence[int]) -> None:
        for power in powers:
            for _ in range(_MAX_PASSES):
                if not self._sweep(self._heaviest_first, power):
                    break
            if (cost := float(self._loads.max())) < self.cost * (1 - 1e-9):
                self._best_slots, self.cost = list(self._slots), cost

    def _sweep(self, vertices: Iterable[int], power: int) -> bool:
        """Tells whether any vertex moved."""
        has_moved = False
        for vertex in vertices:
            options, allowed, slot = self._options_of(vertex), self._allowed[vertex], self._slots[vertex]
            outcomes = options + (self._loads - options[slot])
            scores = ((outcomes / (outcomes.max() or 1)) ** power).sum(axis=1)
            best = allowed[scores[allowed].argmin()]
            if scores[best] < scores[slot] * (1 - 1e-7):
                self._move(vertex, int(best))
                has_moved = True
        return has_moved

    def _move(self, vertex: int, slot: int) -> None:
        if slot != self._slots[vertex]:
            options = self._options_of(vertex)
            self._loads = self._loads + (options[slot] - options[self._slots[vertex]])
            self._slots[vertex] = slot
            for link in self._model.graph.incident[vertex]:
                if link.source != link.target:
                    self._options.pop(link.target if link.source == vertex else link.source, None)

    def _options_of(self, vertex: int) -> Loads:
        if vertex not in self._options:
            options = self._model.own_loads(vertex, _EVERY_SLOT)
            for link in self._model.graph.incident[vertex]:
                source, target = (_EVERY_SLOT if end == vertex else self._slots[end] for end in link[:2])
                options += self._model.link_loads(link, source, target)
            self._options[vertex] = options
        return self._options[vertex]
