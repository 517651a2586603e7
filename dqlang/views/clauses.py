"""Runs the delta rules of a clause, so that each match that a step makes or ends is found exactly once.

A clause has one delta rule for each atom, which starts from changed rows of that atom, its *driver*. A match is found
by the first of its atoms that has changed: the atoms before the driver are read as they were kept, and those behind it
as they are (for a match that is gained) or as they were (for one that is lost).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from dqlang.tables.schema import Row
from dqlang.views.access import VALUE, AccessPath, Reader, TableDelta, TableState, open_reader
from dqlang.views.interface import Changes, TableOpener
from dqlang.views.steps import ViewStep

Matches: TypeAlias = Iterable[Any]
"""The head row and the signed weight of each match. In a recursive stratum, the highest rank of its rows follows."""
Driver: TypeAlias = Iterable[tuple[Row, int]]
"""Rows with their signed weights. For an atom of the stratum itself, rows with their ranks."""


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
    run: Callable[[ViewStep, Driver, tuple[Reader, ...]], Matches] = lambda *_: ()


class CompiledClause(NamedTuple):
    """A compiled clause has a delta rule for each atom and, if none is positive, a last one that makes its match."""

    view: str
    atoms: tuple[CompiledAtom, ...]
    rules: tuple[DeltaRule, ...]

    @property
    def is_recursive(self) -> bool:
        return any(atom.is_recursive for atom in self.atoms)

    def reads(self) -> list[tuple[int, AccessPath]]:
        """All its access paths, each with its atom."""
        negations = [(number, atom.negation) for number, atom in enumerate(self.atoms) if atom.negation]
        return sorted({*negations, *(read for rule in self.rules for read in rule.reads)})


class StepDeltas(dict[str, TableDelta]):
    """The step deltas are made from the changes when a rule first reads a changed table."""

    def __init__(self, changes: Changes) -> None:
        super().__init__()
        self.changes = changes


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
        self._rules = clause.rules
        self._inputs = [(number, atom.table) for number, atom in enumerate(clause.atoms) if not atom.is_recursive]
        self._new = {
            (number, path): open_reader(self.tables[number], self.atoms[number].width, path)
            for number, path in clause.reads()
        }
        self._direct = [tuple(self._new[read] for read in rule.reads) for rule in clause.rules]

    def run(self, atom: int, driver: Driver) -> Matches:
        """Runs a delta rule on the tables as they are."""
        return self._rules[atom].run(self._step, driver, self._direct[atom])

    def changed(self, deltas: StepDeltas) -> Iterable[Matches]:
        """The lost and the gained matches, in any order."""
        changes, sole = deltas.changes, None
        for number, name in self._inputs:
            if changes.get(name):
                if sole is not None or self.window or self.atoms[number].negation:
                    return (*self.signed(deltas, -1), *self.signed(deltas, 1))
                sole = number, changes[name]
        return () if sole is None else (self.run(sole[0], sole[1].items()),)

    def signed(self, deltas: StepDeltas, sign: int) -> Iterator[Matches]:
        """The matches that the changes of the inputs end (-1) or make (1)."""
        behind = TableState.NEW if sign > 0 else TableState.OLD
        changed = [number for number, name in self._inputs if deltas.changes.get(name)]
        for place, number in enumerate(changed):
            if driver := [change for change in self._driver(number, deltas) if change[1] * sign > 0]:
                states = dict.fromkeys(changed[:place], TableState.KEPT) | dict.fromkeys(changed[place + 1 :], behind)
                yield self.run_in(number, driver, states, deltas)

    def run_in(self, atom: int, driver: Driver, states: Mapping[int, TableState], deltas: StepDeltas) -> Matches:
        """Runs a delta rule with some atoms in other states."""
        for number, state in states.items():
            needs_old_rows = state is not TableState.NEW and not self.atoms[number].negation
            if needs_old_rows and self._delta(number, deltas).was_empty:
                return ()
        rule = self._rules[atom]
        return rule.run(self._step, driver, tuple([self._reader(*read, states, deltas) for read in rule.reads]))

    def _reader(self, atom: int, path: AccessPath, states: Mapping[int, TableState], deltas: StepDeltas) -> Reader:
        reader = self._new[atom, path]
        if state := states.get(atom):
            if state is TableState.KEPT and self.atoms[atom].negation:  # It held before and after if neither has a row.
                state = TableState.EITHER
            reader = self._delta(atom, deltas).reader(path, state, reader)
        if self.window and self.window[0] == atom:
            return partial(_value_up_to if path == VALUE else _rows_up_to, reader, self.window[1])
        return reader

    def _delta(self, atom: int, deltas: StepDeltas) -> TableDelta:
        name = self.atoms[atom].table
        if name not in deltas:
            deltas[name] = TableDelta(self.tables[atom], deltas.changes[name], self.atoms[atom].is_weighted)
        return deltas[name]

    def _driver(self, atom: int, deltas: StepDeltas) -> Driver:
        changes, path = deltas.changes[self.atoms[atom].table], self.atoms[atom].negation
        if path:
            new = self._new[atom, path]
            old = self._delta(atom, deltas).reader(path, TableState.OLD, new)
            return [(key, any(old(key)) - any(new(key))) for key in dict.fromkeys(map(path.key_of, changes))]
        if self.window and self.window[0] == atom:
            return [change for change in changes.items() if change[0] <= self.window[1]]
        return changes.items()


def _value_up_to(reader: Reader, last: Row, row: Row) -> Any:
    return reader(row) if row <= last else None


def _rows_up_to(reader: Reader, last: Row, key: Row) -> Iterator[Row]:
    return (row for row in reader(key) if row <= last)
