"""The interface through which an engine keeps views up to date."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from dqlang.errors import XQueryError
from dqlang.tables.schema import Row
from dqlang.tables.storage import HostTable

Changes: TypeAlias = dict[str, dict[Row, int]]
"""The net changes of one step, by table. A weight is the number of copies added, or minus the number removed."""
TableOpener: TypeAlias = Callable[[str, str], HostTable]
"""Gives a table by its name and its part. The part "" is the visible table, and the others are private to a view."""
ErrorReporter: TypeAlias = Callable[[str, XQueryError], None]
"""Takes the name of a view, and the error of one of its matches or groups."""
Cursor: TypeAlias = Any
"""How far a fill has come, as a MessagePack value. It is `None` once the views are complete."""

FILL_START: Cursor = (0, 0, None)
"""The cursor of views whose tables are still empty."""


class Maintainer(Protocol):
    """A maintainer keeps the views of one stratum up to date.

    A step or a chunk of a fill that outgrows its limit of rows or of time is undone, and raises `XQueryError`.
    """

    cursor: Cursor

    def apply(self, changes: Changes) -> None:
        """Follows one step, which the inputs' tables hold already. It adds the changes of its views, if any."""

    def fill(self, max_rows: int) -> bool:
        """Takes in up to so many more rows of an input, and returns whether the views are complete."""


class Stratum(Protocol):
    """A stratum is one view, or all the views that use each other, in compiled form."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def inputs(self) -> tuple[str, ...]:
        """The tables outside the stratum that it reads."""

    @property
    def plan(self) -> tuple[str, ...]:
        """The lines that `demaq check --explain` prints."""

    def open(self, table: TableOpener, report: ErrorReporter, max_rows: int, cursor: Cursor) -> Maintainer:
        """Asks for all tables and indexes that it needs. `max_rows` is the limit for one step."""
