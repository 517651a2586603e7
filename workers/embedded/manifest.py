"""Reads and writes the manifest of a data folder, and finds the rows that it describes."""

from collections.abc import Iterable, Iterator

import msgspec

from topology.fingerprints.catalog import Catalog
from topology.formats.json_files import decode_document
from topology.formats.manifest import Manifest
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION, FormatMismatch
from workers.store.database import Database, Store


def read_manifest(database: Database, application: str) -> Manifest | None:
    """Gives `None` for an empty folder. Raises `FormatMismatch` for one of another application or a later format."""
    stored = database.store(None).get(RowKind.CHECKPOINT)
    if stored is None:
        return None
    manifest = decode_document(stored, Stored.MANIFEST, Manifest, database.folder)
    if manifest.application != application:
        raise FormatMismatch(f"{database.folder} holds the application {manifest.application}, not {application}")
    return manifest


def save_manifest(manifest: Manifest, own: Store) -> None:
    """Writes it in the present format, after which earlier releases refuse the folder."""
    manifest.version = FORMAT_VERSION
    own.overlay[RowKind.CHECKPOINT] = msgspec.json.encode(manifest)


def catalog_of(manifest: Manifest) -> Catalog:
    layout = manifest.layout
    return Catalog(manifest.application, layout.epoch, layout.histories, layout.fingerprint, {})


def task_stores(database: Database, manifest: Manifest) -> dict[Address, Store]:
    return generation_stores(database, manifest.generation, manifest.layout.tasks)


def generation_stores(database: Database, generation: int, tasks: Iterable[Address]) -> dict[Address, Store]:
    return {task: database.store(Address(f"{generation}/{task.group}", task.partition)) for task in tasks}


def outbox_prefix(queue: str) -> bytes:
    return RowKind.OUTBOX + queue.encode() + b"\0"


def outbox_size(own: Store, queue: str) -> int:
    return sum(1 for _ in own.scan(outbox_prefix(queue)))


def filled_outboxes(own: Store) -> Iterator[str]:
    """The queues that have undelivered messages."""
    start = b""
    while row := next(own.scan(RowKind.OUTBOX, start), None):
        queue = row[0].partition(b"\0")[0]
        yield queue.decode()
        start = queue + b"\1"
