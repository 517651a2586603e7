"""Opens an application in this process, or connects to one on Kafka."""

import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, Self

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.client.tables.batches import BatchBuilder
from demaq.client.tables.names import columns_of
from demaq.client.tables.reader import START_SECONDS, TableReader, await_fills
from demaq.client.tables.values import python_rows, select_rows
from demaq.client.tables.versions import parse_version, version_text
from demaq.erasure.report import EraseRequest, Erasure
from demaq.erasure.rounds import erase
from dqlang.errors import Error
from dqlang.xdm import documents
from topology.formats import messages as stored
from topology.formats.tables import Version
from topology.kafka.connection import Cluster, read_settings
from topology.model.application import Application
from topology.plans.folder import PlanFolder
from topology.units import as_datetime
from workers.embedded.opening import open_embedded
from workers.tables.snapshot import TableSnapshot

StrPath = str | PathLike[str]
RowsByRelation = Mapping[str, Iterable[Mapping[str, object]]]


@dataclass(frozen=True)
class Message:
    """A message of the history. `body` holds the bytes as they came, and `xml` the element as text."""

    id: str
    xml: str
    body: bytes
    timestamp: datetime
    properties: dict[str, str]


class AppSnapshot:
    """A snapshot shows all relations and views at one version. Close it, or use it in a `with` statement."""

    def __init__(self, application: Application, tables: TableSnapshot) -> None:
        self._application = application
        self._tables = tables
        self.version = version_text(tables.version, application.name)
        """An opaque string, for `at_least` and `observed`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._tables.close()

    def rows(self, name: str, where: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        """The rows of a relation or a view that have the values in `where`, sorted by their columns."""
        columns_of(self._application, name)
        return list(python_rows(*select_rows(self._tables, name, {} if where is None else where)))


class App:
    """A running application. Close it, or use it in a `with` statement."""

    def __init__(self, client: ApplicationClient, resources: ExitStack | None = None) -> None:
        self._client = client
        self._resources = resources or ExitStack()
        self._resources.callback(client.close)
        self._reader: TableReader | None = None
        self._awaits_fills_until = 0.0
        self._is_closed = False
        self._opening = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._opening:
            self._is_closed = True
            self._resources.close()

    def send(self, queue: str, xml: bytes | str, *, properties: Mapping[str, str] | None = None) -> str:
        """Enqueues a message into an incoming queue, durably, and gives its id. Raises `InvalidMessage`.

        `xml` is the message's XML or, for a queue with a `format`, a payload in that format. `properties` are those
        that a gateway would give it, such as `caller`.
        """
        checked = self._client.validate_file(
            queue, xml, {name: str(value) for name, value in (properties or {}).items()}
        )
        self._client.submit([checked])
        return checked.message.id

    def drain(self, timeout: float | None = None) -> None:
        """Returns when nothing is left to do now. Past `timeout` seconds, raises an `Error` and `TimeoutError`."""
        self._client.drain(timeout)

    def messages(self, queue: str) -> list[Message]:
        """The queue's history, oldest first."""
        return [_public(message) for message in self._client.messages(queue)]

    def erase(
        self, slicing: str, key: str, *, derived: bool = False, keep: Collection[str] = (), dry_run: bool = False
    ) -> Erasure:
        """Removes a slice's messages and, if `derived`, all that stem from them, except in the queues to `keep`.

        Raises an `Error` if it cannot finish, as when no worker runs. Calling it again then finishes the job.
        """
        if not isinstance(key, str):
            raise Error(f"a slice's key is a string, but this is of type {type(key).__name__}")
        self._require_open()
        kept = [keep] if isinstance(keep, str) else list(keep)
        return erase(self._client, EraseRequest(slicing, key, derived, kept, dry_run))

    def change(
        self, add: RowsByRelation | None = None, remove: RowsByRelation | None = None, observed: str | None = None
    ) -> str:
        """Removes rows and then adds rows, atomically and durably, and gives a version that holds the batch.

        A row to remove names one column or more. With `observed`, only the additions that this version held are
        removed. A bad row raises `Error`, and nothing is changed.
        """
        application = self._client.application
        batch = BatchBuilder(application)
        for part, collect in ((remove, batch.remove), (add, batch.add)):
            if not isinstance(part, Mapping | None):
                raise Error(f"`add` and `remove` map relations to their rows, but one is of type {type(part).__name__}")
            for relation, rows in (part or {}).items():
                collect(relation, rows)
        self._require_open()
        return version_text(self._client.change(batch.build(self._version(observed))), application.name)

    def rows(
        self,
        name: str,
        where: Mapping[str, object] | None = None,
        at_least: str | None = None,
        stale: bool = False,
        timeout: float | None = None,
    ) -> list[dict[str, Any]]:
        """The rows of a relation or a view in a snapshot of their own; see `snapshot` and `AppSnapshot.rows`."""
        columns_of(self._client.application, name)
        with self._snapshot([name], at_least, stale, timeout) as seen:
            return seen.rows(name, where)

    def snapshot(self, at_least: str | None = None, stale: bool = False, timeout: float | None = None) -> AppSnapshot:
        """A snapshot that holds the version `at_least` and, unless it may be `stale`, every acknowledged batch.

        Past `timeout` seconds, it raises an `Error` and `TimeoutError`. On Kafka that is 60 by default. Embedded
        there is no default, since the read itself does the work that it waits for.
        """
        return self._snapshot(self._client.application.tables, at_least, stale, timeout)

    def _snapshot(
        self, names: Collection[str], at_least: str | None, stale: bool, timeout: float | None
    ) -> AppSnapshot:
        version, reader = self._version(at_least), self._tables()
        snapshot = reader.snapshot(stale=stale, at_least=version, timeout=timeout)
        if not stale and (seconds := self._awaits_fills_until - monotonic()) > 0:
            snapshot = await_fills(reader, snapshot, names, seconds if timeout is None else min(seconds, timeout))
        return AppSnapshot(self._client.application, snapshot)

    def _version(self, text: str | None) -> Version | None:
        return None if text is None else parse_version(text, self._client.application.name)

    def _tables(self) -> TableReader:
        """The reader is opened at the first read, since on Kafka it builds a replica."""
        with self._opening:
            self._require_open()
            if self._reader is None:
                self._reader = self._resources.enter_context(closing(self._client.open_tables()))
                self._awaits_fills_until = monotonic() + START_SECONDS
            return self._reader

    def _require_open(self) -> None:
        if self._is_closed:
            raise Error("the application has been closed")


