"""The requests, and the results that answer them. The results are what `--json` prints: their fields are public."""

from datetime import datetime
from typing import Literal

from msgspec import Struct


class Send(Struct, tag=True):
    queue: str
    documents: list[tuple[str, bytes]]
    """Each with the name of its file."""
    properties: dict[str, str]


class Tail(Struct, tag=True):
    queues: list[str]


class History(Struct, tag=True):
    name: str
    """Of a queue or, with a key, of a slicing."""
    key: str | None = None
    containing: str | None = None
    last: int | None = None
    failed_only: bool = False


class Trace(Struct, tag=True):
    id: str


class Retry(Struct, tag=True):
    """Selects the errors that meet all conditions given."""

    ids: list[str] = []
    rule: str | None = None
    queue: str | None = None
    key: str | None = None
    dry_run: bool = False


class Status(Struct, tag=True):
    pass


Request = Send | Tail | History | Trace | Retry | Status


class Sent(Struct, tag="sent"):
    file: str
    id: str | None
    refusal: str | None = None


class Failure(Struct):
    """What an error message says."""

    code: str
    description: str
    rule: str | None
    queue: str
    at: str | None
    message_id: str
    keys: dict[str, str]
    retried: bool


class MessageView(Struct, tag="message"):
    id: str | None
    queue: str
    time: datetime
    parent: str | None
    rule: str | None
    keys: dict[str, str]
    properties: dict[str, str]
    xml: str
    error: Failure | None = None


class Step(Struct, tag="step"):
    """A node of a trace, which lists them in document order."""

    depth: int
    id: str
    queue: str
    rule: str | None
    is_direct: bool
    """False if it is not known which messages lie between it and the node above."""
    is_asked: bool
    message: MessageView | None
    """`None` if the message is in no history."""


class Retried(Struct, tag="retried"):
    error_id: str
    error: Failure
    outcome: Literal["enqueued", "would-enqueue", "already-retried", "impossible"]
    reason: str | None = None


class TaskState(Struct):
    task: str
    lag: int
    waiting: int
    timers: int
    next_timer: datetime | None
    last_message: datetime | None


class GroupState(Struct):
    name: str
    workers: int
    tasks: list[TaskState]


class OpenErrors(Struct):
    queue: str
    rule: str | None
    code: str
    count: int
    newest: datetime


class State(Struct, tag="status"):
    application: str
    layout: str
    is_migrating: bool
    groups: list[GroupState]
    outboxes: dict[str, int]
    errors: list[OpenErrors]


class Listening(Struct, tag="listening"):
    """From now on a `Tail` misses nothing. It is repeated while nothing arrives."""


Result = Sent | MessageView | Step | Retried | State | Listening
