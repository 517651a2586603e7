"""Reads the retry marks of a deployment on Kafka, and finds those whose errors are gone."""

from demaq.client.kafka import Client
from topology.formats.records import StateKind
from topology.kafka.reading import Reader


def retry_marks(client: Client, reader: Reader) -> set[str]:
    """The ids of the errors that some task has marked."""
    topics = client.deployment.topics
    states = [(topics.state(group), partition) for group, partition in client.intake.plan.addresses()]
    marks = (record for record in reader.everything(states) if record.key and record.key.startswith(StateKind.RETRIED))
    is_set = {(record.topic, record.partition, record.key or b""): record.value is not None for record in marks}
    return {key.removeprefix(StateKind.RETRIED).decode() for (_, _, key), is_live in is_set.items() if is_live}


def orphaned_marks(client: Client, reader: Reader) -> set[str]:
    """Kafka itself drops what expires from a history that no rule reads, and tells no task.

    An error counts for as long as its record is there, since a longer `retain` would show it again. It may be in a
    queue that has ceased to be an error queue.
    """
    orphans, application = retry_marks(client, reader), client.intake.application
    for queue in dict.fromkeys([*client.catalog.error_queues, *application.queues]):
        if orphans and (partitions := client.history_partitions(queue)):
            is_held: dict[str, bool] = {}
            for record in reader.everything(partitions):
                id = (record.key or b"").rpartition(b"/")[0].rpartition(b"/")[2].decode(errors="replace")
                if id in orphans:
                    is_held[id] = record.value is not None
            orphans.difference_update(id for id, is_there in is_held.items() if is_there)
    return orphans
