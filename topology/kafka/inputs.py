"""Positions in input topics, and where to go on when such a topic has lost records or has been created again."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import msgspec

from topology.formats.cursors import Cursor
from topology.formats.state import Progress
from topology.kafka.connection import Cluster, Partition
from topology.kafka.deployment import Deployment
from topology.kafka.reading import Reader
from topology.plans.topics import Topics

OLDEST = -1
"""An offset that stands for the oldest record that is left. Earlier records do not count as lost."""
NOTE_PREFIX = b"topic/"
"""Starts the keys of the notes in which a data folder keeps its cursors."""
OWN_PREFIX = b"own-topic/"
"""Starts the keys of the notes that hold the ids of the input topics that Demaq has created."""
TRIAL_NOTE = b"trial"
"""Marks a temporary data folder, whose positions mean nothing to others."""
FROM_FOLDER = "position in a data folder"
"""Marks the group offsets of `demaq run` that only show its position. An offset without it is the position."""


class Offsets(Protocol):
    """Offsets are the look-ups that a reader of input topics needs from a `Cluster`."""

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]: ...
    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]: ...
    def stable_ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]: ...
    def first_after(self, partition: Partition, timestamp: int) -> int | None: ...
    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]: ...


class Resumed(NamedTuple):
    """A resumed cursor is the place where reading goes on, with the loss that has moved it there."""

    cursor: Cursor
    loss: str | None
    """Describes the lost records, if the cursor is not the stored one."""


def resume(offsets: Offsets, cursors: Mapping[Partition, Cursor], ids: Mapping[str, str]) -> dict[Partition, Resumed]:
    """Moves each cursor to the first record that is still there and has not been read."""
    starts, ends = offsets.starts(cursors), offsets.ends(cursors)
    return {
        partition: _resumed(offsets, partition, cursor, ids[partition[0]], starts[partition], ends[partition])
        for partition, cursor in cursors.items()
    }


def _resumed(offsets: Offsets, partition: Partition, cursor: Cursor, topic_id: str, start: int, end: int) -> Resumed:
    where, at = f"topic {partition[0]}, partition {partition[1]}", cursor.offset
    if cursor.is_stale(topic_id) or (at > end and not cursor.topic_id):
        loss = f"{where} has been deleted and created again; whatever it held from offset {max(0, at)} on is lost"
        return Resumed(Cursor(start, topic_id), f"{loss}, and the new topic is read from its start")
    if at > end:
        newer = offsets.first_after(partition, cursor.timestamp)
        offset = end if newer is None else newer
        loss = f"{where} has lost its newest records, and any from offset {at} on were never read"
        return Resumed(Cursor(offset, topic_id, cursor.timestamp), f"{loss}; reading goes on at offset {offset}")
    kept = msgspec.structs.replace(cursor, offset=max(at, start), topic_id=topic_id)
    if OLDEST < at < start:
        return Resumed(kept, f"{where} has lost the records at offsets {at} to {start - 1} before they were read")
    return Resumed(kept, None)


def cursor_of(progress: Progress, deployment: Deployment, partition: Partition) -> Cursor:
    """A task's cursor. One that has not read the partition yet starts where `planner apply` first found it."""
    topic, number = partition
    first_seen = deployment.inputs.get(topic)
    if first_seen is None:
        first = Cursor(0 if deployment.topics.is_default_input(topic) else OLDEST)
    elif first_seen.starts and number < len(first_seen.starts):
        first = Cursor(first_seen.starts[number], first_seen.id)
    else:
        first = Cursor(0)
    topic_id, timestamp = progress.last_read.get(topic, {}).get(number, (first.topic_id, 0))
    return Cursor(progress.inputs.get(topic, {}).get(number, first.offset), topic_id, timestamp)


def own_topics(notes: Mapping[bytes, bytes]) -> dict[str, str]:
    """The ids in a data folder's notes under `OWN_PREFIX`, by topic."""
    return {key.removeprefix(OWN_PREFIX).decode(): id.decode() for key, id in notes.items()}


def cursor_notes(cursors: Mapping[Partition, Cursor]) -> dict[bytes, bytes]:
    return {_note_key(partition): msgspec.json.encode(cursor) for partition, cursor in cursors.items()}


def _note_key(partition: Partition) -> bytes:
    return NOTE_PREFIX + f"{partition[0]}/{partition[1]}".encode()


def noted_cursors(notes: Mapping[bytes, bytes], partitions: Iterable[Partition]) -> dict[Partition, Cursor]:
    """The cursors that a data folder's notes hold for these partitions."""
    keys = {partition: _note_key(partition) for partition in partitions}
    return {where: msgspec.json.decode(notes[key], type=Cursor) for where, key in keys.items() if key in notes}


def group_cursors(cluster: Cluster, group: str, partitions: Iterable[Partition]) -> dict[Partition, Cursor]:
    """The positions of a data folder that has no notes of them, as far as its consumer group has them."""
    found = cluster.group_offsets(group, partitions)
    return {(at.topic, at.partition): Cursor(at.offset) for at in found if at.metadata != FROM_FOLDER}


def unread_records(notes: Mapping[bytes, bytes], cluster: Cluster, application: str, topic: str) -> int:
    """Counts the records of a topic that a data folder has not taken. `notes` has its notes under `NOTE_PREFIX`."""
    partitions, group = cluster.partitions([topic]), Topics(application).embedded_group
    cursors = noted_cursors(notes, partitions)
    cursors |= group_cursors(cluster, group, [partition for partition in partitions if partition not in cursors])
    starts = {where: at.cursor.offset for where, at in resume(cluster, cursors, cluster.topic_ids([topic])).items()}
    with Reader(cluster, group) as reader:
        return sum(map(len, reader.between(starts, cluster.stable_ends(partitions))))
