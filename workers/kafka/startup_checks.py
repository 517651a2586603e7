"""The checks that a process makes on its deployment's topics before it relies on them."""

import threading
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from topology.formats.plan import Address
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Deployment, DeploymentWatch
from topology.kafka.integrity import IntegrityCheck, refuse_damage
from topology.kafka.record_limit import within_record_limit
from workers.engine.context import TaskContext


def fit_to_deployment(
    context: TaskContext, cluster: Cluster, deployment: Deployment, variables: Mapping[str, object] | None
) -> TaskContext:
    """Gives a context the epoch that the records in the topics carry, and limits that the topics can hold.

    A larger message would fail every retry of its commit.
    """
    application = within_record_limit(context.application, cluster, deployment)
    plan = replace(context.plan, epoch=deployment.plan.epoch)
    if application is context.application and plan == context.plan:
        return context
    return TaskContext(application, plan, variables, whole=context.whole)


def require_histories(context: TaskContext, group: str, deployment: Deployment) -> None:
    if lacking := context.histories(group) - {*deployment.histories, *deployment.former_histories}:
        raise ClusterError(f"{min(lacking)} has no topic for its history yet; run `planner apply` with this plan first")


def require_intact(
    cluster: Cluster,
    watch: DeploymentWatch,
    context: TaskContext,
    tasks: Iterable[Address],
    stopping: threading.Event,
    *,
    reads_records: bool,
) -> None:
    """Raises `TopicsDamaged`, or `Superseded` if it is a migration that has deleted the topics."""
    check = IntegrityCheck(cluster, watch.latest, context.compiled, tasks, stopping)
    if damage := check.damage(reads_records=reads_records):
        watch.is_draining(fresh=True)
        refuse_damage(damage)
