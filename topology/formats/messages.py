"""Messages as the history keeps them, and their ids.

The fields of an `array_like` struct are positional: add new ones at the end, with a default, and never reorder them.
"""

import hashlib
import os
from typing import NamedTuple

import msgspec

DYNAMIC = "demaq.dynamic"
"""The hidden queue that holds the messages of all dynamic queues, and the slicing that tells those queues apart."""

Package = dict[str, dict[str, bytes]]
"""The slices that travel with a message, by slicing and key."""


class Tagged(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A value that is stored as an array, whose first item is a number that tells its type. No number is reused."""


class Attempt(NamedTuple):
    """An attempt is the retry of a rule that runs on a package, while generated rules make that package anew."""

    error: str
    rule: str


class Lineage(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A lineage says how a message came about. That of an external message is empty."""

    parent: str = ""
    """The id of the message that it was made from."""
    source: str = ""
    """The parent's queue."""
    rule: str = ""
    """The rule that made it or, for an error, the rule that failed."""
    visited_queues: tuple[str, ...] = ()
    """The distinct queues of its ancestors."""
    loop_count: int = 0
    """How often its chain has come back to one of the visited queues."""
    attempt: Attempt | None = None
    is_answer: bool = False
    """It is a remote system's response or a mail's attachment, and so is external although it has a parent."""


class Message(Tagged, tag=0, frozen=True):
    """A message with all that the history keeps of it. `topology.formats.commands` says what a task is to do with one.

    Its properties and keys are completed before it is enqueued. A task that admits it sets `time` and `seqno`.
    """

    id: str
    queue: str
    body: bytes
    properties: dict[str, str]
    keys: dict[str, str]
    """Its key in each slicing where it has one."""
    cause: str
    """The id of the external message that it stems from."""
    sent: int
    """When that message was sent or, after a timer, when the timer was due. Times are microseconds since 1970."""
    lineage: Lineage = Lineage()
    time: int = 0
    """When it was admitted. A copy, a mirror and an unpacked message keep the time of their original."""
    seqno: int = 0
    """Its place in the history of its task."""
    cut_from: tuple[str, ...] = ()
    """The slicings whose `require` has cut it from its slice."""
    former_cuts: tuple[tuple[str, str], ...] = ()
    """The slicings and keys that it was cut from before a change removed them. A change back restores the cuts."""
    retry: str = ""
    """The id of the error whose retry has brought it here."""
    error: "ErrorDetails | None" = None
    is_mirror: bool = False
    """It stands in the history for a broadcast message that another task holds."""

    @property
    def correlation(self) -> str:
        return self.properties.get("correlation", "")

    @property
    def dynamic_queue(self) -> str | None:
        """The name of the dynamic queue that it is in, or `None` if it is in a declared queue."""
        return self.properties["queue"] if self.queue == DYNAMIC else None

    @property
    def slice_keys(self) -> dict[str, str]:
        """Its keys in the declared slicings."""
        return {slicing: key for slicing, key in self.keys.items() if slicing != DYNAMIC}

    @property
    def shown_queue(self) -> str:
        """The queue as users name it, which for a dynamic queue is not the hidden one."""
        return self.dynamic_queue or self.queue

    @property
    def is_error(self) -> bool:
        return self.error is not None

    @property
    def is_silent(self) -> bool:
        """Whether it joins the history without triggering a rule."""
        return self.error is not None and self.error.is_secondary

    @property
    def failed_step(self) -> "FailedStep | None":
        return self.error.step if self.error else None

    @property
    def failed(self) -> "Message | None":
        """The message that an error is about, perhaps without its body; see `topology.messages.retries`."""
        return step.message if (step := self.failed_step) else None

    def onward_visited_queues(self) -> tuple[str, ...]:
        """The visited queues of a message that stems from this one."""
        visited = self.lineage.visited_queues
        return visited if self.queue in visited else (*visited, self.queue)

    def without_body(self) -> "Message":
        return msgspec.structs.replace(self, body=b"")

    def dynamic_key(self) -> dict[str, str]:
        """The part of `keys` that no change to the application affects."""
        return {DYNAMIC: self.keys[DYNAMIC]} if DYNAMIC in self.keys else {}


class FailedEnqueue(Tagged, tag=20, frozen=True):
    """The message was refused before it entered its queue. The next three fields are those of its `Enqueue`."""

    message: Message
    due: int | None = None
    package: Package | None = None
    rule_at: str = ""
    raw_type: str | None = None
    """If the body is a payload that its format could not decode, the content type that came with it."""


class FailedRule(Tagged, tag=21, frozen=True):
    """A rule failed for the message."""

    message: Message
    rule: str
    package: Package | None = None


class FailedDelivery(Tagged, tag=22, frozen=True):
    """The remote system did not take the message."""

    message: Message


class FailedRequire(Tagged, tag=23, frozen=True):
    """The `require` condition of a slice failed when the message joined it."""

    message: Message


FailedStep = FailedEnqueue | FailedRule | FailedDelivery | FailedRequire


class ErrorDetails(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Error details are what an error message holds beside its XML."""

    step: FailedStep | None
    """What a retry repeats. A copy and a mirror of the error do without it."""
    is_secondary: bool = False
    """The error arose while another was handled. It triggers no rule, so that errors cannot loop."""

    def without_step(self) -> "ErrorDetails":
        return ErrorDetails(None, self.is_secondary)


def new_id() -> str:
    """Its last digit is fixed, so that it never looks like the id of a request that a caller waits for."""
    return os.urandom(16).hex()[:-1] + "f"


def derived_id(origin: str) -> str:
    """The same id for the same origin, so that a replay gives the same ids."""
    return hashlib.blake2s(origin.encode()).hexdigest()[:32]
