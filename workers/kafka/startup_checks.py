"""What a process checks of its deployment's topics before it relies on them."""

import threading
from collections.abc import Iterable, Mapping

from topology.formats.plan import Address
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Deployment, DeploymentWatch
from topology.kafka.integrity import IntegrityCheck, refuse_damage
from topology.kafka.record_limit import within_record_limit
from workers.engine.context import TaskContext


def within_topic_limits(
    host: TaskContext, cluster: Cluster, deployment: Deployment, variables: Mapping[str, object] | None
) -> TaskContext:
    """The host with limits that the topics can hold. A larger message would fail every try of its transaction."""
    application = within_record_limit(host.application, cluster, deployment)
    return host if application is host.application else TaskContext(application, host.plan, variables)


def require_histories(host: TaskContext, group: str, deployment: Deployment) -> None:
    if lacking := host.histories(group) - {*deployment.histories, *deployment.former_histories}:
        raise ClusterError(f"{min(lacking)} has no topic for its history yet; run `planner apply` with this plan first")


def require_intact(
    cluster: Cluster,
    watch: DeploymentWatch,
    host: TaskContext,
    tasks: Iterable[Address],
    stopping: threading.Event,
    *,
    reads_records: bool,
) -> None:
    """Raises `TopicsDamaged`, or `Superseded` if it is a migration that has deleted the topics."""
    if damage := IntegrityCheck(cluster, watch.latest, host.compiled, tasks, stopping).damage(
        reads_records=reads_records
    ):
        watch.is_draining(fresh=True)
        refuse_damage(damage)
