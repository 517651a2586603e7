"""Maintains a view with aggregates. The private table `groups` holds the running values of each group."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from dqlang.errors import Position, XQueryError
from dqlang.tables.cells import EMPTY
from dqlang.tables.keys import cell_maker
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Column, ColumnType, Row
from dqlang.views.accumulators import Accumulator, ExactSum, Extreme
from dqlang.views.clauses import CompiledClause, Matches, OpenClause
from dqlang.views.interface import Changes, Cursor, TableOpener
from dqlang.views.maintainer import ViewMaintainer
from dqlang.views.steps import ViewStep, no_value, row_too_large

_MAX_UNFOLDED = 10_000
"""How many distinct values of a sum a step holds, before it adds them up."""
_ONLY_GROUP = (EMPTY,)
"""The key of the group of a head that has only aggregates."""


class AggregatePlan(NamedTuple):
    """An aggregate plan describes one aggregate column. Each except `matches`, for `count()`, has a value."""

    column: int
    function: Literal["matches", "sum", "avg", "min", "max"]
    value_type: ColumnType
    position: Position | None
    input_column: int | None = None
    """For `min` and `max`, the column of the clause's only atom if its rows are the matches."""


class GroupPlan(NamedTuple):
    """A group plan describes the head of a view with aggregates. A match gives the group's cells, and then values."""

    columns: tuple[Column, ...]
    aggregates: tuple[AggregatePlan, ...]
    input_columns: tuple[int, ...] = ()
    """If an aggregate has an `input_column`, the columns of that atom which hold the group's cells."""

    @property
    def width(self) -> int:
        """The number of cells of a group."""
        return len(self.columns) - len(self.aggregates)


class _Group(Struct, gc=False):
    """A group during a step."""

    stored: Any
    state: list[Any]
    """The states of the accumulators, and then the number of matches."""
    values: list[dict[str, int]]
    """For each accumulator, the cells that it has yet to take in."""


