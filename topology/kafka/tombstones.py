"""Replays compacted topics so that no deleted record comes back, although Kafka drops tombstones after a time.

A replay goes wrong if it reads a record, and then takes so long that the record's tombstone has gone. So a replay
either ends well within the life of a tombstone, or reads the tombstones first. Kafka drops a record before its
tombstone, and therefore the second pass meets no deleted record whose tombstone the first has missed.
"""

from collections.abc import Iterable, Iterator

from topology.formats.deployment import TombstoneLife
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.reading import Fetched, Reader
from topology.units import wall_clock


class Tombstones:
    """Tombstones holds those that a first pass has read, and filters a second pass by them."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[str, int, bytes | None], int] = {}

    def note(self, records: Iterable[Fetched]) -> None:
        self._offsets.update(((r.topic, r.partition, r.key), r.offset) for r in records if r.value is None)

    def surviving(self, records: list[Fetched]) -> list[Fetched]:
        """The records that no later tombstone has deleted."""
        if not self._offsets:
            return records
        return [r for r in records if r.offset >= self._offsets.get((r.topic, r.partition, r.key), 0)]


def replay(cluster: Cluster, reader: Reader, partitions: Iterable[Partition], life: TombstoneLife) -> Iterator[Fetched]:
    """Records which, applied in order, give what the partitions hold."""
    began, ends, tombstones = wall_clock(), cluster.ends(partitions), Tombstones()
    if life.is_short:
        for batch in reader.between({}, ends):
            tombstones.note(batch)
    for batch in reader.between({}, ends):
        yield from tombstones.surviving(batch)
    if ends and not (life.is_short or life.covers(began, wall_clock())):
        raise ClusterError(f"reading {min(ends)[0]} has taken over a quarter of qs:erase-within, and may be wrong")
