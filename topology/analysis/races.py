"""Finds the queues that must share a task, because two chains of rules from one trigger would race to a history.

One task processes its messages in one total order. Across tasks, a trigger's own messages still come before
all that they or their siblings lead to. Two messages further down keep their order only if one task sends both.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from dqlang.errors import Position, alternatives
from topology.analysis.chains import BATCH, CLOCK, TURN, Chains, ChainStep, StepKind, companions
from topology.analysis.footprints import Footprint
from topology.model.application import describe_queue


class Race(NamedTuple):
    """A race is a pair of chains from one cause whose accesses to a history conflict."""

    source: str
    """The trigger's queue, or another source of chains, such as `CLOCK`."""
    first: ChainStep
    second: ChainStep
    histories: tuple[str, ...]

    @property
    def position(self) -> Position | None:
        return self.first.position or self.second.position

    def __str__(self) -> str:
        return (
            f"{cause(self.source)} can reach {alternatives(self.histories)} both through {self.first} "
            f"and through {self.second}"
        )


def cause(source: str) -> str:
    others = {CLOCK: "the clock", BATCH: "one batch of rows"}
    return others.get(source) or f"one message in {describe_queue(source.removeprefix(TURN))}"


@dataclass
class Tie:
    """A tie is a set of queues that lie on racing chains, and so must share a task."""

    queues: set[str]
    races: list[Race] = field(default_factory=list)
    steps: list[ChainStep] = field(default_factory=list)
    """The steps of the chains that start in these queues."""


def ties(chains: Chains) -> list[Tie]:
    return _Search(chains).ties()


class _Search:
    def __init__(self, chains: Chains) -> None:
        from networkx.utils import UnionFind  # Slow to load, and most commands never plan.

        self._chains = chains
        self._together: UnionFind[str] = UnionFind()
        self._followed: defaultdict[str, int] = defaultdict(int)
        """For each queue, the accesses to which its chains have been followed."""
        self._steps: dict[int, ChainStep] = {}

    def ties(self) -> list[Tie]:
        races = [race for source in self._chains.steps for race in self._races(source)]
        found = {self._together[min(queues)]: Tie(queues) for queues in self._together.to_sets()}
        for race in races:
            found[self._together[race.first.tied_queue]].races.append(race)
        for step in self._steps.values():
            found[self._together[step.source_queue]].steps.append(step)
        return [tie for tie in found.values() if tie.races]

    def _races(self, source: str) -> Iterator[Race]:
        """Tries each step against the earlier ones. A set of steps has a bit for each place."""
        steps = self._chains.steps[source]
        exposed = [self._exposed(step) for step in steps]
        unfollowed = [
            own.accesses & conflicts for own, conflicts in zip(exposed, _conflicts_of_others(exposed), strict=True)
        ]
        at_risk = [place for place, bits in enumerate(unfollowed) if bits]
        beside, earlier, finished = companions(steps) if at_risk else [], 0, 0
        tied = {place: 1 << place for place in at_risk}
        for place in at_risk:
            untried, earlier = beside[place] & earlier, earlier | 1 << place
            while untried:
                other = (untried & -untried).bit_length() - 1
                untried ^= 1 << other
                one, two = self._contested(steps[other], steps[place])
                if one and (one & unfollowed[other] or two & unfollowed[place] or not tied[place] & 1 << other):
                    self._together.union(steps[other].tied_queue, steps[place].tied_queue)
                    tied[place] = tied[other] = tied[place] | tied[other]
                    for each, bits in ((other, one), (place, two)):
                        self._follow(steps[each], bits)
                        unfollowed[each] &= ~bits
                        finished |= 0 if unfollowed[each] else 1 << each
                    yield Race(source, steps[other], steps[place], tuple(self._chains.footprints.queues(one)))
                if not unfollowed[place]:  # This keeps a wide fan of chains from costing their square.
                    untried &= ~(tied[place] & finished)

    def _contested(self, first: ChainStep, second: ChainStep) -> tuple[int, int]:
        """For each of the two chains, its accesses that race with some of the other's."""
        one, two = self._exposed(first), self._exposed(second)
        if one.accesses & two.conflicts:
            if self._chains.stays_ahead(first, second) or self._chains.stays_ahead(second, first):
                return 0, 0
            one, two = one & self._chains.beside(first, second), two & self._chains.beside(second, first)
        return one.accesses & two.conflicts, two.accesses & one.conflicts

    def _exposed(self, step: ChainStep) -> Footprint:
        """The part of a chain's footprint that another chain could overtake, or be overtaken by."""
        return self._chains.behind(step) if step.kind is StepKind.TIMER else self._chains.below[step.target]

    def _follow(self, start: ChainStep, bits: int) -> None:
        """Ties the queues between the step and these accesses. The last need not be there, unless a timer feeds it."""
        chains = self._chains
        pending = [(start, bits)] if start.kind is StepKind.TIMER else self._onward(start.target, bits)
        while pending:
            step, bits = pending.pop()
            self._steps[id(step)], bits = step, chains.beyond(step, bits)
            if step.kind is StepKind.TIMER or chains.below[step.target].accesses & bits:
                self._together.union(step.source_queue, step.queue)
            pending += self._onward(step.target, bits)

    def _onward(self, queue: str, bits: int) -> list[tuple[ChainStep, int]]:
        """The queue's steps towards those of the accesses to which it has not been followed yet."""
        new = self._chains.below[queue].accesses & bits & ~self._followed[queue]
        self._followed[queue] |= new
        return [(step, new) for step in self._chains.steps[queue] if new and self._chains.behind(step).accesses & new]


def _conflicts_of_others(footprints: Sequence[Footprint]) -> list[int]:
    conflicts = [footprint.conflicts for footprint in footprints]
    before, after = accumulate(conflicts, or_, initial=0), list(accumulate(reversed(conflicts), or_, initial=0))
    return list(map(or_, before, reversed(after[:-1])))
