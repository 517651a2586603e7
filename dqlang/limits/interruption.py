"""Raises an exception in another thread, if that is running generated code or a pure function on its behalf."""

import ctypes
import gc
import sys
from collections.abc import Callable
from types import FrameType

GENERATED = "dqlang.generated"
"""The name of every generated module."""
_PURE_PACKAGES = ("dqlang", "collections", "encodings", "fractions", "heapq", "json", "random", "re", "regex", "urllib")
_STATEFUL_MODULES = ("dqlang.context", "dqlang.runtime.entry", "dqlang.limits.time_limit", "dqlang.xslt.processes")
"""What these change outlasts the rule, as does what a history or a log handler changes."""
_set_async_exception = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class Interrupt(BaseException):
    """The exception that ends a late rule. It is no `Exception`, so that no function catches it and goes on."""


def interrupt(thread: int, is_wanted: Callable[[], bool]) -> None:
    """Does nothing if the thread is in any other code. `is_wanted` is asked once the thread's place is known."""
    was_collecting = gc.isenabled()
    gc.disable()  # In Python 3.11, a collection inside `sys._current_frames` can deadlock.
    try:
        frame = sys._current_frames().get(thread)
        if is_pure(frame) and is_wanted():
            _raise_if_still_in(frame, thread)
    finally:
        if was_collecting:
            gc.enable()


def is_pure(frame: FrameType | None) -> bool:
    """Whether all frames from this one up to generated code can be abandoned without harm."""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module == GENERATED:
            return True
        if module.partition(".")[0] not in _PURE_PACKAGES or module in _STATEFUL_MODULES:
            break
        frame = frame.f_back
    return False


def _raise_if_still_in(frame: FrameType | None, thread: int) -> None:
    """No bytecode runs between the test and the raise, so the thread cannot move on. No thread has the id 0."""
    innermost = map(dict.get, iter(sys._current_frames, None), [thread])
    targets = map({frame: thread}.get, innermost, [0])
    next(map(_set_async_exception, targets, [Interrupt]))
