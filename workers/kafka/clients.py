"""The Kafka clients of one task."""

from collections.abc import Iterable

from topology.formats.plan import Address
from topology.kafka.connection import Cluster, Partition
from topology.kafka.reading import Reader
from topology.kafka.writing import TransactionalWriter
from workers.kafka.topic_metadata import TopicMetadata
from workers.kafka.worker_context import WorkerContext

_BATCH_BYTES = 512 * 1024


class RestoreConsumer(Reader):
    """A restore consumer is the `ChangelogSource` of a real cluster."""

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._cluster.starts(partitions)

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        # A deposed leader may not know it yet, and its ends would cut the restore short.
        return self._cluster.ends(partitions, anew=True)


def task_producer(
    cluster: Cluster, worker: WorkerContext, address: Address, metadata: TopicMetadata, expected_records: int = 0
) -> TransactionalWriter:
    # A topic's limit holds for a whole batch, and the client does not split one that is refused.
    batching = {"batch.size": min([_BATCH_BYTES, *metadata.max_bytes.values()])}
    transactional_id = worker.deployment.topics.transactional_id(address)
    return TransactionalWriter(cluster, worker.context.application.limits, transactional_id, batching, expected_records)
