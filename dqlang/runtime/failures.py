"""Raises, places and catches the dynamic errors of generated code."""

from collections.abc import Sequence
from traceback import walk_tb

from dqlang import limits
from dqlang.context import Evaluation
from dqlang.errors import W3C_ERRORS, XQueryError
from dqlang.limits.interruption import Interrupt
from dqlang.xdm.atomic import QName

POSITIONS = "__positions__"
"""The global of a generated module that holds the source position of each of its lines."""
DETAILS = ("code", "description", "value", "module", "line-number", "column-number", "additional")
"""The `$err:` variables."""
EXHAUSTION = (RecursionError, MemoryError, OverflowError, Interrupt)


def several(role: str) -> XQueryError:
    return XQueryError("XPTY0004", f"{role} must be a single item, but is a sequence of several")


def missing(role: str) -> XQueryError:
    return XQueryError("XPTY0004", f"{role} must be a single item, but is empty")


def no_focus() -> XQueryError:
    return XQueryError(
        "XPDY0002", "there is no context item here; in a function or a variable, start from qs:message()"
    )


def not_given(role: str) -> XQueryError:
    return XQueryError("XPDY0002", f"{role} is external, and no value was given for it")


def placed(cause: BaseException) -> XQueryError:
    """The error, at the position of the innermost generated line that it has passed."""
    if isinstance(cause, XQueryError):
        error = cause
    elif isinstance(cause, Interrupt):
        error = limits.out_of_time()
    elif isinstance(cause, RecursionError):
        error = limits.too_many_calls()
    else:
        error = XQueryError("DQLM0003", "a value is too large to be held")
    if error.position is None:
        for frame, line in walk_tb(cause.__traceback__):
            if POSITIONS in frame.f_globals and line:  # An interrupt may come between two lines.
                error.position = frame.f_globals[POSITIONS][line - 1] or error.position
    return error


def is_limit(error: XQueryError) -> bool:
    return error.namespace == W3C_ERRORS and error.code.startswith("DQLM")


def postponed(ev: Evaluation, error: XQueryError, depth: int) -> XQueryError:
    """Returns an error that may turn out not to matter, and lets the evaluation go on at this depth of calls."""
    if is_limit(error):
        raise error
    ev.depth = depth
    return placed(error)


def handler_for(error: XQueryError, catches: Sequence[Sequence[tuple[str | None, str | None]]]) -> int | None:
    """The first catch clause with a name test that matches. A limit stays one: no query catches its error."""
    if not error.is_catchable or is_limit(error):
        return None
    for number, tests in enumerate(catches):
        if any(uri in (None, error.namespace) and local in (None, error.code) for uri, local in tests):
            return number
    return None


def details(error: XQueryError) -> list[Sequence[object]]:
    """The values of `DETAILS`."""
    position = placed(error).position
    where: list[Sequence[object]] = [[], [], []]
    if position:
        where = [[position.short.split(":")[0]], [position.line], [position.column]]
    return [[QName(error.namespace, error.code, error.prefix)], [error.description], error.value, *where, []]
