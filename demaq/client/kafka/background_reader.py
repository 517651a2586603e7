"""Reads partitions in a thread of its own, for as long as a gateway runs."""

import logging
import threading
from collections.abc import Callable, Mapping

from demaq.client.outbox import WAIT_SECONDS
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.reading import Fetched, Reader

_RETRY_SECONDS = 1.0

_log = logging.getLogger("demaq.gateway")

Offsets = Mapping[Partition, int]


class BackgroundReader:
    """A reader in its own thread. After an error from Kafka, such as a log that has lost its tail, it starts over."""

    def __init__(
        self, cluster: Cluster, group: str, begin: Callable[[], Offsets], take: Callable[[list[Fetched], Offsets], None]
    ) -> None:
        """`begin` gives the offsets to start at. `take` gets each batch, with the offsets below which all is read."""
        self._cluster = cluster
        self._group = group
        self._begin = begin
        self._take = take
        self._starting_over, self._stopping = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[begin()], name="background-reader", daemon=True)
        self._thread.start()

    def start_over(self) -> None:
        self._starting_over.set()

    def require_alive(self) -> None:
        """Raises the exception that has ended the thread, if any."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self, starts: Offsets | None) -> None:
        while not self._stopping.is_set():
            try:
                self._follow(starts or self._begin())
            except ClusterError as error:
                _log.warning("%s", error)
                self._stopping.wait(_RETRY_SECONDS)
            except Exception as error:
                self._failure = error
                return
            starts = None

    def _follow(self, starts: Offsets) -> None:
        self._starting_over.clear()
        with Reader(self._cluster, self._group, follows=True) as reader:
            reader.assign(starts)
            while not (self._stopping.is_set() or self._starting_over.is_set()):
                self._take(reader.poll(WAIT_SECONDS), reader.positions())
