"""Opens an application in this process, or connects to one on Kafka."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from dqlang.xdm import documents
from topology.formats import messages as stored
from topology.kafka.connection import Cluster, read_settings
from topology.plans.folder import PlanFolder
from topology.units import as_datetime
from workers.embedded.opening import open_embedded

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Message:
    """A message of the history. `body` holds the bytes as they came, and `xml` the element as text."""

    id: str
    xml: str
    body: bytes
    timestamp: datetime
    properties: dict[str, str]


class App:
    """A running application. Close it, or use it in a `with` statement."""

    def __init__(self, client: ApplicationClient, resources: ExitStack | None = None) -> None:
        self._client = client
        self._resources = resources or ExitStack()
        self._resources.callback(client.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def send(self, queue: str, xml: bytes | str) -> str:
        """Enqueues a message into an incoming queue, durably, and gives its id. Raises `InvalidMessage`."""
        checked = self._client.validate(queue, documents.as_bytes(xml))
        self._client.submit([checked])
        return checked.message.id

    def drain(self, timeout: float | None = None) -> None:
        """Returns when nothing is left to do now. Past `timeout` seconds, raises an `Error` and `TimeoutError`."""
        self._client.drain(timeout)

    def messages(self, queue: str) -> list[Message]:
        """The queue's history, oldest first."""
        return [_public(message) for message in self._client.messages(queue)]


class EmbeddedApp(App):
    """An application in this process. It runs rules only inside `drain` and `advance`."""

    _client: EmbeddedClient

    def advance(self, seconds: float) -> None:
        """Moves the clock on, fires the timers that are then due, and drains."""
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

    With the folder of a `plan`, it runs the planned groups and partitions. `drop` names the queues and classes whose
    stored messages a change to the application may discard.
    """
    with ExitStack() as resources:
        folder = Path(resources.enter_context(TemporaryDirectory(prefix="demaq-")) if data is None else data)
        runtime = open_embedded(Path(app), folder, variables, None if plan is None else Path(plan), drop=drop)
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
