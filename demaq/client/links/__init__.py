"""All that a gateway needs of a running application. The calls block, so gateways make them in threads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from demaq.client.links.requests import Listener, Requests
from topology.formats.records import Message
from topology.messages.validator import Checked
from workers.engine.context import TaskContext

WAIT_SECONDS = 0.25
"""How long a call waits for messages. It returns as soon as one arrives."""

Settlement = tuple[int, Sequence[Checked]]
"""The number of a message in its outbox, and what its delivery has led to."""


class Status(NamedTuple):
    backlog: int = 0
    """At least as many messages as wait for their rules; exact where that is over the limit."""
    held: frozenset[str] = frozenset()
    """The outgoing queues that this process is to deliver."""
    pause: str | None = None
    """Why nothing may be taken in or delivered now."""
    trouble: str | None = None
    """Why callers had better go to another gateway, although this one tries to serve them."""


class Outbox(Protocol):
    """The committed messages of one outgoing queue. After a `ClusterError` it is closed, and opened anew."""

    inherited_below: int
    """An earlier run or another gateway may have sent a message with a lower number, with an unknown outcome."""

    def take(self) -> list[tuple[int, Message]]:
        """The next unsettled messages, oldest first, with their numbers."""

    def settle(self, settlements: Sequence[Settlement]) -> None:
        """Takes each message out for good and, atomically with that, enqueues what it has led to."""

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        """Gives an unsettled message these properties, durably, for whoever takes it next."""

    def close(self) -> None: ...


class Link(Protocol):
    intake: TaskContext

    def now(self) -> int: ...

    def submit(self, messages: Sequence[Checked]) -> None:
        """Returns when they are durable. After a `ClusterError`, any of them may have been enqueued."""

    def survey(self) -> Status:
        """Called a few times a second."""

    def open_requests(self, listener: Listener) -> Requests:
        """From now on, the listener is told what becomes of requests. It is called once."""

    def open_outbox(self, queue: str) -> Outbox: ...
