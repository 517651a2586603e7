"""The interface between compiled rules and the engine that runs them: messages and history in, updates out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import msgspec

from dqlang.errors import Position
from dqlang.tables.schema import Row


class HostMessage(Protocol):
    """A message as rules see it."""

    @property
    def id(self) -> str: ...

    @property
    def queue(self) -> str: ...

    @property
    def body(self) -> bytes: ...

    @property
    def properties(self) -> dict[str, str]:
        """`qs:property("queue")` is the entry `queue` if there is one (a dynamic queue), else the field."""

    @property
    def keys(self) -> dict[str, str]:
        """The message's key in each slicing where it has one."""

    @property
    def time(self) -> int:
        """What `qs:timestamp` gives, in microseconds since 1970."""

    @property
    def seqno(self) -> int:
        """The place in history order; unique among the messages of one evaluation."""


class HostHistory(Protocol):
    """One snapshot of the history, oldest first.

    The sequences are lazy: their length and their two ends cost the same however long they are. Compiled
    rules need the two further methods of `dqlang.runtime.summaries.SummarizedHistory`.
    """

    def slice(self, slicing: str, key: str) -> Sequence[HostMessage]: ...

    def queue(self, name: str) -> Sequence[HostMessage]: ...

    def dynamic_queue(self, name: str) -> Sequence[HostMessage]: ...

    def with_seqnos(self, seqnos: Iterable[int]) -> Sequence[HostMessage]: ...


class HostTables(Protocol):
    """The relations and views, as they are once the trigger's own rows are in."""

    def rows(self, name: str, columns: tuple[int, ...], key: Row) -> Iterable[Row]:
        """The rows that have these cells in these columns, each once, in any order. The columns ascend."""


class EnqueueUpdate(msgspec.Struct):
    """One new message. `body` is a well-formed document with one element."""

    queue: str
    body: bytes
    properties: Mapping[str, str] | None = None
    due: int | None = None
    """From `with delay` or `with at`, in microseconds since 1970."""
    dynamic: bool = False
    position: Position | None = None


class DeleteUpdate(msgspec.Struct):
    """The removal of a message from the history."""

    message: HostMessage


class CreateQueueUpdate(msgspec.Struct):
    """The creation of a dynamic queue."""

    name: str
    queue_class: str


class DestroyQueueUpdate(msgspec.Struct):
    """The removal of a dynamic queue."""

    name: str


Update = EnqueueUpdate | DeleteUpdate | CreateQueueUpdate | DestroyQueueUpdate
