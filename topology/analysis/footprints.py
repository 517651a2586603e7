"""Read and write sets over the histories, as bit sets, with the accesses that conflict with them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from topology.formats.messages import DYNAMIC
from topology.model.application import Application, Rule

_READ, _WRITE, _PROCESSING = _KINDS = range(3)
_EXISTENCE = "demaq.existence"
"""A pseudo-queue for the set of dynamic queues that exist."""
_CHANGES = "the changes of "
"""With a table's name, a pseudo-queue that each step of the table writes, since their order shows in `changes of`."""


class Footprint(NamedTuple):
    """A footprint is a set of accesses to queues, together with the set of those that conflict with them.

    Each bit is a read, a write or the processing of a message of one queue, either right away or after a timer.
    """

    accesses: int = 0
    conflicts: int = 0
    """The accesses that give another result if they change places with these."""

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.accesses | other.accesses, self.conflicts | other.conflicts)

    def __and__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.accesses & other.accesses, self.conflicts & other.conflicts)


def union(footprints: Iterable[Footprint]) -> Footprint:
    return reduce(or_, footprints, Footprint())


class Footprints:
    """Builds the footprints of one application, and knows which bit stands for which access."""

    def __init__(self, application: Application, unordered: Collection[str] = ()) -> None:
        """The readers of the `unordered` queues do not mind in which order messages arrive."""
        self._application = application
        self._unordered = unordered
        watched = [_CHANGES + table for table in dict.fromkeys(application.changes_queues.values())]
        self._names = [*application.queues, _EXISTENCE, *watched]
        self._places = {name: place for place, name in enumerate(self._names)}
        self._width = len(_KINDS) * len(self._names)
        self._seen_with: defaultdict[str, int] = defaultdict(int)
        """For a queue, the writes whose order against its own shows to some rule or `require`."""
        views = {rule.queues_read | rule.mirrors_read for rule in application.rules.values()}
        views |= {frozenset(slicing.queues) for slicing in application.slicings.values() if slicing.declaration.require}
        for view in (*views, {_EXISTENCE}, *({name} for name in watched)):
            writes = self._bits(_WRITE, view)
            for name in view:
                self._seen_with[name] |= writes

    def of_processing(self, name: str, without: Rule | None = None) -> Footprint:
        """The footprint of a message that joins the queue's history and runs its rules."""
        queue, slicings = self._application.queues[name], self._application.slicings
        bounded = (slicings[each] for each in queue.slicings if slicings[each].declaration.require)
        cut = (member for slicing in bounded for member in slicing.queues)
        return union(
            [
                Footprint(self.processings([name])),
                self.writing([name, *cut]),
                self.reading([_EXISTENCE] if queue.is_dynamic else []),
                *(self._of_rule(rule, name) for rule in queue.rules if rule is not without),
            ]
        )

    def of_queue_change(self) -> Footprint:
        """The footprint of creating or destroying a dynamic queue."""
        return self.writing([_EXISTENCE, DYNAMIC])

    def of_step(self, changes_queues: Iterable[str]) -> Footprint:
        """The footprint of a step that reaches these `changes of` queues."""
        return self.writing([_CHANGES + self._application.changes_queues[name] for name in changes_queues])

    def reading(self, queues: Collection[str]) -> Footprint:
        return Footprint(self._bits(_READ, queues), self._bits(_WRITE, queues))

    def writing(self, queues: Collection[str]) -> Footprint:
        conflicts = reduce(or_, (self._seen_with[name] for name in queues), self._bits(_READ, queues))
        return Footprint(self._bits(_WRITE, queues), conflicts)

    def processings(self, queues: Iterable[str]) -> int:
        """The bits for processing a message of one of these queues."""
        return self._bits(_PROCESSING, queues)

    def postponed(self, footprint: Footprint) -> Footprint:
        """The same footprint after a timer, where it conflicts only with the consequences of other timers."""
        return Footprint(*map(self.later, footprint))

    def right_away(self, footprint: Footprint) -> Footprint:
        return Footprint(*(bits % (1 << self._width) for bits in footprint))

    def later(self, bits: int) -> int:
        return (bits | bits >> self._width) % (1 << self._width) << self._width

    def before_postponing(self, bits: int) -> int:
        """The bits that `later` turns into some of these."""
        return bits >> self._width << self._width | bits >> self._width

    def queues(self, bits: int) -> list[str]:
        """The queues that the bits stand for, as users call them."""
        places = (place for place, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")
        names = {self._names[place % len(self._names)] for place in places}
        return sorted({"dynamic queues" if name in (DYNAMIC, _EXISTENCE) else name for name in names})

    def _of_rule(self, rule: Rule, queue: str) -> Footprint:
        reads = self.reading(rule.queues_read)
        return reads | self.writing([queue, *rule.queues_read]) if rule.deletes else reads

    def _bits(self, kind: int, queues: Iterable[str]) -> int:
        places = {self._places[name] for name in queues if kind == _PROCESSING or name not in self._unordered}
        return sum(1 << place for place in places) << kind * len(self._names)
