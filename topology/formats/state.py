"""The keys and values of a task's state, which is all that it stores beside its history."""

import msgspec

from topology.formats.messages import Message, Tagged
from topology.formats.schedules import ScheduleState
from topology.formats.tables import TableStatus


class Timer(Tagged, tag=24, frozen=True):
    """A timer holds an admitted message of an echo queue until it is due."""

    message: Message
    due: int

    @property
    def queue(self) -> str:
        return self.message.queue


class Progress(msgspec.Struct):
    """The progress of a task: how far it has come. It is the last record of each of the task's transactions."""

    inbox: int = 0
    inputs: dict[str, dict[int, int]] = msgspec.field(default_factory=dict, name="foreign")
    """The next offset to read, by topic and partition."""
    seqno: int = msgspec.field(default=0, name="stamp")
    waiting: int = 0
    next_due: int | None = None
    """When the first timer fires."""
    next_expiry: int | None = None
    timers: int = 0
    last_read: dict[str, dict[int, tuple[str, int]]] = {}
    """For each position in `inputs`: the id of the topic that it refers to, and the last record's timestamp."""
    ends: dict[str, int] = {}
    """For the task's histories and outboxes: an offset that the topic reaches, unless it has lost records."""
    written: dict[str, int] | None = None
    """The number of records that this transaction has written to each history that rules read, just below its end."""
    is_filling: bool = False
    """The task has relations or views to fill, or a `changes of` queue to bring up to date."""
    tables: dict[str, tuple[TableStatus, int]] = {}
    """In the home task: the status and the number of rows of each relation and view."""
    definitions: str = ""
    """In the home task on Kafka: a digest of the source of the relations and views that it runs."""
    indexed_timers: tuple[str, ...] = ()
    """The echo queues whose timers have an index by message."""
    timer_index_cursor: bytes | None = None
    """While that index is being built: the key of the first timer that it may lack."""
    schedules: dict[str, ScheduleState] = {}
    """In the task that runs the schedules."""
    is_firing: bool = False
    """A `FireDue` waits in the task's inbox."""

    @property
    def next_tick(self) -> int | None:
        """When the first schedule fires."""
        return min((state.next_due for state in self.schedules.values() if state.next_due), default=None)

    @property
    def next_timer_or_tick(self) -> int | None:
        return min((due for due in (self.next_due, self.next_tick) if due is not None), default=None)


class StateKind:
    """A state kind is the first byte of a key in a task's state. The comments say what follows, and the value."""

    PROGRESS = b"p"  # nothing: Progress
    WAITING = b"w"  # place in the pending queue: Command
    ARRIVING = b"a"  # id of a batch and place in it: BatchPart
    TIMER = b"t"  # due time and seqno: Timer
    TIMER_INDEX = b"i"  # timestamp and id of a timer's message: the timer's due time and seqno
    DYNAMIC_QUEUE = b"d"  # name: class name
    SEEN = b"o"  # id: nothing
    FORGET = b"f"  # time, and an id or the key of a retry mark: nothing
    RETRIED = b"r"  # id of an error: when it was retried, or nothing
    ERASED = b"e"  # see ErasureRow
    SOURCE = b"s"  # nothing: a SourceFill by relation
    HOME = b"h"  # nothing: HomeState


class ErasureRow:
    """The rows by which a task remembers erased messages. The comments say what follows the prefix, and the value."""

    MARK = StateKind.ERASED + b"m"  # id: nothing
    EXPIRY = StateKind.ERASED + b"x"  # time and id: nothing


JOB_SPACING = 1 << 32
"""The places of two jobs in a pending queue lie about this far apart, which is all that the store says about jobs."""


def begins_job(place: int, previous: int) -> bool:
    """Whether a pending command belongs to another job than the one stored before it."""
    return place - previous > JOB_SPACING // 2


def ordered(number: int) -> bytes:
    """Eight bytes that sort as the signed number does."""
    return (number + (1 << 63)).to_bytes(8, "big")


def unordered(data: bytes) -> int:
    """The number that `ordered` put at the start of `data`."""
    return int.from_bytes(data[:8], "big") - (1 << 63)
