"""The limits on the depth of a query and on the size of a value.

Code that builds a value from smaller ones checks the size, if possible before it builds the value.
"""

import resource
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from dqlang.errors import XQueryError

QUERY_SECONDS = 10
"""For a query on its own. An application sets the limit for its rules."""
MAX_NESTING = 1000
"""The levels of a syntax tree. Each operator of a chain such as `a + b + c` is one."""
MAX_CALL_DEPTH = 10_000
INDIRECT_CALL_DEPTH = 10
"""What a call of a function item counts towards that, since it also takes room on the C stack."""
MAX_ITEMS = 10_000_000
"""The items of a sequence that is held in memory, the members of an array, the entries of a map."""
MAX_CHARACTERS = 256 * 1024 * 1024
UPDATE_BYTES = 512
"""What each update counts towards the limit on a trigger's output, besides its body and its properties."""
_STACK_BYTES = 96 * 1024 * 1024
"""Address space only. Walking a deeply nested array takes a C frame for each level."""
_FEW_VALUES = 32
_Value = TypeVar("_Value")


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise XQueryError("DQLM0003", f"a sequence of {count:,} items is over the limit of {MAX_ITEMS:,}")


def check_characters(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise XQueryError("DQLM0003", f"a string of {count:,} characters is over the limit of {MAX_CHARACTERS:,}")


def interruptible(values: Sequence[_Value]) -> Iterable[_Value]:
    """Prepares values that may each be large for a loop in C, since the time limit can end only Python code."""
    return values if len(values) <= _FEW_VALUES else (value for value in values)


def out_of_time() -> XQueryError:
    return XQueryError("DQLM0001", "the rule has used up its limit of CPU time")


def too_much_output(limit: int) -> XQueryError:
    return XQueryError("DQLM0003", f"the rules of one message enqueue more than {limit:,} bytes (qs:max-output-bytes)")


def too_many_calls() -> XQueryError:
    return XQueryError("DQLM0002", f"function calls are nested over {MAX_CALL_DEPTH:,} deep; is a recursion endless?")


@cache
def allow_deep_recursion() -> None:
    """Raises Python's recursion limit above ours, with a C stack to match. Threads rely on it, so it stays."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 4 * MAX_CALL_DEPTH))
    threading.stack_size(_STACK_BYTES)
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _STACK_BYTES:
        with suppress(ValueError, OSError):  # The system's own limit is lower.
            resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, hard))
