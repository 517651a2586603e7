"""The stored formats. Fields are positional: add new ones at the end, with a default, and never reorder them."""

import enum
import hashlib
import os
from typing import NamedTuple

import msgspec

from topology.formats.versions import FormatMismatch
from topology.model.application import DYNAMIC

_RECORD_VERSION = 1
EPOCH_DIGITS = 12
_HEADER_BYTES = 1 + EPOCH_DIGITS // 2


class Action(enum.IntEnum):
    ENQUEUE = 0
    CREATE_QUEUE = 1
    DESTROY_QUEUE = 2
    REDELIVER = 3
    MIRROR = 4
    """The body holds the changes of one transaction to a broadcast history: messages, `LEAVE`s and `REMOVE`s."""
    LEAVE = 5
    """The stored message with this queue and id falls out of the slicings in `left`."""
    REMOVE = 6
    UNMARK = 7
    """The body lists errors that have left the history, and whose retry marks may go."""
    UNMARK_EVERYWHERE = 8
    """The same from outside. The task that gets it tells all tasks."""


class BatchMark(NamedTuple):
    """Ties a hop to the others that its trigger sends to the same task; see `topology.messages.batches`."""

    id: str
    is_last: bool


class Attempt(NamedTuple):
    """The retry of a rule that runs on a package, while generated rules make that package anew."""

    error: str
    rule: str


