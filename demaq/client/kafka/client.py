"""The client of a deployment on Kafka."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from demaq.client.interface import ApplicationClient, ApplicationProgress, GatewayStatus, MessageFilter
from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.kafka.erasure import KafkaStorage
from demaq.client.kafka.history import MessageSelection, orphaned_marks, read_queue, read_slice, retry_marks
from demaq.client.kafka.kept_replies import erase_replies, kept_replies
from demaq.client.kafka.membership import GatewayMembership
from demaq.client.kafka.outbox import KafkaOutbox
from demaq.client.kafka.progress import ProgressReader
from demaq.client.kafka.requests import KafkaRequestLedger
from demaq.client.kafka.subscription import KafkaSubscription
from demaq.client.kafka.tables import KafkaTableReader
from demaq.client.requests import RequestListener
from demaq.client.tables.versions import UnknownVersion
from topology.fingerprints.catalog import Catalog
from topology.fingerprints.comparison import require_same_keys
from topology.formats.commands import ChangeRows
from topology.formats.messages import Message
from topology.formats.records import Record
from topology.formats.tables import Version, position_of
from topology.kafka.connection import Cluster, ClusterError
from topology.messages.validator import Submission
from topology.model.table_digests import definitions_digest
from topology.plans.folder import PlanFolder
from topology.units import wall_clock
from workers.requests.records import outcome_records
from workers.requests.tracking import retries_among

DRAIN_SECONDS = 120.0


class KafkaClient(ApplicationClient):
    """A client of the deployment that has the plan's layout. Any number of processes may have one at once."""

    def __init__(self, folder: PlanFolder, cluster: Cluster, variables: Mapping[str, object] | None = None) -> None:
        self._connection = DeploymentConnection(folder, cluster, variables)
        context, deployment = self._connection.context, self._connection.deployment
        plan, fingerprint = deployment.plan, deployment.fingerprint
        assumed_retentions = {} if fingerprint.settings else context.compiled.retentions
        catalog = Catalog(
            plan.application, plan.epoch, deployment.histories, fingerprint, assumed_retentions, deployment.schedules
        )
        super().__init__(catalog, lambda: context)
        self._progress = ProgressReader(self._connection)
        self._membership = GatewayMembership(self._connection)
        self._requests: KafkaRequestLedger | None = None
        self._has_checked_keys = False
        self._table_readers: set[KafkaTableReader] = set()
        self._known_position = 0
        """A position that the home's inbox has reached."""

    def close(self) -> None:
        for reader in self._open_table_readers():
            reader.close()
        self._membership.close()
        self._connection.close()

    def now(self) -> int:
        return wall_clock()

    def submit(self, messages: Iterable[Submission]) -> None:
        connection = self._connection
        if not self._has_checked_keys:  # A client that only reads needs no variables.
            require_same_keys(self.catalog.fingerprint, self.application, self.compiled.configuration)
            self._has_checked_keys = True
        messages = list(messages)
        with self._while_open():
            connection.sender.send([connection.inbox_record(checked) for checked in messages])
            if connection.deployment.plan.reply_queues and (retries := retries_among(messages)):
                connection.sender.send(outcome_records(connection.deployment, (), retries))

    def change(self, batch: ChangeRows) -> Version:
        """Returns when the home's inbox has the batch, whether or not a worker runs."""
        connection = self._connection
        record = Record(*connection.home_inbox, None, connection.context.codec.encode(batch))
        with self._while_open():
            if (batch.observed or 0) > self._known_position and (batch.observed or 0) > self._inbox_end():
                raise UnknownVersion.ahead(self.application.name)
            offset = connection.sender.send([record])
            position = self._inbox_end() if offset is None else self._note_position(offset + 1)
        return Version(position)

    def open_tables(self, names: Collection[str] | None = None) -> KafkaTableReader:
        reader = KafkaTableReader(self._connection, names)
        self._table_readers.add(reader)
        return reader

    def drain(self, timeout: float | None = None) -> None:
        self._require_current_layout()
        is_awaited = self.application.tables and self._connection.has_applied_plan
        definitions = definitions_digest(self.application) if is_awaited else ""
        self._progress.monitor.wait_until_drained(DRAIN_SECONDS if timeout is None else timeout, definitions)

    def messages(
        self, name: str, key: str | None = None, condition: MessageFilter | None = None, *, with_bodies: bool = True
    ) -> list[Message]:
        self._require_current_layout()
        selection = MessageSelection(condition, with_bodies)
        if key is None:
            return self.catalog.visible(read_queue(self._connection, name, selection), self.now())
        return self.catalog.visible(read_slice(self._connection, name, key, selection), self.now())

    def retried(self, error_ids: Collection[str]) -> set[str]:
        return retry_marks(self._connection).intersection(error_ids)

    def orphaned_marks(self) -> set[str]:
        return orphaned_marks(self._connection, self.catalog.error_queues)

    def kept_replies(self) -> Iterator[Message]:
        return kept_replies(self._connection)

    def erase_replies(self, ids: Collection[str]) -> int:
        return erase_replies(self._connection, ids)

    def purge(self) -> None:
        """The client has no data folder."""

    def open_storage(self) -> nullcontext[KafkaStorage]:
        require_same_keys(self.catalog.fingerprint, self.application, self.compiled.configuration)
        return nullcontext(KafkaStorage(self._connection, self._progress.monitor))

    def progress(self) -> ApplicationProgress:
        return self._progress.read()

    def heartbeat(self) -> GatewayStatus:
        assigned = self._membership.poll()
        if self._requests:
            self._requests.expire()
        for reader in self._open_table_readers():
            reader.require_alive()
        try:
            self._connection.watch.require_open()
            return GatewayStatus(self._progress.backlog(), assigned, trouble=self._trouble())
        except ClusterError as error:
            return GatewayStatus(assigned=assigned, pause=str(error))

    def subscribe(self, queues: Collection[str], *, may_skip: bool = False) -> KafkaSubscription:
        return KafkaSubscription(self._connection, queues, may_skip=may_skip)

    def open_outbox(self, queue: str) -> KafkaOutbox:
        return KafkaOutbox(self._connection, queue)

    def open_requests(self, listener: RequestListener) -> KafkaRequestLedger:
        self._requests = KafkaRequestLedger(self._connection, listener)
        return self._requests

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        """Encloses a write to an inbox. If it fails for a migration, the error says so."""
        self._connection.watch.require_open()
        try:
            yield
        except ClusterError:
            self._connection.watch.require_open(fresh=True)
            raise

    def _inbox_end(self) -> int:
        inbox = self._connection.home_inbox
        return self._note_position(self._connection.cluster.ends([inbox], anew=True)[inbox])

    def _note_position(self, offset: int) -> int:
        position = self._known_position = position_of(self._connection.deployment.generation, offset)
        return position

    def _open_table_readers(self) -> list[KafkaTableReader]:
        self._table_readers -= {reader for reader in list(self._table_readers) if reader.is_closed}
        return list(self._table_readers)

    def _require_current_layout(self) -> None:
        self._connection.watch.is_draining(fresh=True)

    def _trouble(self) -> str | None:
        if trouble := self._connection.sender.trouble():
            return trouble
        if self._requests and not self._requests.is_loaded:
            return "it is reading the idempotency keys"
        if not all(reader.is_loaded for reader in self._open_table_readers()):
            return "it is loading its replica of the relations and views"
        return None
