"""What compiled rules need from whoever runs them, and the updates they hand back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import msgspec

from dqlang.errors import Position

if TYPE_CHECKING:
    from dqlang.context import Evaluation
    from dqlang.runtime.summaries import Index, State, Summary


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

    The sequences are lazy: their length and their two ends cost the same however long they are.
    """

    def slice(self, slicing: str, key: str) -> Sequence[HostMessage]: ...

    def queue(self, name: str) -> Sequence[HostMessage]: ...

    def dynamic_queue(self, name: str) -> Sequence[HostMessage]: ...

    def summary(self, summary: "Summary", key: str, ev: "Evaluation") -> "State":
        """What `summary.over` would give for the slice with this key or, with the empty key, for the queue."""

    def with_seqnos(self, seqnos: Iterable[int]) -> Sequence[HostMessage]: ...

    def indexed(self, index: "Index", entries: Collection[str], ev: "Evaluation") -> Sequence[HostMessage]:
        """At least those messages of the index's queue that have one of the entries."""


class Enqueue(msgspec.Struct):
    """One new message. `body` is a well-formed document with one element."""

    queue: str
    body: bytes
    properties: Mapping[str, str] | None = None
    due: int | None = None
    """From `with delay` or `with at`, in microseconds since 1970."""
    dynamic: bool = False
    position: Position | None = None


class Delete(msgspec.Struct):
    message: HostMessage


class CreateQueue(msgspec.Struct):
    name: str
    queue_class: str


class DestroyQueue(msgspec.Struct):
    name: str


Update = Enqueue | Delete | CreateQueue | DestroyQueue
