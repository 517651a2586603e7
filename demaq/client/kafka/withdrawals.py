"""Tells the holder of an outbox which of its messages an erasure has withdrawn."""

import math
import threading
from collections.abc import Iterable
from time import monotonic

from topology.kafka.connection import Cluster, Partition
from topology.kafka.outboxes import tombstones_among
from topology.kafka.reading import Reader

LEASE_SECONDS = 2.0
"""A gateway attempts a delivery only within this time of asking for withdrawals, and an erasure waits as long."""


class Withdrawals:
    """Withdrawals are tombstones in an outbox. They stand behind the backlog, so a second consumer looks ahead."""

    def __init__(self, cluster: Cluster, group: str, outbox: Partition, start: int) -> None:
        self._cluster = cluster
        self._group = group
        self._outbox = outbox
        self._reader: Reader | None = None
        self._read_to = start
        self._offsets: dict[bytes, int] = {}
        """The offset of each tombstone, by its key."""
        self._asked_at = -math.inf
        self._lock, self._reading = threading.Lock(), threading.Lock()

    def close(self) -> None:
        with self._reading:
            if self._reader:
                self._reader.close()
                self._reader = None

    def has(self, key: bytes) -> bool | None:
        """`None` if the lease has run out."""
        return key in self._offsets or (None if monotonic() - self._asked_at > LEASE_SECONDS else False)

    def note(self, tombstones: dict[bytes, int], read_to: int, unsettled: Iterable[bytes]) -> None:
        """Takes what the outbox's own consumer has read, and forgets the tombstones of settled messages."""
        with self._lock:
            if known := self._offsets | tombstones:
                needed = set(unsettled)
                self._offsets = {key: offset for key, offset in known.items() if offset >= read_to or key in needed}
            self._read_to = max(self._read_to, read_to)

    def renew(self) -> None:
        with self._reading:
            if (asked_at := monotonic()) - self._asked_at < LEASE_SECONDS / 2:
                return
            start, ends = self._read_to, self._cluster.ends([self._outbox], anew=True)
            if start < ends[self._outbox]:
                self._reader = self._reader or Reader(self._cluster, self._group)
                for batch in self._reader.between({self._outbox: start}, ends):
                    with self._lock:
                        self._offsets |= tombstones_among(batch)
            with self._lock:
                self._read_to, self._asked_at = max(self._read_to, ends[self._outbox]), asked_at
