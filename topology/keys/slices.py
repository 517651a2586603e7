"""Names the keys of a queue's messages, and finds the one slice that a rule reads."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dqlang import ast
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import HistoryRead
from topology.keys.projection import possible_keys
from topology.keys.prover import Key, KeyProver
from topology.keys.terms import plain_steps
from topology.model.application import Application, Rule

COMPUTED = ("#1", "#2", "#3", "#4")
"""The names of a queue's keys that are in no slicing: those by which its rules read, and those that they pass on."""


class SliceRead(NamedTuple):
    """A slice read is the only history that a rule reads, apart from tables."""

    slicing: str
    key: str | None
    """The name of the trigger's key that selects the slice, or `None` if it is none of the named keys."""


class SliceKeys:
    """Gives each queue's keys by name: one for each of its slicings, and the `COMPUTED` ones."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self._prover = KeyProver(application)
        self._keys: dict[str, dict[str, Key]] = {}

    def of(self, queue: str) -> Mapping[str, Key]:
        if queue not in self._keys:
            declared = self._application.queues[queue]
            keys = self._keys[queue] = {name: self._prover.slicing_key(name, queue) for name in declared.slicings}
            rules = () if declared.is_built_in else declared.rules  # These can have no route.
            terms = [read[1] for rule in rules if (read := self._only_read(rule, queue))]
            terms += [term for rule in rules for term in self._passed_on(rule, queue)]
            unnamed = (term for term in terms if self._name(term, queue) is None)
            for name, term in zip(COMPUTED, unnamed, strict=False):
                keys[name] = Key(term)
        return self._keys[queue]

    def reads_history(self, rule: Rule) -> bool:
        """Whether the rule reads a slice or a queue. A table is neither."""
        return bool(self._reads(rule))

    def slice_read(self, rule: Rule, queue: str) -> SliceRead | None:
        """`None` unless the rule reads exactly one slice for a trigger in the queue."""
        read = self._only_read(rule, queue)
        return read and SliceRead(read[0], self._name(read[1], queue))

    def kept(self, rule: Rule, queue: str, target: str) -> dict[str, str]:
        """The keys of the rule's messages for `target` that are keys of the trigger, each with the trigger's."""
        writes = [write for write in self._prover.trace(rule).writes if write.queue == target]
        return {
            new_name: name
            for new_name, new_key in self.of(target).items()
            for name, key in self.of(queue).items()
            if writes and all(self._prover.keeps_key(write, queue, key, new_key) for write in writes)
        }

    def _passed_on(self, rule: Rule, queue: str) -> Iterator[ast.Expr]:
        """The paths in the trigger whose values become keys of the rule's messages."""
        for write in self._prover.trace(rule).writes:
            for key in self.of(write.queue).values():
                terms = (self._prover.settled(term, queue) for term in possible_keys(key.term, write))
                yield from (term for term in terms if plain_steps(term) and self._prover.is_portable(term))

    def _reads(self, rule: Rule) -> list[HistoryRead]:
        return [read for read in self._prover.trace(rule).reads if not read.is_of_table]

    def _only_read(self, rule: Rule, queue: str) -> tuple[str, ast.Expr] | None:
        reads = [(read.slicing, self._prover.settled(read.key, queue)) for read in self._reads(rule)]
        if not reads or any(read != reads[0] for read in reads):
            return None
        slicing, term = reads[0]
        return (slicing, term) if slicing and slicing != DYNAMIC and self._prover.is_portable(term) else None

    def _name(self, term: ast.Expr, queue: str) -> str | None:
        return next((name for name, key in self.of(queue).items() if self._prover.is_key(term, queue, key)), None)
