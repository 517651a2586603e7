"""The one interface to an application, whether it runs in this process, runs on Kafka, or lies in a data folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple, Self

from demaq.client.outbox import Outbox
from demaq.client.requests import RequestLedger, RequestListener
from demaq.client.storage import Storage
from demaq.client.subscription import Subscription
from demaq.client.tables.reader import TableReader
from dqlang.errors import Error
from topology.fingerprints.catalog import Catalog
from topology.formats.commands import ChangeRows
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.formats.tables import Version
from topology.messages.failures import Failures
from topology.messages.validator import Checked, Submission, Validator
from topology.model.application import Application
from topology.model.compiled import CompiledApplication
from topology.payloads.choice import QueueFormats, formats_named
from topology.payloads.opaque import CONTENT_TYPE
from workers.engine.context import TaskContext

MessageFilter = Callable[[Message], bool]


class ApplicationProgress(NamedTuple):
    """An exact account of how far an application has come."""

    tasks: Mapping[Address, tuple[Progress, int]]
    """Each task's last committed progress, and its lag: the number of records that wait in its inputs."""
    workers: Mapping[str, int]
    """The number of processes that work for each group."""
    undelivered: Mapping[str, int]
    """The number of messages in each outbox."""
    is_migrating: bool = False


class GatewayStatus(NamedTuple):
    """The answer to a gateway's heartbeat, which says what that gateway may do."""

    backlog: int = 0
    """An upper bound on the messages that wait for their rules. It is exact once it exceeds the limit."""
    assigned: frozenset[str] = frozenset()
    """The outgoing queues that this process is to deliver."""
    pause: str | None = None
    """The reason why nothing may be accepted or delivered at the moment."""
    trouble: str | None = None
    """The reason why callers had better use another gateway, although this one tries to serve them."""


class ApplicationClient(ABC):
    """A client sends messages to an application, reads what it has stored, and opens its outboxes and request ledger.

    All calls block, and on Kafka may raise `ClusterError`. Any thread may validate, submit, change and open at any
    time. The calls that read or wait are for one thread at a time. The caller closes each object that it has opened.
    """

    def __init__(self, catalog: Catalog, load_context: Callable[[], TaskContext]) -> None:
        self.catalog = catalog
        """The stored description of the queues and slicings. It needs neither the source nor its variables."""
        self._load_context = load_context
        self._formats: dict[str, QueueFormats] = {}

    @cached_property
    def _context(self) -> TaskContext:
        return self._load_context()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def application(self) -> Application:
        """The current source, which may differ from the one that stored the messages."""
        return self._context.application

    @property
    def compiled(self) -> CompiledApplication:
        """The application, compiled with its variables."""
        return self._context.compiled

    @property
    def validator(self) -> Validator:
        return self._context.validator

    @property
    def failures(self) -> Failures:
        return self._context.failures

    def validate(self, queue: str, body: bytes, properties: Mapping[str, str] | None = None) -> Checked:
        """Makes a new message for an incoming queue, ready for `submit`. Raises `InvalidMessage`."""
        return self._context.validator.receive(queue, body, self.now(), properties)

    def validate_file(self, queue: str, content: bytes | str, properties: Mapping[str, str] | None = None) -> Checked:
        """Like `validate`, but takes a payload in the queue's format as well as the message's XML."""
        given = properties or {}
        if "queue" in given:
            raise Error("the property queue is always the message's queue")
        decoded = self.formats(queue).messages.decode_file(content, given.get(CONTENT_TYPE, ""))
        return self.validate(queue, decoded.body, {**decoded.properties, **given})

    def formats(self, queue: str) -> QueueFormats:
        if queue not in self._formats:
            self._formats[queue] = formats_named(self.compiled, queue)
        return self._formats[queue]

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def now(self) -> int:
        """The application's clock, in microseconds since 1970."""

    @abstractmethod
    def submit(self, messages: Iterable[Submission]) -> None:
        """Enqueues them in order, and returns when they are durable. After an error, any may have been enqueued."""

    @abstractmethod
    def change(self, batch: ChangeRows) -> Version:
        """Submits a batch that a `BatchBuilder` has made. It is durable on return, and each later fresh read sees it.

        Raises `UnknownVersion` if the batch has observed a version beyond all that the application has taken.
        """

    @abstractmethod
    def open_tables(self, names: Collection[str] | None = None) -> TableReader:
        """Opens a reader of these relations and views, or of all."""

    @abstractmethod
    def drain(self, timeout: float | None = None) -> None:
        """Returns when no message waits and no timer is due. Raises `NotDrained` after `timeout` seconds."""

    @abstractmethod
    def messages(
        self, name: str, key: str | None = None, condition: MessageFilter | None = None, *, with_bodies: bool = True
    ) -> list[Message]:
        """The history of a declared or dynamic queue or, with a key, of a slice of the slicing `name`, oldest first.

        The condition is applied while reading, so only the selected messages need to fit in memory. It sees
        each body, even if the result is to do without.
        """

    @abstractmethod
    def retried(self, error_ids: Collection[str]) -> set[str]:
        """Selects the errors whose retry has run."""

    @abstractmethod
    def orphaned_marks(self) -> set[str]:
        """The errors that still have a retry mark, but have left the history without a task noticing."""

    @abstractmethod
    def open_storage(self) -> AbstractContextManager[Storage]:
        """Opens all that the application stores, for an erasure."""

    @abstractmethod
    def kept_replies(self) -> Iterator[Message]:
        """The replies that a repeated request would get. Their queues may have no history. One may come twice."""

    @abstractmethod
    def erase_replies(self, ids: Collection[str]) -> int:
        """Erases the kept replies with these ids, durably, and counts them. Their idempotency keys stay in use."""

    @abstractmethod
    def purge(self) -> None:
        """Removes the bytes of all that has been deleted from a data folder. Workers do that by themselves."""

    @abstractmethod
    def progress(self) -> ApplicationProgress:
        """Counts all that waits. That takes reading, so `heartbeat` is the call for polling."""

    @abstractmethod
    def heartbeat(self) -> GatewayStatus:
        """Keeps this process among the gateways that share the outboxes, and expires old idempotency keys.

        A gateway calls it a few times a second. Raises `Superseded` once a migration has replaced the layout.
        """

    @abstractmethod
    def subscribe(self, queues: Collection[str], *, may_skip: bool = False) -> Subscription:
        """Collects the messages that arrive in these queues after the call.

        On Kafka, a gateway may deliver and delete a message before the subscription has read it from the outbox. The
        subscription then raises an `Error`, unless it `may_skip` that message.
        """

    @abstractmethod
    def open_outbox(self, queue: str) -> Outbox:
        """Takes over the delivery of an outgoing queue that `heartbeat` has assigned to this process."""

    @abstractmethod
    def open_requests(self, listener: RequestListener) -> RequestLedger:
        """Opens the request ledger, at most once for a client. The listener hears of each later reply and outcome."""
