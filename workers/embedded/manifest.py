"""The record by which the data folder of the embedded log says what it holds."""

from collections.abc import Iterable, Iterator

import msgspec

from topology.fingerprints.catalog import Catalog
from topology.fingerprints.outline import Outline
from topology.formats.json_files import decode_document
from topology.formats.plan import Address
from topology.formats.upgrades import Stored
from topology.formats.versions import FormatMismatch
from workers.store.database import Database, Row, Store


class FolderLayout(msgspec.Struct, frozen=True):
    """All that the rows of the tasks depend on."""

    epoch: str
    tasks: list[Address]
    histories: list[str]
    outline: Outline


class Manifest(msgspec.Struct):
    version: int
    application: str
    layout: FolderLayout
    generation: int = 0
    """Sets the rows of the layout apart from those of the next, while that is being written."""
    unfinished: list[Address] = []
    """The tasks of the next generation that may have rows."""
    outbox_number: int = 0
    clock_offset: int = 0
    """How far `advance` has moved the clock, which never goes back."""
    inputs: dict[str, str] | None = None
    """Once the folder has been connected to Kafka: the topics that it then read, each with its queue."""

    @property
    def catalog(self) -> Catalog:
        layout = self.layout
        return Catalog(self.application, layout.epoch, layout.histories, layout.outline, {})

    def save(self, own: Store) -> None:
        own.overlay[Row.CHECKPOINT] = msgspec.json.encode(self)

    def task_stores(self, database: Database) -> dict[Address, Store]:
        return task_stores(database, self.generation, self.layout.tasks)


def read_manifest(database: Database, application: str) -> Manifest | None:
    stored = database.store(None).get(Row.CHECKPOINT)
    if stored is None:
        return None
    manifest = decode_document(stored, Stored.MANIFEST, Manifest, database.folder)
    if manifest.application != application:
        raise FormatMismatch(f"{database.folder} holds the application {manifest.application}, not {application}")
    return manifest


def task_stores(database: Database, generation: int, tasks: Iterable[Address]) -> dict[Address, Store]:
    return {task: database.store(Address(f"{generation}/{task.group}", task.partition)) for task in tasks}


def outbox_prefix(queue: str) -> bytes:
    return Row.OUTBOX + queue.encode() + b"\0"


def outbox_size(own: Store, queue: str) -> int:
    return sum(1 for _ in own.scan(outbox_prefix(queue)))


def filled_outboxes(own: Store) -> Iterator[str]:
    """The queues that have undelivered messages."""
    start = b""
    while row := next(own.scan(Row.OUTBOX, start), None):
        queue = row[0].partition(b"\0")[0]
        yield queue.decode()
        start = queue + b"\1"