class EmbeddedApp(App):
    """An application in this process. It runs rules only inside `drain`, `advance` and `change`.

    A batch takes its turn after the messages that were sent to the home task before it, so `change` runs their rules.
    """

    _client: EmbeddedClient

    def advance(self, seconds: float) -> None:
        """Moves the clock on, fires the timers that are then due, and drains.

        In an application with a schedule, the clock stops at each timer and tick on its way.
        """
        self.drain()  # What has been sent belongs to the time before.
        self._client.advance(seconds)
        self.drain()


def open(
    app: StrPath,
    data: StrPath | None = None,
    variables: Mapping[str, object] | None = None,
    plan: StrPath | None = None,
    *,
    drop: Collection[str] = (),
) -> EmbeddedApp:
    """Runs a `.dq` file in this process, with its history in the folder `data` or in a temporary one.

    With the folder of a `plan`, it runs the planned groups and partitions. `drop` names the queues, classes and
    relations whose stored messages or rows a change to the application may discard.
    """
    with ExitStack() as resources:
        folder = Path(resources.enter_context(TemporaryDirectory(prefix="demaq-")) if data is None else data)
        runtime = open_embedded(Path(app), folder, variables, None if plan is None else Path(plan), drop=drop)
        resources.callback(runtime.close)
        if runtime.context.plan.home:
            runtime.step_tables()  # The commands then find the tables, even in a folder that was only opened.
        return EmbeddedApp(EmbeddedClient(runtime), resources.pop_all())


def connect(
    plan: StrPath,
    bootstrap: str | None = None,
    variables: Mapping[str, object] | None = None,
    kafka_config: StrPath | Mapping[str, object] | None = None,
) -> App:
    """Connects to the deployment of a plan. `kafka_config` holds librdkafka settings, or names a file of them."""
    settings = read_settings(Path(kafka_config)) if isinstance(kafka_config, str | PathLike) else kafka_config
    folder = PlanFolder(Path(plan))
    return App(KafkaClient(folder, Cluster(bootstrap, settings, folder.plan.application), variables))


def _public(message: stored.Message) -> Message:
    properties = {**message.properties, "queue": message.shown_queue}
    return Message(message.id, documents.as_text(message.body), message.body, as_datetime(message.time), properties)
