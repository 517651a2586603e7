"""Maintains a view without recursion or aggregates by counting: the value of a row is its number of matches."""

from collections.abc import Sequence

from dqlang.tables.schema import Row
from dqlang.views.clauses import CompiledClause, Matches, OpenClause
from dqlang.views.interface import Changes, Cursor, TableOpener
from dqlang.views.maintainer import ViewMaintainer
from dqlang.views.steps import ViewStep


class CountingMaintainer(ViewMaintainer):
    """A counting maintainer sums up the matches of a step in memory, and then writes each changed count once."""

    def __init__(self, clauses: Sequence[CompiledClause], table: TableOpener, step: ViewStep, cursor: Cursor) -> None:
        super().__init__(clauses, table, step, cursor)
        self._name = clauses[0].view
        self._table = table(self._name, "")
        self._pending: dict[Row, int] = {}

    def _follow(self, changes: Changes) -> None:
        for clause in self._clauses:
            if clause.is_active:
                for matches in clause.changed(changes):
                    self._add(clause, matches)

    def _add(self, clause: OpenClause, matches: Matches) -> None:
        pending = self._pending
        for row, weight in matches:
            if row in pending:
                pending[row] += weight
            else:
                pending[row] = weight
                self._step.charge(row)

    def _finish(self, changes: Changes) -> None:
        if not self._pending:
            return
        table, pending, changed = self._table, self._pending, {}
        self._pending = {}
        for row, weight in pending.items():
            if weight and (change := table.count(row, weight)):
                changed[row] = change
        if changed:
            changes[self._name] = changed

    def _undo(self) -> None:
        self._pending = {}
