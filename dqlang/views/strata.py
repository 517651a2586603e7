"""The compiled form of a stratum, which opens the maintainer that suits it."""

from dataclasses import dataclass

from dqlang.views.aggregates import AggregateMaintainer, GroupPlan
from dqlang.views.clauses import CompiledClause
from dqlang.views.counting import CountingMaintainer
from dqlang.views.interface import Cursor, ErrorReporter, Maintainer, TableOpener
from dqlang.views.recursion import RecursiveMaintainer
from dqlang.views.steps import ViewStep


@dataclass(frozen=True)
class CompiledStratum:
    """A compiled stratum holds the delta rules of one view, or of all the views that use each other."""

    names: tuple[str, ...]
    inputs: tuple[str, ...]
    clauses: tuple[CompiledClause, ...]
    groups: GroupPlan | None
    """Set if the view has aggregates."""
    expression_seconds: float
    plan: tuple[str, ...]

    def open(self, table: TableOpener, report: ErrorReporter, max_rows: int, cursor: Cursor) -> Maintainer:
        step = ViewStep(report, max_rows, self.expression_seconds)
        if self.groups:
            return AggregateMaintainer(self.clauses, table, step, cursor, self.groups)
        is_recursive = any(clause.is_recursive for clause in self.clauses)
        return (RecursiveMaintainer if is_recursive else CountingMaintainer)(self.clauses, table, step, cursor)