class Message(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A message on its way to its task and, once stamped, in the history."""

    id: str
    queue: str
    body: bytes
    properties: dict[str, str]
    keys: dict[str, str]
    cause: str
    """The id of the outside message that it stems from."""
    sent: int
    """When that message was sent or, after a timer, when the timer was due. Times are microseconds since 1970."""
    time: int = 0
    """Set when its turn comes. A copy, a mirror and an unpacked message have their original's, and a new seqno."""
    seqno: int = 0
    parent: str = ""
    source: str = ""
    """The parent's queue."""
    rule: str = ""
    """The rule that made it or, for an error, the rule that failed."""
    visited_queues: tuple[str, ...] = ()
    """The distinct queues of its ancestors."""
    loop_count: int = 0
    """How often its chain has come back to a queue of the trail."""
    due: int | None = None
    left: tuple[str, ...] = ()
    """The slicings that `require` has taken it out of."""
    action: Action = Action.ENQUEUE
    is_error: bool = False
    silent: bool = False
    """Joins the history, but triggers no rule."""
    once: bool = False
    """Dropped if its task has lately admitted the same id."""
    retry: str = ""
    """The id of the error that it makes up for. A task takes one retry of an error, and drops all later ones."""
    only_rule: str = ""
    """It has had its turn, and comes back for this rule alone."""
    failed: "Message | None" = None
    """In an error message: the message that failed; see `topology.messages.retries`."""
    is_mirror: bool = False
    """It stands in the history for a broadcast message that another task holds."""
    packed: dict[str, dict[str, bytes]] | None = None
    """The slices that came with it, by slicing and key; see `workers.engine.packages`."""
    batch: BatchMark | None = None
    """Set only between the sender's commit and the receiver's line."""
    former_cuts: tuple[tuple[str, str], ...] = ()
    """The slicings and keys that it had left before a change took them away. A change back finds it left again."""
    is_answer: bool = False
    """A partner sent it, so it comes from outside although it has a parent."""
    attempt: Attempt | None = None
    rule_at: str = ""
    """Until it enters a dynamic queue: the place of its rule, which that queue's group may not know."""

    @property
    def shown_queue(self) -> str:
        """The queue as users name it, which for a dynamic queue is not the hidden one."""
        return self.properties["queue"] if self.queue == DYNAMIC else self.queue

    def onward_visited_queues(self) -> tuple[str, ...]:
        """The trail of a message that stems from this one."""
        return self.visited_queues if self.queue in self.visited_queues else (*self.visited_queues, self.queue)

    def dynamic_key(self) -> dict[str, str]:
        """The part of `keys` that no change to the application affects."""
        return {DYNAMIC: self.keys[DYNAMIC]} if DYNAMIC in self.keys else {}


class Progress(msgspec.Struct):
    """How far a task has come. It is the last record of each of the task's transactions."""

    inbox: int = 0
    foreign: dict[str, dict[int, int]] = {}
    """The next offset to read, by topic and partition."""
    seqno: int = msgspec.field(default=0, name="stamp")
    waiting: int = 0
    next_due: int | None = None
    """When the first timer fires."""
    next_expiry: int | None = None
    timers: int = 0
    last_read: dict[str, dict[int, tuple[str, int]]] = {}
    """For each position in `foreign`: the id of the topic that it refers to, and the last record's timestamp."""
    ends: dict[str, int] = {}
    """For the task's histories and outboxes: an offset that the topic reaches, unless it has lost records."""
    written: dict[str, int] | None = None
    """The number of records that this transaction has written to each history that rules read, just below its end."""


class StateKind:
    """The first byte of a key in a task's state, what follows it, and the value."""

    PROGRESS = b"p"  # nothing: Progress
    WAITING = b"w"  # place in line: Message
    ARRIVING = b"a"  # id of a batch and place in it: Message
    TIMER = b"t"  # due time and seqno: Message
    DYNAMIC_QUEUE = b"d"  # name: class name
    SEEN = b"o"  # id: nothing
    FORGET = b"f"  # time, and an id or the key of a retry mark: nothing
    RETRIED = b"r"  # id of an error: when it was retried, or nothing


class Record(msgspec.Struct, gc=False):
    """What a task writes to Kafka. A negative partition leaves the choice to the key."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, str | bytes | None]] | None = None
    timestamp: int = 0
    """In milliseconds since 1970. Zero stands for the time of writing."""


class Codec:
    """Writes values behind the format version and the layout epoch, and reads only such values.

    Without an epoch it reads the values of every layout.
    """

    def __init__(self, epoch: str | None = None) -> None:
        version = bytes([_RECORD_VERSION])
        self._header = version + bytes.fromhex(epoch or "0" * EPOCH_DIGITS)
        self._expected = self._header if epoch else version
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode_envelope = msgspec.msgpack.Decoder(Message).decode

    def encode(self, value: object) -> bytes:
        return self._header + self._encode(value)

    def envelope(self, data: bytes) -> Message:
        return self._decode_envelope(self._payload(data))

    def envelopes(self, data: bytes) -> list[Message]:
        return msgspec.msgpack.decode(self._payload(data), type=list[Message])

    def progress(self, data: bytes) -> Progress:
        return msgspec.msgpack.decode(self._payload(data), type=Progress)

    def text(self, data: bytes) -> str:
        return msgspec.msgpack.decode(self._payload(data), type=str)

    def time(self, data: bytes) -> int | None:
        time: int | None = msgspec.msgpack.decode(self._payload(data), type=int | None)
        return time

    def _payload(self, data: bytes) -> bytes:
        if not data.startswith(self._expected):
            raise FormatMismatch(
                f"found a record of format {data[:1].hex()} and layout {data[1:_HEADER_BYTES].hex()}, "
                f"but this is format {_RECORD_VERSION:02x} and layout {self._header[1:].hex()}"
            )
        return data[_HEADER_BYTES:]


ANY_LAYOUT = Codec()


def history_key(message: Message) -> bytes:
    """Unique for each message, so that compaction drops only what has left the history."""
    for slice_key in message.keys.values():
        return f"{slice_key[:200]}/{message.id}/{message.seqno}".encode()
    return f"/{message.id}/{message.seqno}".encode()


def ordered(number: int) -> bytes:
    """Eight bytes that sort as the signed number does."""
    return (number + (1 << 63)).to_bytes(8, "big")


def unordered(data: bytes) -> int:
    """The number that `ordered` put at the start of `data`."""
    return int.from_bytes(data[:8], "big") - (1 << 63)


def new_id() -> str:
    return os.urandom(16).hex()


def derived_id(origin: str) -> str:
    """The same id for the same origin, so that a replay gives the same ids."""
    return hashlib.blake2s(origin.encode()).hexdigest()[:32]
