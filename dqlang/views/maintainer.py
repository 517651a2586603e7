"""What all maintainers share: steps within their limits, and fills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from time import thread_time
from typing import TypeVar

from dqlang.errors import XQueryError
from dqlang.limits.interruption import Interrupt
from dqlang.limits.time_limit import WATCHDOG
from dqlang.runtime.failures import placed
from dqlang.tables.schema import Row
from dqlang.views.clauses import CompiledClause, Matches, OpenClause
from dqlang.views.interface import Changes, Cursor, TableOpener
from dqlang.views.key_tables import KeyTable
from dqlang.views.steps import TOO_MANY_ROWS, StepOverflow, ViewStep

_CHUNK_FAN_OUT = 16
"""A chunk of a fill shrinks if it touches more than so many times the rows that were asked for."""
_FIRST_CHUNK_ROWS = 32
_SHRINKING = 8
_FILL_SECONDS = 0.5
"""The CPU time after which a fill gives way to steps, although it has read fewer rows than it was asked for."""
_Work = TypeVar("_Work")


class ViewMaintainer(ABC):
    """A view maintainer runs each step in two phases: one that may fail and can be undone, and one that cannot fail.

    A fill takes the key tables in turn, and then the clauses without recursion. Of each clause, it reads the rows of
    the largest input in their order. Its cursor is the number of the key table or clause, counted through both, that
    of the atom, and the last row that was read.
    """

    def __init__(self, clauses: Sequence[CompiledClause], table: TableOpener, step: ViewStep, cursor: Cursor) -> None:
        self._step = step
        self._clauses = [OpenClause(clause, table, step) for clause in clauses]
        self._filled = [clause for clause in self._clauses if not clause.is_recursive]
        self._key_tables = [each for clause in self._clauses for each in clause.key_tables]
        self._changed_keys: list[tuple[KeyTable, list[Row]]] = []
        self._chunk_rows = _FIRST_CHUNK_ROWS
        self.cursor = cursor
        self._move(cursor)

    def apply(self, changes: Changes) -> None:
        try:
            self._attempt(self._follow_with_keys if self._key_tables else self._follow, changes, self._step.max_rows)
        except StepOverflow:
            raise self._too_many_rows() from None
        self._finish(changes)
        if self._step.failures:
            self._step.report_failures()

    def fill(self, max_rows: int) -> bool:
        """A chunk doubles while it is small and quick, and shrinks if it overflows. One row gets the whole limit."""
        step, left, started = self._step, max_rows, thread_time()
        usual_room = min(step.max_rows, _CHUNK_FAN_OUT * max_rows)
        while self.cursor is not None and left > 0:
            size = min(left, self._chunk_rows)
            room = step.max_rows if size == 1 else usual_room
            try:
                taken = self._fill_chunk(size, room)
            except StepOverflow:
                if size == 1:
                    raise self._too_many_rows() from None
                self._chunk_rows = max(size // _SHRINKING, 1)
                continue
            if thread_time() - started > _FILL_SECONDS:
                self._chunk_rows = max(size // 2, 1)
                break
            touched = room - step.room
            left -= max(taken, touched // _CHUNK_FAN_OUT)
            if 4 * touched <= usual_room:
                self._chunk_rows = max(self._chunk_rows, 2 * size)
        return self.cursor is None

    @abstractmethod
    def _follow(self, changes: Changes) -> None:
        """Works out what the changes of the inputs bring about."""

    @abstractmethod
    def _add(self, clause: OpenClause, matches: Matches) -> None:
        """Works out what a chunk of a fill brings about."""

    @abstractmethod
    def _finish(self, changes: Changes) -> None:
        """Completes the step's writes, and adds the changes of the views."""

    @abstractmethod
    def _undo(self) -> None:
        """Forgets the step, and takes back its writes."""

    def _follow_with_keys(self, changes: Changes) -> None:
        for source, keys in self._key_tables:
            self._update_keys(keys, changes.get(source, ()))
        self._follow(changes)
        self._changed_keys = []

    def _update_keys(self, keys: KeyTable, rows: Iterable[Row]) -> None:
        self._changed_keys.append((keys, keys.update(rows)))

    def _attempt(self, work: Callable[[_Work], None], argument: _Work, room: int) -> None:
        step, thread = self._step, WATCHDOG.local.thread
        outer, budget = thread.budget, step.budget
        step.room, budget.ends_at = room, None
        try:
            try:
                thread.budget = budget
                if WATCHDOG.is_asleep:
                    WATCHDOG.wake()
                work(argument)
                if budget.is_spent:
                    step.check_time()
            finally:
                thread.budget = outer
                if step.readers:
                    step.readers = {}
        except (StepOverflow, XQueryError, MemoryError, Interrupt) as cause:
            self._undo()
            while self._changed_keys:
                keys, rows = self._changed_keys.pop()
                keys.toggle(rows)
            step.abandon()
            if isinstance(cause, StepOverflow):
                raise
            raise (self._out_of_time(cause) if budget.is_spent else placed(cause)) from None

    def _fill_chunk(self, size: int, room: int) -> int:
        """Returns the number of rows that it has read."""
        number, atom, last = self.cursor
        self._step.room = room
        if not self._filled:  # Each clause is recursive, so the views stay empty.
            self._move(None)
            return 0
        if number < len(self._key_tables):
            return self._fill_keys(size, room)
        clause = self._filled[number - len(self._key_tables)]
        positive = [place for place, each in enumerate(clause.atoms) if not each.negation]
        driver: list[tuple[Row, int]] = [((), 1)]
        if positive:
            atom = max(positive, key=lambda place: clause.tables[place].size) if last is None else atom
            rows = islice(clause.tables[atom].scan(None if last is None else tuple(last)), size)
            driver = [(row, value if clause.atoms[atom].is_weighted else 1) for row, value in rows]
        matches = clause.run(atom if positive else len(clause.atoms), driver)
        self._attempt(lambda found: self._add(clause, found), matches, room)
        self._finish({})
        if positive and len(driver) == size:
            self._move((number, atom, driver[-1][0]))
        else:
            self._move(None if clause is self._filled[-1] else (number + 1, 0, None))
        self._step.report_failures()
        return len(driver)

    def _fill_keys(self, size: int, room: int) -> int:
        number, _, last = self.cursor
        _, keys = self._key_tables[number]
        rows = [row for row, _ in islice(keys.source.scan(None if last is None else tuple(last)), size)]
        self._attempt(partial(self._update_keys, keys), rows, room)
        self._changed_keys = []
        self._move((number, 0, rows[-1]) if len(rows) == size else (number + 1, 0, None))
        return len(rows)

    def _move(self, cursor: Cursor) -> None:
        self.cursor = cursor
        number, atom, last = cursor or (len(self._key_tables) + len(self._filled), 0, None)
        for place, clause in enumerate(self._filled, len(self._key_tables)):
            clause.window = (atom, tuple(last)) if place == number and last is not None else None
            clause.is_active = place < number or clause.window is not None

    def _names(self) -> str:
        return ", ".join(dict.fromkeys(clause.view for clause in self._clauses))

    def _too_many_rows(self) -> XQueryError:
        hint = "" if len(self._filled) == len(self._clauses) else "; is its recursion endless?"
        problem = f"one step touches more than {self._step.max_rows:,} rows of {self._names()} (qs:max-step-rows){hint}"
        return XQueryError(TOO_MANY_ROWS, problem)

    def _out_of_time(self, cause: BaseException) -> XQueryError:
        problem = f"the view {self._names()} has used up its limit of CPU time"
        return XQueryError("DQLM0001", problem, placed(cause).position)
