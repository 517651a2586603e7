"""Finds out how far a data folder has read its input topics."""

from collections.abc import Collection, Mapping, Sequence

from demaq.client.embedded.client import EmbeddedClient
from topology.formats.cursors import Cursor
from topology.kafka.connection import Cluster, Partition
from topology.kafka.inputs import NOTE_PREFIX, OLDEST, group_cursors, noted_cursors
from topology.kafka.reading import Reader
from workers.kafka.plain_records import record_id


def stored_cursors(
    client: EmbeddedClient,
    cluster: Cluster,
    group: str,
    partitions: Collection[Partition],
    queues: Mapping[str, Sequence[str]],
) -> dict[Partition, Cursor]:
    """Reads the cursors from the folder's notes, or else from the consumer group, or else from the stored messages.

    `queues` has the queues that each topic feeds.
    """
    cursors = noted_cursors(client.notes(NOTE_PREFIX), partitions)
    noted = {topic for topic, _ in cursors}
    unnoted = [partition for partition in partitions if partition[0] not in noted]
    offsets = {partition: cursor.offset for partition, cursor in group_cursors(cluster, group, unnoted).items()}
    ends = cluster.ends(unnoted)
    if unknown := {partition: end for partition, end in ends.items() if end and partition not in offsets}:
        offsets |= _behind_stored_messages(client, cluster, group, unknown, queues)
    cursors |= {where: Cursor(offsets.get(where, OLDEST), unsure_below=end) for where, end in ends.items()}
    return {partition: cursors.get(partition, Cursor(0)) for partition in partitions}  # The rest have been added.


def _behind_stored_messages(
    client: EmbeddedClient,
    cluster: Cluster,
    group: str,
    ends: Mapping[Partition, int],
    queues: Mapping[str, Sequence[str]],
) -> dict[Partition, int]:
    """The offset behind the last record from which a message in the folder stems."""
    causes: set[str] = set()
    for queue in client.catalog.original_histories:
        causes.update(message.cause for message in client.messages(queue))
    if not causes:
        return {}
    id_name = client.catalog.fingerprint.renames.id_name
    with Reader(cluster, group) as reader:
        return {
            (record.topic, record.partition): record.offset + 1
            for batch in reader.between({}, ends)
            for record in batch
            if any(record_id(record, id_name(queue), "") in causes for queue in queues[record.topic])
        }
