"""Commands: what a task is asked to do. They stand in its inbox and in its pending queue.

Every command tells the `queue` that it concerns, and its `size`: roughly the bytes that it carries.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from dqlang.tables.schema import Row
from topology.formats.messages import DYNAMIC, Message, Package, Tagged
from topology.formats.plan import Address
from topology.formats.schedules import ScheduleDefinition

_ID_BYTES = 32
_OVERHEAD_BYTES = 300


class MessageCommand(Tagged, frozen=True):
    """A command that carries one message."""

    message: Message

    @property
    def queue(self) -> str:
        return self.message.queue

    @property
    def size(self) -> int:
        return len(self.message.body)


class AdmitCommand(MessageCommand, frozen=True):
    """A command to admit a message: it joins the history of its queue, and its rules run."""

    due: int | None = None
    """For an echo queue: when its timer fires."""
    package: Package | None = None
    """The slices that its rules see in place of the task's own."""
    rule_at: str = ""
    """For a dynamic queue: the position of the sending rule, which an error names if there is no such queue."""


class Enqueue(AdmitCommand, tag=1, frozen=True):
    """Admits a new message."""


class EnqueueOnce(MessageCommand, tag=2, frozen=True):
    """Admits an external message, unless the task has lately taken one with the same id."""


class EnqueueEntry(EnqueueOnce, tag=63, frozen=True):
    """Checks and forwards a feed's entry, unless the task has ever taken it. One task gets all entries of a queue."""

    omitted_bytes: int = 0
    """The size of an entry that is too large for a message, and so comes as an empty element."""


class Resubmit(AdmitCommand, tag=3, frozen=True):
    """Admits a message that was refused before."""


class RetryRule(MessageCommand, tag=4, frozen=True):
    """Runs one rule again for a message that has been admitted."""

    rule: str
    package: Package | None = None


class Redeliver(MessageCommand, tag=5, frozen=True):
    """Puts an admitted message into its outbox again."""


RetryCommand = Resubmit | RetryRule | Redeliver
"""These make up for the error that `message.retry` names. A task applies the first for an error, and drops the rest."""


class QueueCommand(Tagged, frozen=True):
    """A command that a rule gives for a dynamic queue."""

    name: str
    correlation: str
    sent: int
    """These two are those of the rule's trigger."""

    @property
    def queue(self) -> str:
        return DYNAMIC

    @property
    def size(self) -> int:
        return len(self.name) + len(self.correlation)


class CreateQueue(QueueCommand, tag=6, frozen=True):
    """Creates a dynamic queue, unless it exists."""

    queue_class: str


class DestroyQueue(QueueCommand, tag=7, frozen=True):
    """Removes a dynamic queue and its messages."""


class AddMirror(MessageCommand, tag=8, frozen=True):
    """Appends the mirror of a broadcast message to the history. No rule runs."""

    @property
    def size(self) -> int:
        message = self.message
        labels = (*message.properties.values(), *message.keys.values())
        return len(message.body) + sum(map(len, labels)) + _OVERHEAD_BYTES


class StoredMessageCommand(Tagged, frozen=True):
    """A command for a message that the task's history holds. It has no effect if the message is gone."""

    queue: str
    id: str

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES


class LeaveSlices(StoredMessageCommand, tag=9, frozen=True):
    """Cuts a message from its slices in some slicings, as has happened to its copy or its broadcast original."""

    slicings: tuple[str, ...]


class RemoveMirror(StoredMessageCommand, tag=10, frozen=True):
    """Removes a mirror whose original has left the history."""


class CancelTimer(StoredMessageCommand, tag=55, frozen=True):
    """Cancels the timer of a message that a rule has deleted in another task, as it does when it deletes a copy."""

    time: int
    """The message's timestamp."""


MirrorChange = AddMirror | LeaveSlices | RemoveMirror


class MirrorBatch(Tagged, tag=11, frozen=True):
    """Applies changes that one transaction has made to broadcast histories. There is at least one."""

    changes: tuple[MirrorChange, ...]

    @property
    def queue(self) -> str:
        return self.changes[0].queue

    @property
    def size(self) -> int:
        return sum(change.size for change in self.changes)


class TaskCommand(Tagged, frozen=True):
    """A command that concerns a task as a whole, and no single queue."""

    @property
    def queue(self) -> None:
        return None

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES


class RetryMarkCommand(TaskCommand, frozen=True):
    """A command about the retry marks of errors. Any task may hold the mark of one of them."""

    error_ids: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.error_ids) * _ID_BYTES


class ForgetRetries(RetryMarkCommand, tag=12, frozen=True):
    """Removes the task's retry marks of these errors, which have left the history."""


class ForgetRetriesEverywhere(RetryMarkCommand, tag=13, frozen=True):
    """Has the task that gets it send `ForgetRetries` to all tasks, in one transaction."""


