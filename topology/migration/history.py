"""Applies the `require` conditions of the new slicings to the old history."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.migration.losses import Loss
from topology.model.compiled import CompiledApplication

_TABLES = """
CREATE TABLE placed (
    place INTEGER PRIMARY KEY, task_group TEXT, task_partition INTEGER, held TEXT, was_cut INTEGER, record BLOB
);
CREATE TABLE members (slicing TEXT, key TEXT, place INTEGER);
CREATE TABLE fallen (place INTEGER, slicing TEXT, PRIMARY KEY (place, slicing)) WITHOUT ROWID;
"""
_REASONS = {True: "in no slice after the change to {}", False: "cut from their slices of {}"}


class _Row(NamedTuple):
    task: Address
    message: Message
    is_gone: bool
    cause: str | None
    """The changed slicing that takes it out of the history, or out of a slice that it was in."""


class NewHistory:
    """The new history takes the messages of all tasks in history order, and gives back those that stay."""

    def __init__(self, scratch: sqlite3.Connection, compiled: CompiledApplication, changed: set[str]) -> None:
        """The `require` of each `changed` slicing is evaluated once for each slice, as after its latest append."""
        self._scratch = scratch
        self._changed = changed
        # A copy that has left only some of its slices has not told its original.
        due = changed.union(*(queue.copy_slicings for queue in compiled.application.queues.values()))
        self._conditions = {name: holds for name, holds in compiled.code.requires.items() if name in due}
        scratch.executescript(_TABLES)

    def append(self, task: Address, message: Message, held: Collection[str]) -> None:
        """`held` names the slicings in whose slices the message was before the change."""
        row = (*task, " ".join(self._changed.intersection(held)), bool(message.cut_from), ANY_LAYOUT.encode(message))
        place = self._scratch.execute("INSERT INTO placed VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        for slicing, key in message.keys.items():
            if slicing in self._conditions and slicing not in message.cut_from:
                self._scratch.execute("INSERT INTO members VALUES (?, ?, ?)", (slicing, key, place))

    def cut(self) -> list[Loss]:
        """Enforces the conditions, after the last `append`. Gives the losses that the changed slicings cause."""
        self._enforce_conditions()
        numbers: Counter[tuple[str, str, bool]] = Counter()
        for row in self._rows("WHERE was_cut OR place IN (SELECT place FROM fallen)"):
            if row.cause:
                numbers[row.message.queue, row.cause, row.is_gone] += 1
        return [
            Loss(queue, "stored message{}", number, _REASONS[is_gone].format(slicing), slicing)
            for (queue, slicing, is_gone), number in numbers.items()
        ]

    def remaining(self) -> Iterator[tuple[Address, Message]]:
        return ((row.task, row.message) for row in self._rows("ORDER BY place") if not row.is_gone)

    def _rows(self, clause: str) -> Iterator[_Row]:
        cut = "SELECT group_concat(slicing, ' ') FROM fallen WHERE fallen.place = placed.place"
        rows = self._scratch.execute(f"SELECT task_group, task_partition, held, record, ({cut}) FROM placed {clause}")
        for group, partition, held, record, slicings in rows:
            message, fallen = ANY_LAYOUT.message(record), (slicings or "").split()
            message = replace(message, cut_from=(*message.cut_from, *fallen))
            causes = [*(name for name in fallen if name in self._changed), *held.split()]
            is_gone = bool(message.cut_from and (fallen or causes)) and message.slice_keys.keys() <= {*message.cut_from}
            if not is_gone:
                causes = [name for name in fallen if name in held.split()]
            yield _Row(Address(group, partition), message, is_gone, causes[0] if causes else None)

    def _enforce_conditions(self) -> None:
        members = self._scratch.execute("SELECT * FROM members ORDER BY slicing, key, place DESC")
        for (slicing, _), rows in groupby(members, key=lambda row: row[:2]):
            places = (place for _, _, place in rows)
            if self._find_suffix(slicing, places):
                self._scratch.executemany("INSERT INTO fallen VALUES (?, ?)", ((place, slicing) for place in places))

    def _find_suffix(self, slicing: str, newest_first: Iterable[int]) -> bool:
        """Takes places until the condition holds for their messages. A slice whose condition fails stays whole."""
        suffix: list[Message] = []
        evaluation = None
        for place in newest_first:
            suffix.insert(0, self._load(place))
            evaluation = evaluation or Evaluation(suffix[-1], None, suffix[-1].time)
            try:
                if self._conditions[slicing](evaluation, suffix):
                    return True
            except XQueryError:
                break  # The next append meets the same error, and reports it.
        return False

    def _load(self, place: int) -> Message:
        (record,) = self._scratch.execute("SELECT record FROM placed WHERE place = ?", (place,)).fetchone()
        # An evaluation tells messages apart by their seqnos, which old tasks may share.
        return replace(ANY_LAYOUT.message(record), seqno=place)
