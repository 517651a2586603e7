"""What the home task stores beside the rows of relations and views: their catalog, and their version.

A stored table has an id. That of a relation or a view is `NAME/NUMBER`, with a new number for each definition, and that
of one of its private tables is `NAME/NUMBER/PART`.
"""

import enum
import re
from typing import Any, NamedTuple, Self

import msgspec

from dqlang.errors import Error
from dqlang.tables.schema import Column, Row, TableKind

CATALOG = "/catalog"
"""The id of the table that maps `(name,)` to the `TableEntry` of each relation and view."""
VERSION = "/version"
"""The id of the table that maps `("",)` to the `Version` of all tables."""

BOOKMARKS = "/bookmarks"
"""The id of the table that maps `("",)` to the home's `Bookmarks`."""
ORIGINS = "/origins"
"""The end of the id of each table of `RowOrigins`. Neither a replica nor a migration needs them."""

_OFFSET_BITS = 48
_VERSION_TEXT = re.compile(r"([0-9a-f]{1,16})-([0-9a-f]{1,16})")


def position_of(generation: int, offset: int) -> int:
    """Numbers a place in the home task's inbox. Each migration starts a generation, whose positions are higher."""
    return generation << _OFFSET_BITS | offset


class Version(NamedTuple):
    """A version names a state of all relations and views. Users see it as an opaque string."""

    position: int = 0
    """The state holds all steps that stand before this position in the home task's inbox."""
    steps: int = 0
    """The number of steps that it holds. The version of an acknowledged batch says 0, since that is not yet known."""

    def __str__(self) -> str:
        return f"{self.position:x}-{self.steps:x}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _VERSION_TEXT.fullmatch(text)):
            raise Error(f"{text[:50]!r} is no version")
        return cls(int(match[1], 16), int(match[2], 16))

    def covers(self, other: "Version") -> bool:
        """The position comes first, since the steps start again at 0 if a migration removes all tables."""
        return self >= other


class TableStatus(enum.StrEnum):
    """A table's status says whether it can be read."""

    READY = "ready"
    FILLING = "filling"
    FAILED = "failed"


class TableEntry(msgspec.Struct, array_like=True, frozen=True):
    """A table entry tells readers where the rows of a relation or a view are, and whether they may be read."""

    id: str
    kind: TableKind
    columns: tuple[Column, ...]
    digest: str
    """A digest of its definition, and of all that lies under it."""
    status: TableStatus
    error: str = ""
    """Why it has failed."""


class TableDefinition(NamedTuple):
    """A table definition names the stored table of a relation or a view as it once was defined."""

    id: str
    columns: tuple[Column, ...]


class Feed(msgspec.Struct, array_like=True):
    """A feed says which rows a `changes of` queue has been told of."""

    table: str
    told: TableDefinition
    """The queue knows these rows, apart from the difference to `target` that the cursor has passed."""
    target: TableDefinition | None = None
    """A later definition, while the difference is being sent: first the removed rows, and then the added ones."""
    is_adding: bool = False
    cursor: Row | None = None


class Bookmarks(msgspec.Struct, array_like=True):
    """Bookmarks say how far the home has come with its long jobs. A migration carries them with the tables."""

    last_number: int = 0
    """The number in the newest table id."""
    cursors: dict[str, Any] = {}
    """The cursor of each fill that has begun, by the id of its first table."""
    feeds: dict[str, Feed] = {}
    """By queue."""
    reported: dict[str, str] = {}
    """For each table, the digest of the definition whose failed rows and matches have been reported."""


class SourceFill(msgspec.Struct, array_like=True):
    """A source's fill says by which definition a task makes the rows of a history relation, and how far it has come."""

    digest: str
    fill: int
    is_complete: bool = False
    last_seqno: int = 0
    """The fill covers the messages up to this one. Later ones send their rows as they arrive."""
    cursors: dict[str, int] = {}
    """The last seqno that the fill has taken from each queue."""


class RowOrigins(msgspec.Struct, array_like=True):
    """Row origins are the rows that one source has sent for a history relation since it began a fill, by message."""

    id: str
    digest: str
    fill: int
    is_complete: bool = False


class HomeState(msgspec.Struct, array_like=True):
    """The home's state holds what is true of one layout only, so a migration drops it."""

    generation: int | None
    """`None` while the inbox holds what a migration has carried."""
    origins: dict[str, dict[str, RowOrigins]] = {}
    """By relation and source."""
    is_refilling: bool = False
    """After a migration, tables are being filled under the definitions that they had. Such a fill repeats no error and
    sends only a net difference, so steps wait for it."""
