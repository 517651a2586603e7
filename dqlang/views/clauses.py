"""Runs the delta rules of a clause, so that each match that a step makes or ends is found exactly once.

A clause has one delta rule for each atom, which starts from changed rows of that atom, its *driver*. A match is found
by the first of its atoms that has changed: the atoms before the driver are read as they were kept, and those behind it
as they are (for a match that is gained) or as they were (for one that is lost).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from dqlang.tables.schema import Row
from dqlang.views.access import AccessPath, Reader, TableAccess
from dqlang.views.interface import Changes, TableOpener
from dqlang.views.key_tables import KeyTable
from dqlang.views.states import EITHER, KEPT, OLD, TableState, reader_of, was_empty
from dqlang.views.steps import ViewStep

Matches: TypeAlias = Iterable[Any]
"""The head row and the signed weight of each match. In a recursive stratum, the highest rank of its rows follows."""
Driver: TypeAlias = Iterable[tuple[Row, int]]
"""Rows with their signed weights. For an atom of the stratum itself, rows with their ranks."""
Changed: TypeAlias = tuple[dict[Row, int], TableState]
"""The changes of an atom's table, and the state in which it is read."""

_FEW_COMBINATIONS = 8
"""A step is small if its changes of the atoms of a clause can be combined in at most so many ways."""


class CompiledAtom(NamedTuple):
    """A compiled atom says how a clause reads one table."""

    table: str
    width: int
    is_weighted: bool
    """Whether the table holds several copies of a row."""
    is_recursive: bool
    negation: AccessPath | None
    """For a negated atom, the columns that are no wildcards. Its driver has keys of that path for rows."""


@dataclass
class DeltaRule:
    """A delta rule is a generated function of the step, a driver and a tuple of readers, which yields `Matches`."""

    reads: tuple[tuple[int, AccessPath], ...]
    """The atom and the path of each reader."""
    run: Callable[[ViewStep, Driver, tuple[Reader, ...]], Matches] = field(init=False)
    """It is set once the generated module has been loaded."""


@dataclass
class KeyRule:
    """A key rule is a generated function of the step and some rows of an atom, which yields rows of a key table."""

    atom: int
    part: str
    """The name of the key table among the private tables of the view."""
    run: Callable[[ViewStep, Iterable[Row]], Iterable[Row]] = field(init=False)
    """It is set once the generated module has been loaded."""


class CompiledClause(NamedTuple):
    """A compiled clause has a delta rule for each atom and, if none is positive, a last one that makes its match."""

    view: str
    atoms: tuple[CompiledAtom, ...]
    rules: tuple[DeltaRule, ...]
    key_rules: tuple[KeyRule, ...]

    @property
    def is_recursive(self) -> bool:
        return any(atom.is_recursive for atom in self.atoms)

    def reads(self) -> list[tuple[int, AccessPath]]:
        """All its access paths, each with its atom."""
        negations = [(number, atom.negation) for number, atom in enumerate(self.atoms) if atom.negation]
        return sorted({*negations, *(read for rule in self.rules for read in rule.reads)})


