"""One task's access to Kafka."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from topology.formats.plan import Address
from topology.formats.records import Record
from topology.kafka.connection import Cluster, Partition
from topology.kafka.reading import Fetched, Reader
from topology.kafka.writing import TransactionalWriter
from topology.model.limits import Limits
from topology.plans.topics import Topics
from workers.kafka.cluster_watch import ClusterState

_BATCH_BYTES = 512 * 1024


class KafkaLog:
    def __init__(
        self, cluster: Cluster, topics: Topics, address: Address, limits: Limits, outside: ClusterState
    ) -> None:
        self._cluster = cluster
        self._group = topics.consumer_group(address.group)
        # A topic's limit holds for a whole batch, and the client does not split one that is refused.
        batching = {"batch.size": min([_BATCH_BYTES, *outside.max_bytes.values()])}
        self._writer = TransactionalWriter(cluster, limits, topics.transactional_id(address), batching)

    def fence(self) -> None:
        self._writer.fence()

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        # A deposed leader may not know it yet, and its ends would cut the restore short.
        return self._cluster.ends(partitions, anew=True)

    def replay(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[list[Fetched]]:
        with Reader(self._cluster, self._group) as reader:
            yield from reader.between(starts, ends)

    def commit(self, records: Sequence[Record], tracked: Collection[str]) -> Mapping[str, int]:
        return self._writer.commit(records, tracked)

    def write_and_abort(self, records: Iterable[Record]) -> None:
        self._writer.write_and_abort(records)
