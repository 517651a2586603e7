"""Maintains a view with aggregates. The private table `groups` holds the running values of each group."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from dqlang.errors import Position, XQueryError
from dqlang.tables import spelling
from dqlang.tables.cells import EMPTY, converter
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Column, ColumnType, Row
from dqlang.views.accumulators import Accumulator, ExactSum, Extreme
from dqlang.views.clauses import CompiledClause, Matches, OpenClause, StepDeltas
from dqlang.views.interface import Changes, Cursor, ErrorReporter, TableOpener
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


class _Group:
    """The changes of a group during a step."""

    __slots__ = ("matches", "states", "stored", "values")

    def __init__(self, stored: Any, count: int) -> None:
        self.stored = stored
        self.matches: int = stored[0] if stored else 0
        self.states: list[Any] = list(stored[1:]) if stored else [None] * count
        self.values: list[dict[str, int]] = [{} for _ in range(count)]


class AggregateMaintainer(ViewMaintainer):
    """An aggregate maintainer stores, for each group, its number of matches and the states of its accumulators.

    A head of only `min` and `max` needs no such number, so a match that sets no new extreme writes nothing.
    """

    def __init__(
        self,
        clauses: Sequence[CompiledClause],
        table: TableOpener,
        report: ErrorReporter,
        step: ViewStep,
        cursor: Cursor,
        plan: GroupPlan,
    ) -> None:
        super().__init__(clauses, table, report, step, cursor)
        self._name, self._plan, self._width = clauses[0].view, plan, plan.width
        self._rows, self._groups = table(self._name, ""), table(self._name, "groups")
        valued = [aggregate for aggregate in plan.aggregates if aggregate.function != "matches"]
        self._accumulators = [self._accumulator(aggregate, table) for aggregate in valued]
        self._sums = [place for place, each in enumerate(self._accumulators) if isinstance(each, ExactSum)]
        self._is_charged = [each.function in ("min", "max") and each.input_column is None for each in valued]
        self._counts_matches = any(each.function not in ("min", "max") for each in plan.aggregates)
        self._is_permanent = not plan.width and all(each.function in ("matches", "sum") for each in plan.aggregates)
        self._reads_input = any(each.input_column is not None for each in valued)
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

    def _follow(self, changes: Changes) -> None:
        clause = self._clauses[0]
        if clause.is_active:
            for matches in clause.changed(StepDeltas(changes)):
                self._take(matches)
        if clause.window and self._reads_input:
            # The input's index also shows the rows that the fill has yet to reach, so one may be an extreme.
            changed = changes.get(clause.atoms[0].table, ())
            self._take(clause.run(0, [(row, 0) for row in changed if row > clause.window[1]]))

    def _add(self, clause: OpenClause, matches: Matches) -> None:
        if self._is_permanent:
            self._touched[()] = _Group(self._groups.get(_ONLY_GROUP), len(self._accumulators))
        self._take(matches)

    def _take(self, matches: Matches) -> None:
        touched, width = self._touched, self._width
        for row, weight in matches:
            key = row[:width]
            group = touched.get(key)
            if group is None:
                self._step.charge(key)
                group = touched[key] = _Group(self._groups.get(key or _ONLY_GROUP), len(self._accumulators))
            group.matches += weight
            for place, values in enumerate(group.values):
                cell = row[width + place]
                if cell in values:
                    values[cell] += weight
                    continue
                values[cell] = weight
                if self._is_charged[place]:
                    self._step.charge((cell,))
                elif place in self._sums:
                    self._unfolded += 1
            if self._unfolded > _MAX_UNFOLDED + len(touched):
                self._fold_sums()

    def _fold_sums(self) -> None:
        self._unfolded = 0
        for key, group in self._touched.items():
            for place in self._sums:
                if values := group.values[place]:
                    group.states[place] = self._accumulators[place].updated(key, group.states[place], values)
                    values.clear()

    def _finish(self, changes: Changes) -> None:
        if not self._touched:
            return
        touched, changed = self._touched, dict[Row, int]()
        self._undo()
        for key, group in touched.items():
            states, old = group.states, group.stored
            for place, accumulator in enumerate(self._accumulators):
                states[place] = accumulator.updated(key, states[place], group.values[place])
            exists = group.matches or self._is_permanent if self._counts_matches else states[0] is not None
            new = [group.matches if self._counts_matches else 0, *states] if exists else None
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
        cells, place = list(key), 0
        for aggregate in self._plan.aggregates:
            column = self._plan.columns[aggregate.column]
            try:
                if aggregate.function == "matches":
                    cell = _count_cell(state[0], column.type)
                else:
                    cell = self._accumulators[place].result(state[place + 1])
                    place += 1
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


def _count_cell(count: int, column_type: ColumnType) -> str:
    is_integer = column_type is ColumnType.INTEGER
    return spelling.integer_cell(count) if is_integer else converter(column_type).from_atomic(count)