class OpenClause:
    """An open clause is a compiled clause with the tables and indexes that it reads."""

    def __init__(self, clause: CompiledClause, table: TableOpener, step: ViewStep) -> None:
        self.view, self.atoms, self.is_recursive = clause.view, clause.atoms, clause.is_recursive
        self.tables = [table(atom.table, "") for atom in clause.atoms]
        self.is_active = True
        """It is not until a fill has reached it."""
        self.window: tuple[int, Row] | None = None
        """During its fill, an atom and the last of its rows that the clause sees."""
        self._step = step
        self.key_tables: list[tuple[str, KeyTable]] = []
        """Each with the name of its source."""
        for rule in clause.key_rules:
            keys = KeyTable(self.tables[rule.atom], table(self.view, rule.part), partial(rule.run, step))
            self.key_tables.append((self.atoms[rule.atom].table, keys))
        numbered = [None, *(keys for _, keys in self.key_tables)]
        accesses = {
            (number, path): TableAccess(
                self.tables[number], atom.width, atom.is_weighted, path, numbered[path.key_table]
            )
            for number, path in clause.reads()
            for atom in [clause.atoms[number]]
        }
        self._rules = [rule.run for rule in clause.rules]
        self._reads = [[(read[0], accesses[read]) for read in rule.reads] for rule in clause.rules]
        self._direct = [tuple(access.read for _, access in reads) for reads in self._reads]
        self._negations = [atom.negation and accesses[number, atom.negation] for number, atom in enumerate(self.atoms)]
        self._inputs = [(number, atom.table) for number, atom in enumerate(self.atoms) if not atom.is_recursive]

    def run(self, atom: int, driver: Driver) -> Matches:
        """Runs a delta rule on the tables as they are."""
        return self._rules[atom](self._step, driver, self._direct[atom])

    def changed(self, changes: Changes) -> Iterable[Matches]:
        """The lost and the gained matches, in any order.

        A small step takes one pass for each changed atom, which reads those before it as they were. That also finds
        some combinations of old and new rows, once with each sign.
        """
        found: list[Matches] = []
        earlier: dict[int, Changed] = {}
        combinations = 1
        for number, name in self._inputs:
            if rows := changes.get(name):
                combinations *= len(rows)
                if self.window or (earlier and combinations > _FEW_COMBINATIONS):
                    return chain(self.signed(changes, -1), self.signed(changes, 1))
                negation = self._negations[number]
                driver = negation.flipped_keys(rows) if negation else rows.items()
                if driver:
                    readers = self._readers(number, earlier) if earlier else self._direct[number]
                    found.append(self._rules[number](self._step, driver, readers))
                    earlier[number] = rows, OLD
        return found

    def signed(self, changes: Changes, sign: int) -> Iterator[Matches]:
        """The matches that the changes of the inputs end (-1) or make (1)."""
        changed = [(number, rows) for number, name in self._inputs if (rows := changes.get(name))]
        states: dict[int, Changed] = {number: (rows, OLD) for number, rows in changed} if sign < 0 else {}
        for number, rows in changed:
            if driver := [change for change in self._driver(number, rows) if change[1] * sign > 0]:
                yield self.run_in(number, driver, states)
            states[number] = self.kept(number, rows)

    def kept(self, atom: int, changes: dict[Row, int]) -> Changed:
        """The state in which an atom holds both before and after its table's changes."""
        return changes, EITHER if self._negations[atom] else KEPT

    def run_in(self, atom: int, driver: Driver, states: Mapping[int, Changed]) -> Matches:
        """Runs a delta rule with some atoms in other states."""
        for number, access in self._reads[atom]:
            if number in states and not self._negations[number] and was_empty(access, states[number][0]):
                return ()
        return self._rules[atom](self._step, driver, self._readers(atom, states))

    def _readers(self, atom: int, states: Mapping[int, Changed]) -> tuple[Reader, ...]:
        readers, cache = [], self._step.readers
        for number, access in self._reads[atom]:
            reader = access.read
            if number in states:
                changes, state = states[number]
                if self.atoms[number].is_recursive or len(changes) <= _FEW_COMBINATIONS:
                    reader = reader_of(access, changes, state)
                else:
                    reader = cache[access, state] = cache.get((access, state)) or reader_of(access, changes, state)
            if self.window and self.window[0] == number:
                reader = partial(_value_up_to if access.is_value else _rows_up_to, reader, self.window[1])
            readers.append(reader)
        return tuple(readers)

    def _driver(self, atom: int, changes: dict[Row, int]) -> Driver:
        if negation := self._negations[atom]:
            return negation.flipped_keys(changes)
        if self.window and self.window[0] == atom:
            return [change for change in changes.items() if change[0] <= self.window[1]]
        return changes.items()


def _value_up_to(reader: Reader, last: Row, row: Row) -> Any:
    return reader(row) if row <= last else None


def _rows_up_to(reader: Reader, last: Row, key: Row) -> Iterator[Row]:
    return (row for row in reader(key) if row <= last)
