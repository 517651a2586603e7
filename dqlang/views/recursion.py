"""Maintains recursive views by delete-and-rederive, with ranks and counts that keep both halves small.

Each row has a *rank*, and a match has the highest rank of its rows in the stratum, or 0. A match *supports* its head if
its rank is the lower one, so support never goes round in a circle. A row counts its matches, and those that support it.

1. A lost match lowers the counts of its head. A row is deleted only when its last support goes, and its own matches
   are lost in turn.
2. A deleted row that still has matches is derived from rows that have stayed. It is put back with a rank above all
   of theirs, together with the new rows, and their matches are gained in turn.

Rules only ever run forwards, so a head with arithmetic needs neither an inverse nor an index.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from dqlang.tables.schema import Row
from dqlang.tables.storage import HostTable
from dqlang.views.clauses import CompiledClause, Matches, OpenClause
from dqlang.views.interface import Changes, Cursor, TableOpener
from dqlang.views.maintainer import ViewMaintainer
from dqlang.views.steps import ViewStep


class _Counts(Struct, gc=False):
    """The state of a row during a step. The first four fields are its stored value."""

    rank: int = 0
    """It is 0 while the table does not hold the row."""
    support: int = 0
    matches: int = 0
    ceiling: int = 0
    """No match of the row has a higher rank."""
    original: Any = None
    """The value before the step."""
    stored: Any = None


class _View:
    """One view of the stratum, with the rows that the step has touched."""

    def __init__(self, name: str, table: HostTable, step: ViewStep) -> None:
        self.name = name
        self.table = table
        self.readers: list[tuple[OpenClause, int, list[tuple[int, str]]]] = []
        """Each atom that names the view, with the other atoms whose tables may have changed before a round."""
        self.touched: dict[Row, _Counts] = {}
        self.due: dict[Row, _Counts] = {}
        """The rows that the next round deletes or inserts."""
        self._step = step

    def lose(self, matches: Matches) -> None:
        touched = self.touched
        for row, weight, rank in matches:
            counts = touched.get(row) or self._load(row)
            counts.matches += weight
            if rank < counts.rank:
                counts.support += weight
                if not counts.support:
                    self.due[row] = counts

    def gain(self, matches: Matches) -> None:
        touched, due = self.touched, self.due
        for row, weight, rank in matches:
            counts = touched.get(row) or self._load(row)
            counts.matches += weight
            if rank < counts.rank:
                counts.support += weight
            else:
                if rank > counts.ceiling:
                    counts.ceiling = rank
                if not counts.rank:
                    due[row] = counts

    def take_unsupported(self) -> dict[Row, int]:
        """Gives the rows that are due, with their ranks."""
        due, self.due = self.due, {}
        return {row: counts.rank for row, counts in due.items()}

    def delete(self, rows: dict[Row, int]) -> None:
        for row in rows:
            counts = self.touched[row]
            counts.rank, counts.stored = 0, None
            self.table.delete(row)

    def rederive(self) -> None:
        for row, counts in self.touched.items():
            if not counts.matches:
                counts.ceiling = 0
            elif not counts.rank:
                self.due[row] = counts

    def insert_due(self) -> dict[Row, int]:
        """Gives the inserted rows, with their ranks."""
        due, self.due, ranks = self.due, {}, {}
        for row, counts in due.items():
            rank = ranks[row] = counts.rank = counts.ceiling + 1
            matches = counts.support = counts.matches
            counts.stored = rank, matches, matches, rank - 1
            self.table.insert(row, counts.stored)
        return ranks

    def finish(self, changes: Changes) -> None:
        touched, self.touched, changed = self.touched, {}, {}
        for row, counts in touched.items():
            if counts.rank:
                if (value := (counts.rank, counts.support, counts.matches, counts.ceiling)) != counts.stored:
                    self.table.update(row, value)
                if counts.original is None:
                    changed[row] = 1
            elif counts.original is not None:
                changed[row] = -1
        if changed:
            changes[self.name] = changed

    def undo(self) -> None:
        touched, self.touched, self.due = self.touched, {}, {}
        for row, counts in touched.items():
            if counts.stored is counts.original:
                continue
            if counts.original is None:
                self.table.delete(row)
            elif counts.stored is None:
                self.table.insert(row, counts.original)
            else:
                self.table.update(row, counts.original)

    def _load(self, row: Row) -> _Counts:
        self._step.charge(row)
        if (value := self.table.get(row)) is None:
            counts = _Counts()
        else:
            rank, support, matches, ceiling = value = tuple(value)
            counts = _Counts(rank, support, matches, ceiling, value, value)
        self.touched[row] = counts
        return counts


class RecursiveMaintainer(ViewMaintainer):
    """A recursive maintainer deletes and then inserts in rounds, each of which starts from the last one's rows."""

    def __init__(self, clauses: Sequence[CompiledClause], table: TableOpener, step: ViewStep, cursor: Cursor) -> None:
        super().__init__(clauses, table, step, cursor)
        self._views = {clause.view: _View(clause.view, table(clause.view, ""), step) for clause in clauses}
        for clause in self._clauses:
            for number, atom in enumerate(clause.atoms):
                if atom.is_recursive:
                    atoms = enumerate(clause.atoms)
                    others = [(place, each.table) for place, each in atoms if place < number or not each.is_recursive]
                    self._views[atom.table].readers.append((clause, number, others))

    def _follow(self, changes: Changes) -> None:
        active = [(clause, self._views[clause.view]) for clause in self._clauses if clause.is_active]
        for clause, view in active:
            for matches in clause.signed(changes, -1):
                view.lose(matches)
        self._delete(changes)
        for clause, view in active:
            for matches in clause.signed(changes, 1):
                view.gain(matches)
        self._insert()

    def _add(self, clause: OpenClause, matches: Matches) -> None:
        self._views[clause.view].gain(matches)
        self._insert()

    def _delete(self, inputs: Changes) -> None:
        """The matches that go with some rows are those that adding them would make, given the inputs that were kept."""
        views = self._views.values()
        while rows := {view.name: view.take_unsupported() for view in views if view.due}:
            self._round(rows, inputs | rows, -1)
            for name, ranks in rows.items():
                self._views[name].delete(ranks)
        for view in views:
            view.rederive()

    def _insert(self) -> None:
        views = self._views.values()
        while rows := {view.name: view.insert_due() for view in views if view.due}:
            self._round(rows, rows, 1)

    def _round(self, rows: Changes, changes: Changes, sign: int) -> None:
        """Starts from `rows`. Of the other tables in `changes`, it reads only the rows that were kept."""
        step, views = self._step, self._views
        step.check_time()
        step.sign = sign
        for name, ranks in rows.items():
            for clause, atom, others in views[name].readers:
                states = {}
                for place, table in others:
                    if changed := changes.get(table):
                        states[place] = clause.kept(place, changed)
                matches = clause.run_in(atom, ranks.items(), states) if states else clause.run(atom, ranks.items())
                if sign > 0:
                    views[clause.view].gain(matches)
                else:
                    views[clause.view].lose(matches)

    def _finish(self, changes: Changes) -> None:
        for view in self._views.values():
            view.finish(changes)

    def _undo(self) -> None:
        for view in self._views.values():
            view.undo()
