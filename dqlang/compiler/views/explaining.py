"""Describes the plan of a view, for `demaq check --explain`."""

from collections.abc import Iterable, Iterator, Sequence

from dqlang.compiler.views.bodies import JoinAtom
from dqlang.semantics.tables import Table, ViewGroup
from dqlang.views.access import VALUE, AccessPath
from dqlang.views.aggregates import GroupPlan


def heading(stratum: ViewGroup, groups: GroupPlan | None) -> str:
    names = ", ".join(stratum.names)
    if stratum.is_recursive:
        subject = f"view {names} is" if len(stratum.names) == 1 else f"views {names} are"
        return f"{subject} recursive: delete and rederive, with ranks and counts of matches"
    if not groups:
        return f"view {names} counts the matches of each row"
    aggregated = {aggregate.column for aggregate in groups.aggregates}
    keys = [column.name for place, column in enumerate(groups.columns) if place not in aggregated]
    return f"view {names} aggregates {'by ' + ', '.join(keys) if keys else 'all its matches'}"


def rule_line(driver: JoinAtom, look_ups: Sequence[tuple[JoinAtom, AccessPath]]) -> str:
    parts = (f"{'not ' * atom.is_negated}{_look_up(atom, path)}" for atom, path in look_ups)
    return f"on {'not ' * driver.is_negated}{driver.table.name}: {', then '.join(parts) or 'no look-up'}"


def aggregate_lines(groups: GroupPlan, source: Table) -> Iterator[str]:
    """`source` is the table of the first atom."""
    for aggregate in groups.aggregates:
        how = f"a running {'count' if aggregate.function == 'matches' else aggregate.function}"
        if aggregate.input_column is not None:
            how += f", and an ordered index on {_columns(source, (*groups.input_columns, aggregate.input_column))}"
        elif aggregate.function in ("min", "max"):
            how += ", and an ordered table of the values"
        yield f"{groups.columns[aggregate.column].name}: {how}"


def index_lines(paths: Iterable[tuple[Table, AccessPath]]) -> list[str]:
    """A whole row is found by the table's own order, and so are all rows."""
    indexes = {
        f"{table.name}({_key(table, path)})"
        for table, path in paths
        if path != VALUE and (path.doubles or path.key_table or 0 < len(path.columns) < len(table.columns))
    }
    return [f"indexes: {', '.join(sorted(indexes))}"] if indexes else []


def _look_up(atom: JoinAtom, path: AccessPath) -> str:
    if not (path.columns or path.key_table):
        return f"{'any row' if atom.is_negated else 'every row'} of {atom.table.name}"
    return f"{atom.table.name} by ({_key(atom.table, path)})"


def _key(table: Table, path: AccessPath) -> str:
    names = [table.columns[place].name for place in path.columns]
    return ", ".join([*names, "a computed key"] if path.key_table else names)


def _columns(table: Table, places: Iterable[int]) -> str:
    return f"{table.name}({', '.join(table.columns[place].name for place in places)})"
