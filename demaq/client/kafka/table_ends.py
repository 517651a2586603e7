"""Asks Kafka how far a fresh read has to wait, in a thread of its own, so that each reader can keep its timeout."""

import threading
from concurrent.futures import Future

from demaq.client.kafka.connection import DeploymentConnection
from topology.formats.tables import position_of
from topology.kafka.connection import ClusterError
from workers.kafka.replica import TableEnds

_REFRESH_SECONDS = 2.0
"""It asks this often even if nobody reads, for the replica's lag and to learn of a migration."""
_RETRY_SECONDS = 0.5
_CLOSING_SECONDS = 1.0


class EndsPoller:
    """An ends poller answers all who ask during one request to Kafka with the next one."""

    def __init__(self, connection: DeploymentConnection, changed: threading.Condition) -> None:
        """Notifies `changed` after each request."""
        self.latest = TableEnds(0, 0)
        self.problem: ClusterError | None = None
        """The error of the last request. It asks again until it has an answer."""
        self.failure: Exception | None = None
        """The reason why nothing may be read. It is cleared if that was a migration which has been called off."""
        self._connection = connection
        self._changed = changed
        self._deployment_end = 0
        self._next: Future[TableEnds] = Future()
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="table-ends", daemon=True)
        self._thread.start()

    def ask(self) -> Future[TableEnds]:
        """The ends as they are at some moment after this call."""
        with self._changed:
            self._wanted.set()
            return self._next

    def close(self) -> None:
        """Does not wait out a request to a broker that is down."""
        self._stopping.set()
        self._wanted.set()
        self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        waiting: list[Future[TableEnds]] = []
        while not self._stopping.is_set():
            with self._changed:
                if self._wanted.is_set():
                    self._wanted.clear()
                    waiting.append(self._next)
                    self._next = Future()
            try:
                self.latest, self.problem, self.failure = self._fetch(), None, None
                while waiting:
                    waiting.pop().set_result(self.latest)
            except ClusterError as error:
                self.problem = error
            except Exception as error:
                self.failure = error
            with self._changed:
                self._changed.notify_all()
            if waiting:
                self._stopping.wait(_RETRY_SECONDS)
            elif not self._stopping.is_set():
                self._wanted.wait(_REFRESH_SECONDS)

    def _fetch(self) -> TableEnds:
        """The deployment record is part of it, since the topics of a replaced layout lack the newest steps."""
        connection = self._connection
        inbox, rows, deployment = connection.home_inbox, (connection.topics.rows, 0), (connection.topics.deployment, 0)
        try:
            # A deposed leader may not know it yet, and would leave out what its successor has acknowledged.
            ends = connection.cluster.ends([inbox, rows, deployment], anew=True)
        except ClusterError:
            connection.watch.is_draining(fresh=True)
            raise
        if ends[deployment] != self._deployment_end:
            connection.watch.is_draining(fresh=True)
            self._deployment_end = ends[deployment]
        return TableEnds(position_of(connection.deployment.generation, ends[inbox]), ends[rows])
