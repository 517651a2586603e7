"""Collects the rows that a message gives a history relation, and the errors of those that cannot be made."""

from collections.abc import Callable, Sequence

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.runtime.failures import placed
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Row

RowMaker = Callable[[Evaluation], tuple[list[Row], list[XQueryError]]]
"""Returns the rows of the evaluation's message, with one error for each that is left out. It raises no error."""


def row_error(ev: Evaluation, cause: XQueryError, place: str) -> XQueryError:
    """The error of a row that is left out. It readies the evaluation for the next row, unless the time is up."""
    ev.check_time()
    ev.depth, ev.variables = 0, None
    return _within(place, placed(cause))


def longest_place(row: Row, places: Sequence[str]) -> str:
    return max(zip(map(len, row), places, strict=True))[1]


def row_too_long() -> XQueryError:
    return XQueryError("DQLM0003", f"its row would have more than {MAX_ROW_CHARACTERS:,} characters")


def without_raising(make: RowMaker, relation: str) -> RowMaker:
    """If `each` fails or the time runs out, the message gives no row and one error."""

    def rows(ev: Evaluation) -> tuple[list[Row], list[XQueryError]]:
        try:
            return make(ev)
        except XQueryError as error:
            return [], [_within(f"the rows of {relation}", error)]

    return rows


def _within(place: str, error: XQueryError) -> XQueryError:
    description = f"{place} cannot be made: {error.description}"
    return XQueryError(
        error.code, description, error.position, namespace=error.namespace, prefix=error.prefix, value=error.value
    )
