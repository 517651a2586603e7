"""Reads and erases the replies that the topic of requests keeps for idempotency keys."""

from collections.abc import Collection, Iterator

from demaq.client.kafka.connection import DeploymentConnection
from topology.formats.messages import Message
from topology.kafka.connection import ClusterError
from topology.kafka.decoding import reply_in
from topology.kafka.reading import Fetched
from topology.messages.renaming import Renaming
from workers.requests.records import OUTCOMES, UNIQUE, erasure_record


def kept_replies(connection: DeploymentConnection) -> Iterator[Message]:
    """The replies that have not been erased. It has a consumer of its own, so the caller may read meanwhile."""
    if not connection.deployment.has_requests_topic:
        return
    replaced = {record.key for record, reply in _outcomes(connection) if reply is None and _is_reply_key(record)}
    yield from (reply for _, reply in _outcomes(connection) if reply and reply.id.encode() not in replaced)


def erase_replies(connection: DeploymentConnection, ids: Collection[str]) -> int:
    """Replaces each of these replies by a report of its erasure, and returns when every gateway can read those."""
    topics = connection.topics
    if not connection.deployment.has_requests_topic and connection.deployment.plan.reply_queues:
        raise ClusterError(f"gateways keep replies in memory until `planner apply` makes {topics.requests}")
    wanted = set(ids)
    found = kept_replies(connection) if wanted else ()
    records = {reply.id: erasure_record(topics, reply) for reply in found if reply.id in wanted}
    if records:
        connection.sender.send(records.values())
        partition = (topics.requests, OUTCOMES)
        connection.reader.last(partition, connection.cluster.ends([partition])[partition])  # Waits for transactions.
    return len(records)


def _outcomes(connection: DeploymentConnection) -> Iterator[tuple[Fetched, Message | None]]:
    renaming = Renaming.recorded_in(connection.deployment.fingerprint)
    queues = {*connection.application.queues, *renaming.queues}
    with connection.new_reader() as reader:
        for record in reader.everything([(connection.topics.requests, OUTCOMES)]):
            found = reply_in(record, queues)
            yield record, renaming.message(found) if isinstance(found, Message) else None


def _is_reply_key(record: Fetched) -> bool:
    return record.key is not None and not record.key.startswith(UNIQUE)
