"""A task's local copy of its changelog, and the rules for when that copy can be trusted."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from topology.formats.checkpoints import Checkpoint
from topology.formats.json_files import decode_document
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Partition
from topology.kafka.integrity import TopicsDamaged
from workers.kafka.worker_context import WorkerContext
from workers.store.database import Database, StorageError, Store


class CheckpointedStore:
    """A checkpointed store pairs a task's rows with the changelog offsets up to which they reach.

    It has one writer at a time: first a changelog reader, then the active task.
    """

    def __init__(self, worker: WorkerContext, address: Address, ends: Mapping[Partition, int]) -> None:
        """Starts empty unless a replay from the stored checkpoint gives the right rows. `ends` covers the changelog."""
        self.address = address
        self.rows = worker.database.store(address)
        self._worker = worker
        self._checkpoint = self._usable_checkpoint({topic: ends[topic, n] for topic, n in worker.changelog(address)})
        self.offsets = self._checkpoint.offsets
        """The next offset of each changelog topic. The writer moves them before it saves."""

    @property
    def complete_at(self) -> int:
        """The last time at which the store held all that was committed, or was empty."""
        return self._checkpoint.time

    @property
    def may_miss_tombstones(self) -> bool:
        """Whether compaction may have dropped deletions that the store has not seen."""
        return is_outdated(self._checkpoint, self._worker)

    def save(self, complete_at: int | None) -> None:
        """Writes the changed rows and the checkpoint in one batch. They hold all commits before `complete_at`."""
        if complete_at is not None:
            self._checkpoint.time = complete_at
        self.rows.overlay[RowKind.CHECKPOINT] = msgspec.json.encode(self._checkpoint)
        self._worker.database.commit([self.rows])

    def _usable_checkpoint(self, ends: Mapping[str, int]) -> Checkpoint:
        deployment = self._worker.deployment
        if found := stored_checkpoint(self.rows, self._worker):
            require_replaceable(found, ends, self._worker)
            has_same_topics = found.incarnation == deployment.incarnation and found.offsets.keys() == ends.keys()
            if has_same_topics and not is_outdated(found, self._worker):
                return msgspec.structs.replace(found, version=FORMAT_VERSION, origin=deployment.origin)
        self.rows.wipe()
        return Checkpoint(
            FORMAT_VERSION, deployment.incarnation, dict.fromkeys(ends, 0), self._worker.clock(), deployment.origin
        )


def stored_checkpoint(rows: Store, worker: WorkerContext) -> Checkpoint | None:
    stored = rows.get(RowKind.CHECKPOINT)
    return decode_document(stored, Stored.CHECKPOINT, Checkpoint, worker.database.folder) if stored else None


def is_outdated(checkpoint: Checkpoint, worker: WorkerContext) -> bool:
    return not worker.tombstones().covers(checkpoint.time, worker.clock())


def require_replaceable(found: Checkpoint, ends: Mapping[str, int], worker: WorkerContext) -> None:
    """Raises `TopicsDamaged` if the store with this checkpoint holds what Kafka does not."""
    deployment = worker.deployment
    if found.incarnation == deployment.incarnation:
        short = [topic for topic, end in ends.items() if found.offsets.get(topic, 0) > end]
        problem = f"more of the topic {short[0]} than Kafka does" if short else None
    else:
        was_migrated = deployment.suffix and found.origin in ("", deployment.origin)
        problem = None if was_migrated else "the messages of an earlier deployment, which was not migrated"
    if problem and any(found.offsets.values()):
        raise TopicsDamaged(
            f"the data folder {worker.database.folder} holds {problem}. It may be the last copy, and is left "
            "as it is. Restore the brokers' data, or move the folder away to go on with what Kafka has"
        )


def open_worker_database(folder: Path) -> Database:
    """Refuses the folder of an embedded application, which holds the only original and must never be wiped."""
    database = Database(folder)
    if any(database.store(None).scan(b"")):
        database.close()
        raise StorageError(f"the data folder {folder} belongs to an application that runs without Kafka; use another")
    return database