class Erase(TaskCommand, tag=40, frozen=True):
    """Marks ids as erased in one task, and removes their messages from the rows that it names.

    A task applies it on receipt. It holds ids and digests, and nothing of what is erased. An empty one does nothing.
    """

    task: Address | None
    """`None` if it stands in the place of an erased command."""
    ids: Sequence[str] = ()
    seqnos: Sequence[int] = ()
    state_keys: Sequence[bytes] = ()
    """The keys of timers, pending commands and batch parts."""
    closed: Sequence[str] = ()
    """The ids of errors that stay, but must never be retried."""
    dynamic_queues: Sequence[str] = ()
    """The digests of the names of empty dynamic queues to destroy."""
    cause: str = ""
    """The cause of its notices; see `topology.erasure.notices`."""

    @property
    def size(self) -> int:
        return (len(self.ids) + len(self.state_keys) + len(self.closed)) * _OVERHEAD_BYTES


class DefineSchedules(TaskCommand, tag=56, frozen=True):
    """Makes these the application's schedules from `time` on. `planner apply` sends it."""

    time: int
    definitions: dict[str, ScheduleDefinition]


class FireDue(TaskCommand, tag=57, frozen=True):
    """Fires a portion of the timers and ticks that are due by that time. A task sends it to its own inbox."""

    until: int


class Dismiss(RetryMarkCommand, tag=35, frozen=True):
    """Closes these errors without a retry; see `topology.messages.dismissals`."""


class TableCommand(TaskCommand, frozen=True):
    """A command about relations and views, for the home task."""


Pattern = tuple[str | None, ...]
"""A pattern has a cell for each column that a row must match, and `None` for each other column."""


class ChangeRows(TableCommand, tag=30, frozen=True):
    """Applies a client's batch as one step: first its removals, and then its additions. Both are by relation."""

    removals: dict[str, list[Pattern]]
    additions: dict[str, list[Row]]
    observed: int | None = None
    """The position of a version. Only the additions that it held are removed."""
    id: str = ""
    """A batch with an id is dropped if the task has lately taken one with the same. Ids are hexadecimal."""
    position: int = 0
    """The position behind it in the inbox. The home task sets it on receipt, unless a migration has."""

    @property
    def size(self) -> int:
        cells = [*chain.from_iterable(chain(*self.removals.values(), *self.additions.values()))]
        return len(cells) + sum(map(len, filter(None, cells)))


MessageRows = tuple[str, int, int, list[Row] | None]
"""A history relation, the seqno of a message, and a numbered portion of its rows. `None` removes all its rows."""


def size_of_rows(rows: Iterable[Row]) -> int:
    return sum([sum(map(len, row)) + len(row) for row in rows])


class HistoryCommand(TableCommand, frozen=True):
    """A command from a task that holds the history under a relation. A migration drops it, and starts anew."""

    source: Address


class HistoryStep(HistoryCommand, tag=33, frozen=True):
    """Applies a step of the source's history to its relations. A large step has several parts, in one batch."""

    changes: list[MessageRows]
    fills: dict[str, int]
    """For each of the relations, the fill that the changes continue."""
    trigger: Message | None = None
    """The message whose turn it was, without its body. What the step leads to stems from it."""
    is_last: bool = True

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES + sum([size_of_rows(rows) for *_, rows in self.changes if rows])


class FillRelation(HistoryCommand, tag=34, frozen=True):
    """Gives a relation the rows of older messages. The first command of a fill voids what the source sent before."""

    relation: str
    digest: str
    """The definition by which the source makes the rows. It is empty if the source makes none any more."""
    fill: int
    """The time at which the fill began, which identifies it."""
    changes: Sequence[MessageRows] = ()
    errors: Sequence[Message] = ()
    """The errors about rows that could not be made. The home knows whether an earlier fill has reported them."""
    is_last: bool = False

    @property
    def size(self) -> int:
        rows = sum(size_of_rows(rows) for *_, rows in self.changes if rows)
        return _OVERHEAD_BYTES + rows + sum(len(error.body) for error in self.errors)


class RecomputeView(TableCommand, tag=31, frozen=True):
    """Recomputes a view that has failed, and the views above it."""

    name: str
    error_id: str
    """The error that told of the failure, unless it is gone. The home applies only the first command for an error."""


class BeginGeneration(TableCommand, tag=32, frozen=True):
    """Ends the records that a migration has carried into the home's inbox. Those behind it have new positions."""

    generation: int


Command = (
    Enqueue
    | EnqueueOnce
    | EnqueueEntry
    | RetryCommand
    | CreateQueue
    | DestroyQueue
    | MirrorBatch
    | LeaveSlices
    | CancelTimer
    | ForgetRetries
    | ForgetRetriesEverywhere
    | Dismiss
    | Erase
    | DefineSchedules
    | FireDue
    | ChangeRows
    | HistoryStep
    | FillRelation
    | RecomputeView
    | BeginGeneration
)


class BatchPart(Tagged, tag=14, frozen=True):
    """A batch part holds one of several commands that become pending together; see `topology.messages.batches`."""

    command: Command
    batch: str
    is_last: bool

    @property
    def queue(self) -> str | None:
        return self.command.queue

    @property
    def size(self) -> int:
        return self.command.size


InboxRecord = Command | BatchPart


def command_in(record: InboxRecord) -> Command:
    return record.command if isinstance(record, BatchPart) else record
