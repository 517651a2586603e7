"""The state of one step of one stratum: its limits of rows and of time, and its failed matches."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from dqlang.context import Evaluation
from dqlang.errors import Position, XQueryError
from dqlang.limits.time_limit import CpuBudget
from dqlang.runtime.failures import placed
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Row
from dqlang.views.interface import ErrorReporter

TOO_MANY_ROWS = "DQLM0006"
ROW_UNIT = 256
"""A row counts towards the limit of a step once more for each so many characters, which bounds the step's memory."""
MATCH_FAILURES = (XQueryError, OverflowError, RecursionError)
"""The exceptions that fail one match. They recur when it is removed, so it is then known to have had no row."""
MAX_COPIES = 2**40
"""The product of the multiplicities of a match's rows. Stored counts have 64 bits."""
MAX_FAILURES_OF_KEY = 100
"""A key that cannot be computed fails with each row of the table that it looks up. So many of those are reported."""
_SECONDS_PER_ROW = 100e-6
"""The CPU time that a step gets for each row of its limit. This ends a join that is huge but gives few rows."""


class StepOverflow(Exception):
    """A step overflow ends a step that has used up its room."""


class StepBudget(CpuBudget, gc=False):
    """A step budget limits the CPU time of a whole step, and that of each evaluation of an expression in it."""

    expression_seconds: float = 0
    ticks: int = 0
    """Generated code adds one before and after an expression, so it is odd while one runs."""
    seen_ticks: int = 0
    seen_at: float = 0

    def is_overdue(self, now: float) -> bool:
        ticks = self.ticks
        if ticks != self.seen_ticks:
            self.seen_ticks, self.seen_at = ticks, now
        elif ticks % 2 and now > self.seen_at + self.expression_seconds:
            return True
        return CpuBudget.is_overdue(self, now)


class ViewStep(Evaluation):
    """A view step is the evaluation in which delta rules run. A maintainer uses the same one for all its steps."""

    budget: StepBudget
    sign = 1
    """Whether the running round of a recursion gains matches (1) or loses them (-1)."""
    _failed_matches = 0

    def __init__(self, report: ErrorReporter, max_rows: int, expression_seconds: float) -> None:
        super().__init__(None, None, 0)
        self._report = report
        self.max_rows = max_rows
        self.room = max_rows
        """The number of rows that the running step may still touch."""
        self.budget = StepBudget(
            expression_seconds + max_rows * _SECONDS_PER_ROW, expression_seconds=expression_seconds
        )
        self.failures: dict[tuple[str, Hashable], tuple[int, XQueryError]] = {}
        """By view and match, the net number of failed matches that the step has brought about."""
        self.readers: dict[Hashable, Callable[[Row], Any]] = {}
        """The readers of other states of the inputs that are too costly to make twice."""

    def charge(self, row: Row) -> None:
        """Counts a row that the step holds in memory."""
        self.room -= 1 + len("".join(row)) // ROW_UNIT
        if self.room < 0:
            raise StepOverflow

    def charge_number(self, cell: str) -> None:
        """Counts a very long number by the time that spelling it takes, to stop a recursion that multiplies."""
        self.room -= (len(cell) // ROW_UNIT) ** 2

    def caught(self, cause: BaseException) -> XQueryError:
        """Turns an exception into the error of a match, and readies the evaluation for the next match."""
        error = placed(cause)
        if self.budget.is_spent:
            raise error
        self.depth, self.variables = 0, None
        error.__context__ = None
        return error.with_traceback(None)

    def fail(self, view: str, match: Hashable, error: XQueryError, weight: int) -> None:
        """Notes that a failed match has come or gone. One that goes and is derived again is not reported."""
        self._failed_matches += 1
        known, _ = self.failures.get((view, match), (0, None))
        self.failures[view, match] = known + weight, error
        self.room -= max(weight, 1)
        if self.room < 0:
            raise StepOverflow

    def failing_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Gives the candidates for a key that has failed, until enough matches have. None of them can give a row."""
        enough = self._failed_matches + MAX_FAILURES_OF_KEY
        for row in rows:
            yield row
            if self._failed_matches >= enough:
                return

    def report_failures(self) -> None:
        failures, self.failures = self.failures, {}
        for (view, _), (weight, error) in failures.items():
            for _ in range(weight):
                self._report(view, error)

    def abandon(self) -> None:
        self.failures, self.depth, self.variables = {}, 0, None
        self.budget = StepBudget(self.budget.seconds, expression_seconds=self.budget.expression_seconds)


def row_too_large(position: Position | None) -> XQueryError:
    return XQueryError("DQLM0003", f"a row of a view has more than {MAX_ROW_CHARACTERS:,} characters", position)


def no_value(column: str) -> XQueryError:
    return XQueryError("XPTY0004", f"the column {column} needs a value, but is empty")
