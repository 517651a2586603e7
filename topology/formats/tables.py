"""What the home task stores beside the rows of relations and views: their catalog, and their version.

A stored table has an id. That of a relation or a view is `NAME/NUMBER`, where the number counts its definitions, and
that of one of its private tables is `NAME/NUMBER/PART`.
"""

import enum
import re
from typing import NamedTuple, Self

import msgspec

from dqlang.errors import Error
from dqlang.tables.schema import Column, TableKind

CATALOG = "/catalog"
"""The id of the table that maps `(name,)` to the `TableEntry` of each relation and view."""
VERSION = "/version"
"""The id of the table that maps `("",)` to the `Version` of all tables."""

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
        return self.position >= other.position and self.steps >= other.steps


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
