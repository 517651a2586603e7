"""The request to erase a slice, and its result. Their fields are public, as `--json` and the API show them."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

ReportedPlace = Literal[
    "history", "copy", "mirror", "package", "timer", "waiting", "outbox", "reply", "dynamic-queue", "rows", "sent"
]

Reason = Literal[
    "in-slice",
    "error",
    "derived",
    "derived-in-other-slice",
    "could-return",
    "kept",
    "origin",
    "undecided",
    "unprocessed",
    "holds-key",
    "notice",
    "client-rows",
    "failed-view",
    "output-topic",
    "delivery",
    "reply",
]


class EraseRequest(Struct, tag="Erase"):
    """A request to erase a slice."""

    slicing: str
    key: str
    derived: bool = False
    keep: list[str] = []
    dry_run: bool = False


class ErasureEntry(Struct, frozen=True):
    """An entry counts the messages of one queue, or the rows of one table, that are in one place for one reason."""

    name: str
    place: ReportedPlace
    reason: Reason
    count: int | None
    """`None` if nothing is stored that would tell."""


class Erasure(Struct, tag="erased"):
    """An erasure says what has been removed, what has been spared, and what had left Demaq before."""

    removed: list[ErasureEntry]
    spared: list[ErasureEntry]
    left: list[ErasureEntry]
    dry_run: bool
    gone_by: datetime | None
    """The time by which the removed bytes have left all files. `None` after a dry run."""
