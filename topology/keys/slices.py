"""Names the keys of a queue's messages, and finds the one slice that a rule reads."""

from collections.abc import Mapping
from typing import NamedTuple

from dqlang import ast
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import HistoryRead
from topology.keys.prover import Key, KeyProver
from topology.model.application import Application, Rule

LOOKUP = ""
"""Names the key by which a queue's rules read a slice, if that is no key of the trigger in a slicing."""


class SliceRead(NamedTuple):
    """A slice read is the only history that a rule reads, apart from tables."""

    slicing: str
    key: str | None
    """The name of the trigger's key that selects the slice, or `None` if it is none of the named keys."""


class SliceKeys:
    """Gives each queue's keys by name: one for each of its slicings, and perhaps `LOOKUP`."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self._prover = KeyProver(application)
        self._keys: dict[str, dict[str, Key]] = {}

    def of(self, queue: str) -> Mapping[str, Key]:
        if queue not in self._keys:
            declared = self._application.queues[queue]
            keys = self._keys[queue] = {name: self._prover.slicing_key(name, queue) for name in declared.slicings}
            for rule in () if declared.is_built_in else declared.rules:  # These can have no route.
                if (read := self._only_read(rule, queue)) and self._name(read[1], queue) is None:
                    keys.setdefault(LOOKUP, Key(read[1]))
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
