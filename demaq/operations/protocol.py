"""The requests of the operations, and their results.

Tags and fields are public: the control socket carries both, and `--json` prints the results.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from demaq.client.row_files.options import FileOptions
from demaq.erasure.report import EraseRequest, Erasure
from dqlang.tables.schema import Column, Row
from topology.formats.tables import TableStatus


class SendRequest(Struct, tag="Send"):
    """A request to enqueue documents into an incoming queue, in order."""

    queue: str
    documents: list[tuple[str, bytes]]
    """The name of each file, and its content."""
    properties: dict[str, str]


class FormatRequest(Struct, tag="Format"):
    """A request for the format of a queue, by which `demaq send` chooses among a folder's files."""

    queue: str


class TailRequest(Struct, tag="Tail"):
    """A request for the messages that arrive in some queues, until the caller stops reading."""

    queues: list[str]


class HistoryRequest(Struct, tag="History"):
    """A request for the stored messages of a queue or a slice."""

    name: str
    """The name of a queue or, with a key, of a slicing."""
    key: str | None = None
    containing: str | None = None
    last: int | None = None
    failed_only: bool = False


class TraceRequest(Struct, tag="Trace"):
    """A request for the ancestors and descendants of the message whose id starts with `id`."""

    id: str


class ErrorSelection(Struct):
    """A request about the errors that meet all the conditions given."""

    ids: list[str] = []
    rule: str | None = None
    queue: str | None = None
    key: str | None = None
    dry_run: bool = False
    view: str | None = None


class RetryRequest(ErrorSelection, tag="Retry"):
    """A request to retry errors."""


class DismissRequest(ErrorSelection, tag="Dismiss"):
    """A request to close errors without a retry."""


class ExportRequest(Struct, tag="Export"):
    """A request for the original bytes of the messages that joined a queue or a slice within a period."""

    name: str
    """The name of a queue or, with a key, of a slicing."""
    key: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """The first time that is not within the period."""


class StatusRequest(Struct, tag="Status"):
    """A request for the lag, timers, undelivered messages, tables and open errors."""


class RowsRequest(Struct, tag="Rows"):
    """A request for the rows of a relation or a view and, with `watch`, for their changes until the caller stops."""

    name: str
    where: dict[str, str] = {}
    """The value of each column as text. An empty text stands for no value, if the column is optional."""
    stale: bool = False
    at_least: str | None = None
    watch: bool = False


class RowsDocument(Struct):
    """The content of a file with rows for a relation."""

    relation: str
    file: str
    content: bytes


class ChangeRequest(Struct, tag="Change"):
    """A request to remove and add the rows of some files, as one batch."""

    removals: list[RowsDocument]
    additions: list[RowsDocument]
    options: FileOptions = FileOptions()
    observed: str | None = None
    dry_run: bool = False


OperationRequest = (
    SendRequest
    | FormatRequest
    | TailRequest
    | HistoryRequest
    | TraceRequest
    | RetryRequest
    | DismissRequest
    | ExportRequest
    | StatusRequest
    | RowsRequest
    | ChangeRequest
    | EraseRequest
)


class SendResult(Struct, tag="sent"):
    """The id that a document was given, or the reason why it was refused."""

    file: str
    id: str | None
    refusal: str | None = None


class FormatResult(Struct, tag="format"):
    """The answer to a `FormatRequest`."""

    extension: str


class ErrorView(Struct):
    """The content of an error message, with the slice keys of the message that failed."""

    code: str
    description: str
    rule: str | None
    queue: str
    at: str | None
    message_id: str
    keys: dict[str, str]
    retried: bool
    view: str | None = None
    """The view that has failed, or one of whose matches has."""
    relation: str | None = None
    """The relation that could not make a row of the message."""
    dismissed: bool = False

    @property
    def state(self) -> Literal["open", "retried", "dismissed"]:
        return "retried" if self.retried else "dismissed" if self.dismissed else "open"


