"""Wraps the entry points of generated code."""

from collections.abc import Callable
from typing import TypeVar

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.limits import out_of_time
from dqlang.limits.time_limit import WATCHDOG, CpuBudget
from dqlang.runtime.failures import EXHAUSTION, placed

_Result = TypeVar("_Result")


def entered(
    code: Callable[[Evaluation], _Result], seconds: float, slicing: str | None = None
) -> Callable[[Evaluation], _Result]:
    """Returns the code with its limits in force, and with a position in each of its errors.

    If the thread is already in such code, the two share one budget of time.
    """

    def run(ev: Evaluation) -> _Result:
        ev.depth = 0
        ev.slicing = slicing
        ev.variables = None
        thread = WATCHDOG.local.thread
        outer = thread.budget
        budget = ev.budget = thread.budget = outer or CpuBudget(seconds)
        try:
            if WATCHDOG.is_asleep:
                WATCHDOG.wake()
            result = code(ev)
            if budget.is_spent:  # An interrupt that is still on its way arrives in this call.
                raise out_of_time()
            return result
        except (XQueryError, *EXHAUSTION) as cause:
            error = placed(cause)
        finally:
            thread.budget = outer
        raise error.with_traceback(None)

    return run
