"""Writes the deployment record, and the records of a migration, as the one `planner apply` that may."""

from collections.abc import Iterable

from topology.formats.deployment import DEPLOYMENT_KEY, Stage, at_stage
from topology.formats.records import Record
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Deployment, decode_deployment, stored_deployment
from topology.kafka.writing import TransactionalWriter
from topology.model.application import Application
from topology.plans.topics import Topics
from topology.units import MEBIBYTE

_BATCH_BYTES = 8 * MEBIBYTE
_RECORD_OVERHEAD_BYTES = 200


class Journal:
    """A journal holds the right to change a deployment. Opening one fences any other `apply`, which then fails."""

    def __init__(self, cluster: Cluster, application: Application, expected: Deployment | None) -> None:
        self._topics = Topics(application.name)
        self._writer = TransactionalWriter(cluster, application.limits, self._topics.own_id("apply"))
        self._writer.fence()
        self._stored = stored_deployment(cluster, application.name)
        if self.latest != expected:
            raise ClusterError(f"another `planner apply` has changed {application.name} meanwhile; run this one again")

    @property
    def latest(self) -> Deployment | None:
        return decode_deployment(self._stored, self._topics.application) if self._stored else None

    def record(self, deployment: Deployment, commands: Iterable[Record] = ()) -> None:
        """The `commands` go to their inboxes in the same transaction."""
        self._commit(deployment.record(), commands)

    def record_stage(self, stage: Stage, obsolete: tuple[str, ...]) -> None:
        """Moves the recorded deployment to a stage of a migration."""
        assert self._stored
        self._commit(Record(self._topics.deployment, 0, DEPLOYMENT_KEY, at_stage(self._stored, stage, obsolete)))

    def copy(self, records: Iterable[Record]) -> None:
        batch, size = [], 0
        for record in records:
            batch.append(record)
            size += len(record.key or b"") + len(record.value or b"") + _RECORD_OVERHEAD_BYTES
            if size > _BATCH_BYTES:
                self._writer.commit(batch)
                batch, size = [], 0
        if batch:
            self._writer.commit(batch)

    def _commit(self, record: Record, others: Iterable[Record] = ()) -> None:
        self._writer.commit([*others, record])
        self._stored = record.value