class MessageView(Struct, tag="message"):
    """A message as operators see it. One that is only in an output topic has no id and no properties."""

    id: str | None
    queue: str
    time: datetime
    parent: str | None
    rule: str | None
    keys: dict[str, str]
    properties: dict[str, str]
    xml: str
    error: ErrorView | None = None


class TraceStep(Struct, tag="step"):
    """A node of a trace. The nodes come in depth-first order, each parent before its children."""

    depth: int
    id: str
    queue: str
    rule: str | None
    is_direct: bool
    """False if it is not known which messages lie between it and the node above."""
    is_asked: bool
    message: MessageView | None
    """`None` if the message is in no history."""


class RetryResult(Struct, tag="retried"):
    """The outcome of retrying one error."""

    error_id: str
    error: ErrorView
    outcome: Literal["enqueued", "would-enqueue", "already-retried", "impossible"]
    reason: str | None = None


class DismissResult(Struct, tag="dismissed"):
    """The outcome of dismissing one error. `error` tells its state before."""

    error_id: str
    error: ErrorView
    outcome: Literal["dismissed", "would-dismiss", "already-closed"]


class ExportedMessage(Struct, tag="exported"):
    """A stored message with its original bytes."""

    id: str
    queue: str
    time: datetime
    parent: str | None
    rule: str | None
    keys: dict[str, str]
    properties: dict[str, str]
    body: bytes


class TaskStatus(Struct):
    """The work that waits for one task: unread records (`lag`), admitted messages (`waiting`) and timers."""

    task: str
    lag: int
    waiting: int
    timers: int
    next_timer: datetime | None
    last_message: datetime | None


class GroupStatus(Struct):
    """The tasks of one group, and the number of its running workers."""

    name: str
    workers: int
    tasks: list[TaskStatus]


class OpenErrors(Struct):
    """A count of the errors of one queue, rule or table, and code that are neither retried nor dismissed."""

    queue: str
    rule: str | None
    code: str
    count: int
    newest: datetime
    view: str | None = None
    relation: str | None = None


class TableSummary(Struct):
    """The status and the size of a relation or a view, as of the home task's last commit."""

    name: str
    status: TableStatus
    rows: int


class ScheduleStatus(Struct):
    """A schedule with the occurrences of its latest and its next tick, in its zone. The next may be overdue."""

    name: str
    cron: str
    zone: str
    queue: str
    last: datetime | None
    next: datetime | None
    """`None` until a worker has adopted the schedule."""


class ApplicationStatus(Struct, tag="status"):
    """The answer to a `StatusRequest`."""

    application: str
    layout: str
    is_migrating: bool
    groups: list[GroupStatus]
    outboxes: dict[str, int]
    errors: list[OpenErrors]
    tables: list[TableSummary] = []
    schedules: list[ScheduleStatus] = []


class Listening(Struct, tag="listening"):
    """A sign that a `TailRequest` or a watch misses nothing later. It is repeated while nothing arrives."""


class RowsHeading(Struct, tag="heading"):
    """The first answer to a `RowsRequest`."""

    columns: tuple[Column, ...]
    version: str


class RowsPortion(Struct, tag="rows"):
    """Some rows of a result, as cells. In a watch, they have joined the result or have left it."""

    rows: list[Row]
    change: Literal["added", "removed"] = "added"


class ChangeResult(Struct, tag="changed"):
    """The answer to a `ChangeRequest`. It counts the rows in the files, whether or not the relations held them."""

    version: str | None
    """`None` after a dry run."""
    removals: int
    additions: int


OperationResult = (
    SendResult
    | FormatResult
    | MessageView
    | TraceStep
    | RetryResult
    | DismissResult
    | ExportedMessage
    | ApplicationStatus
    | Listening
    | RowsHeading
    | RowsPortion
    | ChangeResult
    | Erasure
)
