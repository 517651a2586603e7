"""The client of an application that runs in this process."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from demaq.client.embedded.erasure import FolderStorage
from demaq.client.embedded.folder import FolderClient
from demaq.client.embedded.outbox import EmbeddedOutbox
from demaq.client.embedded.requests import EmbeddedRequestLedger
from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.embedded.subscription import EmbeddedSubscription
from demaq.client.embedded.tables import EmbeddedTableReader
from demaq.client.interface import GatewayStatus
from demaq.client.requests import RequestListener
from demaq.client.tables.versions import UnknownVersion
from topology.formats.commands import ChangeRows
from topology.formats.tables import Version
from topology.messages.validator import Submission
from workers.embedded.folder_reader import FolderReader
from workers.embedded.runtime import Embedded
from workers.engine.effects import Observer
from workers.requests.tracking import Tracker


class EmbeddedClient(FolderClient):
    """A client that owns an embedded runtime. Rules run only in `step`, `drain` and `change`, in their thread."""

    _WORKERS = 1

    def __init__(self, runtime: Embedded, *, completes_fills: bool = True) -> None:
        """Without `completes_fills`, a read leaves fills to the thread that keeps calling `step`."""
        super().__init__(runtime.catalog, lambda: runtime.context)
        self._runtime = runtime
        self._completes_fills = completes_fills
        self._shared = SharedRuntime(runtime)
        self._requests = EmbeddedRequestLedger(self._shared, self.application, runtime.now)
        self._inherited_below = {
            queue: max((number + 1 for number, _ in runtime.outbox(queue)), default=0)
            for queue in runtime.outbox_queues
        }

    def close(self) -> None:
        self._runtime.close()

    def now(self) -> int:
        return self._runtime.now()

    def submit(self, messages: Iterable[Submission], notes: Mapping[bytes, bytes | None] | None = None) -> None:
        """The `notes` are stored in the same transaction. A value of `None` removes a note."""
        with self._shared.between_steps() as runtime:
            runtime.submit(messages, notes)

    def change(self, batch: ChangeRows) -> Version:
        """Returns when the batch has been applied. Batches of other threads may share its transaction."""
        if batch.observed is not None and batch.observed > self._runtime.home_progress.end:
            raise UnknownVersion.ahead(self.application.name)
        with self._shared.between_steps() as runtime:
            version = runtime.post_batch(batch)
        while not runtime.home_progress.version.covers(version):
            with self._shared.between_steps():
                if not runtime.home_progress.version.covers(version):
                    runtime.step_home()
        return version

    def open_tables(self, names: Collection[str] | None = None) -> EmbeddedTableReader:
        return EmbeddedTableReader(self._runtime, self._shared, completes_fills=self._completes_fills)

    def drain(self, timeout: float | None = None) -> None:
        self._runtime.drain(timeout)

    def open_storage(self) -> nullcontext[FolderStorage]:
        return nullcontext(FolderStorage(self._shared, runs_rules=True))

    def erase_replies(self, ids: Collection[str]) -> int:
        with self._shared.between_steps() as runtime:
            with runtime.ledger() as ledger:
                count = ledger.erase_replies(ids, runtime.now())
            runtime.submit([])  # It syncs the ledger.
        return count

    def purge(self) -> None:
        self._runtime.purge()

    def heartbeat(self) -> GatewayStatus:
        self._requests.expire()
        return GatewayStatus(self._runtime.backlog, self._runtime.outbox_queues)

    def subscribe(self, queues: Collection[str], *, may_skip: bool = False) -> EmbeddedSubscription:
        return EmbeddedSubscription(self._shared, queues)

    def open_outbox(self, queue: str) -> EmbeddedOutbox:
        return EmbeddedOutbox(
            self._shared,
            queue,
            self._inherited_below[queue],
            Tracker(self._context.application, self._context.plan),
            self._requests,
        )

    def open_requests(self, listener: RequestListener) -> EmbeddedRequestLedger:
        return self._requests.open(listener)

    # Only a client in the application's own process can do the following.

    def step(self) -> bool:
        """Gives each task one transaction, and tells whether any had something to do."""
        return self._shared.step()

    def wait_for_work(self, timeout: float) -> None:
        """Returns when a message arrives or a timer is due, or after `timeout` seconds."""
        self._runtime.wait_for_work(timeout)

    @property
    def next_due(self) -> int | None:
        return self._runtime.next_due

    def advance(self, seconds: float, *, stepwise: bool = False) -> None:
        """Moves the application's clock forward, durably.

        If `stepwise`, or if the application has a schedule, it stops at each due time and drains. Otherwise it jumps.
        """
        if stepwise or self.application.schedules:
            self._runtime.pass_time(seconds)
        else:
            self._runtime.advance(seconds)

    def observe(self, observer: Observer) -> None:
        """Calls the observer with the effects of each later transaction, once that is committed."""
        self._shared.observe(observer)

    def notes(self, prefix: bytes) -> dict[bytes, bytes]:
        """The notes of `submit` whose keys start with `prefix`, by their whole keys."""
        return self._runtime.notes(prefix)

    @contextmanager
    def _reading(self) -> Iterator[FolderReader]:
        with self._shared.between_steps() as runtime, runtime.reading() as folder:
            yield folder
