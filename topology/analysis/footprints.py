"""What the turns of messages do to the histories, as sets of bits, and which of those effects depend on their order."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from topology.model.application import DYNAMIC, Application, Rule

_READ, _WRITE, _TURN = _KINDS = range(3)
_EXISTENCE = "demaq.existence"
"""Stands among the queues for which dynamic queues there are."""


class Footprint(NamedTuple):
    """Each bit is a read, a write or a turn of one queue, either right away or after a timer."""

    accesses: int = 0
    rivals: int = 0
    """The accesses that give another result if they change places with these."""

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.accesses | other.accesses, self.rivals | other.rivals)

    def __and__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.accesses & other.accesses, self.rivals & other.rivals)


def union(footprints: Iterable[Footprint]) -> Footprint:
    return reduce(or_, footprints, Footprint())


class Footprints:
    def __init__(self, application: Application, unordered: Collection[str] = ()) -> None:
        """The readers of the `unordered` queues do not mind in which order messages arrive."""
        self._application = application
        self._unordered = unordered
        self._names = [*application.queues, _EXISTENCE]
        self._places = {name: place for place, name in enumerate(self._names)}
        self._width = len(_KINDS) * len(self._names)
        self._seen_with: defaultdict[str, int] = defaultdict(int)
        """For a queue, the writes whose order against its own shows to some rule or `require`."""
        views = {rule.queues_read | rule.mirrors_read for rule in application.rules.values()}
        views |= {frozenset(slicing.queues) for slicing in application.slicings.values() if slicing.declaration.require}
        for view in (*views, {_EXISTENCE}):
            writes = self._bits(_WRITE, view)
            for name in view:
                self._seen_with[name] |= writes

    def of_turn(self, name: str, without: Rule | None = None) -> Footprint:
        """Of a message that joins the queue's history and runs its rules."""
        queue, slicings = self._application.queues[name], self._application.slicings
        bounded = (slicings[each] for each in queue.slicings if slicings[each].declaration.require)
        cut = (member for slicing in bounded for member in slicing.queues)
        return union(
            [
                Footprint(self.turns([name])),
                self.writing([name, *cut]),
                self.reading([_EXISTENCE] if name == DYNAMIC else []),
                *(self._of_rule(rule, name) for rule in queue.rules if rule is not without),
            ]
        )

    def of_queue_change(self) -> Footprint:
        """Of creating or destroying a dynamic queue."""
        return self.writing([_EXISTENCE, DYNAMIC])

    def reading(self, queues: Collection[str]) -> Footprint:
        return Footprint(self._bits(_READ, queues), self._bits(_WRITE, queues))

    def writing(self, queues: Collection[str]) -> Footprint:
        rivals = reduce(or_, (self._seen_with[name] for name in queues), self._bits(_READ, queues))
        return Footprint(self._bits(_WRITE, queues), rivals)

    def turns(self, queues: Iterable[str]) -> int:
        return self._bits(_TURN, queues)

    def postponed(self, footprint: Footprint) -> Footprint:
        """The same after a timer. It then has no rivals but the consequences of other timers."""
        return Footprint(*map(self.later, footprint))

    def right_away(self, footprint: Footprint) -> Footprint:
        return Footprint(*(bits % (1 << self._width) for bits in footprint))

    def later(self, bits: int) -> int:
        return (bits | bits >> self._width) % (1 << self._width) << self._width

    def before_postponing(self, bits: int) -> int:
        """The bits that `later` turns into some of these."""
        return bits >> self._width << self._width | bits >> self._width

    def queues(self, bits: int) -> list[str]:
        """Those that the bits speak of, as users call them."""
        places = (place for place, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")
        names = {self._names[place % len(self._names)] for place in places}
        return sorted({"dynamic queues" if name in (DYNAMIC, _EXISTENCE) else name for name in names})

    def _of_rule(self, rule: Rule, queue: str) -> Footprint:
        reads = self.reading(rule.queues_read)
        return reads | self.writing([queue, *rule.queues_read]) if rule.deletes else reads

    def _bits(self, kind: int, queues: Iterable[str]) -> int:
        places = {self._places[name] for name in queues if kind == _TURN or name not in self._unordered}
        return sum(1 << place for place in places) << kind * len(self._names)