class AggregateMaintainer(ViewMaintainer):
    """An aggregate maintainer stores, for each group, the states of its accumulators and its number of matches.

    A head of only `min` and `max` needs no such number, so a match that sets no new extreme writes nothing.
    """

    def __init__(
        self, clauses: Sequence[CompiledClause], table: TableOpener, step: ViewStep, cursor: Cursor, plan: GroupPlan
    ) -> None:
        super().__init__(clauses, table, step, cursor)
        self._name, self._plan, self._width = clauses[0].view, plan, plan.width
        self._rows, self._groups = table(self._name, ""), table(self._name, "groups")
        valued = [aggregate for aggregate in plan.aggregates if aggregate.function != "matches"]
        self._accumulators = [self._accumulator(aggregate, table) for aggregate in valued]
        self._sums = [place for place, each in enumerate(self._accumulators) if isinstance(each, ExactSum)]
        self._is_charged = [each.function in ("min", "max") and each.input_column is None for each in valued]
        self._counts_matches = any(each.function not in ("min", "max") for each in plan.aggregates)
        self._is_permanent = not plan.width and all(each.function in ("matches", "sum") for each in plan.aggregates)
        self._reads_input = any(each.input_column is not None for each in valued)
        self._holds_values = bool(self._sums) or any(self._is_charged)
        self._no_matches, self._no_values = [*[None] * len(valued), 0], [()] * len(valued)
        self._results = [self._result(aggregate, valued) for aggregate in plan.aggregates]
        self._touched: dict[Row, _Group] = {}
        self._unfolded = 0

    def _accumulator(self, aggregate: AggregatePlan, table: TableOpener) -> Accumulator:
        column, by = self._plan.columns[aggregate.column], aggregate.input_column
        if aggregate.function in ("sum", "avg"):
            return ExactSum(aggregate.value_type, column, aggregate.function == "avg")
        if by is None:
            own, by = table(self._name, f"values{aggregate.column}"), self._width
            order = own.ordered(tuple(range(by)), by)
        else:
            own, order = None, self._clauses[0].tables[0].ordered(self._plan.input_columns, by)
        return Extreme(aggregate.value_type, column, aggregate.function == "max", order, by, own)

    def _result(
        self, aggregate: AggregatePlan, valued: list[AggregatePlan]
    ) -> tuple[AggregatePlan, Column, Callable[[Any], str], int]:
        """The function that makes the cell of a column, and the place in a group's state from which it does."""
        column = self._plan.columns[aggregate.column]
        if aggregate.function == "matches":
            return aggregate, column, cell_maker(column.type, is_optional=False), -1
        return aggregate, column, self._accumulators[valued.index(aggregate)].result, valued.index(aggregate)

    def _follow(self, changes: Changes) -> None:
        clause = self._clauses[0]
        if clause.is_active:
            for matches in clause.changed(changes):
                self._take(matches)
        if clause.window and self._reads_input:
            # The input's index also shows the rows that the fill has yet to reach, so one may be an extreme.
            changed = changes.get(clause.atoms[0].table, ())
            self._take(clause.run(0, [(row, 0) for row in changed if row > clause.window[1]]))

    def _add(self, clause: OpenClause, matches: Matches) -> None:
        if self._is_permanent:
            self._load(())
        self._take(matches)

    def _take(self, matches: Matches) -> None:
        touched, width = self._touched, self._width
        for row, weight in matches:
            key = row[:width]
            group = touched.get(key) or self._load(key)
            group.state[-1] += weight
            place = width
            for values in group.values:
                cell = row[place]
                if cell in values:
                    values[cell] += weight
                else:
                    values[cell] = weight
                    if self._holds_values:
                        self._account_for(cell, place - width)
                place += 1

    def _load(self, key: Row) -> _Group:
        self._step.charge(key)
        stored = self._groups.get(key or _ONLY_GROUP)
        group = self._touched[key] = _Group(stored, [*(stored or self._no_matches)], [*map(dict, self._no_values)])
        return group

    def _account_for(self, cell: str, place: int) -> None:
        """Bounds the memory of the values. Those of an input's index are no more than the input's changes."""
        if self._is_charged[place]:
            self._step.charge((cell,))
        elif (unfolded := self._unfolded + 1) <= _MAX_UNFOLDED + len(self._touched):
            self._unfolded = unfolded
        else:
            self._unfolded = 0
            for key, group in self._touched.items():
                for each in self._sums:
                    group.state[each] = self._accumulators[each].updated(key, group.state[each], group.values[each])
                    group.values[each].clear()

    def _finish(self, changes: Changes) -> None:
        touched, self._touched, self._unfolded = self._touched, {}, 0
        changed: dict[Row, int] = {}
        for key, group in touched.items():
            state, old = group.state, group.stored
            for place, accumulator in enumerate(self._accumulators):
                state[place] = accumulator.updated(key, state[place], group.values[place])
            if self._counts_matches:
                new = state if state[-1] or self._is_permanent else None
            else:
                new, state[-1] = None if state[0] is None else state, 0
            if new != old:
                self._store(key or _ONLY_GROUP, old, new)
                self._replace(key, old and self._row(key, old), self._row(key, new) if new else None, changed)
        if changed:
            changes[self._name] = changed

    def _store(self, key: Row, old: Any, new: Any) -> None:
        if old is None:
            self._groups.insert(key, new)
        elif new is None:
            self._groups.delete(key)
        else:
            self._groups.update(key, new)

    def _replace(
        self, key: Row, old: Row | XQueryError | None, new: Row | XQueryError | None, changed: dict[Row, int]
    ) -> None:
        if old == new:
            return
        if isinstance(old, tuple):
            self._rows.delete(old)
            changed[old] = -1
        if isinstance(new, tuple):
            self._rows.insert(new, 1)
            changed[new] = 1
        elif new is not None and not isinstance(old, XQueryError):
            self._step.failures[self._name, key] = 1, new

    def _row(self, key: Row, state: Sequence[Any]) -> Row | XQueryError:
        """The row of a group, or the reason why it has none."""
        cells = list(key)
        for aggregate, column, result, place in self._results:
            try:
                cell = result(state[place])
                if cell == EMPTY and not column.is_optional:
                    raise no_value(column.name)
            except XQueryError as error:
                error.position = aggregate.position
                return error.with_traceback(None)
            cells.insert(aggregate.column, cell)
        is_too_large = len("".join(cells)) > MAX_ROW_CHARACTERS
        return row_too_large(self._plan.aggregates[0].position) if is_too_large else tuple(cells)

    def _undo(self) -> None:
        self._touched, self._unfolded = {}, 0
