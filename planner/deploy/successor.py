"""Derives the deployment record that is to follow the present one."""

from collections.abc import Collection

from msgspec.structs import replace

from planner.migration.recovery import surviving_generation, surviving_topics
from topology.fingerprints.comparison import epochs_of
from topology.formats.deployment import Stage
from topology.formats.messages import new_id
from topology.formats.plan import Plan
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Cluster
from topology.kafka.deployment import Deployment
from topology.migration.change import Change
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder


def has_layout(current: Deployment, folder: PlanFolder) -> bool:
    return current.runs(folder.plan) or current.plan.epoch in epochs_of(folder.application, folder.plan)


def new_deployment(plan: Plan, compiled: CompiledApplication, change: Change) -> Deployment:
    histories = tuple(sorted(queue.name for queue in compiled.application.queues.values() if queue.keeps_history))
    return Deployment(FORMAT_VERSION, plan, "", new_id(), change.new, histories, has_requests_topic=True)


def on_surviving_topics(cluster: Cluster, folder: PlanFolder, new: Deployment, drop: Collection[str]) -> Deployment:
    """The cluster has no deployment record. If that has been lost, the new one takes over the topics that are left."""
    suffix, epoch = surviving_topics(cluster, folder, drop)
    first = _with_plan(replace(new, suffix=suffix, origin=new.incarnation), folder.plan, epoch)
    return replace(first, generation=surviving_generation(cluster, first)) if suffix else first


def migrated(current: Deployment, new: Deployment, change: Change) -> Deployment:
    """Damaged topics are left behind too. The new incarnation has every worker restore afresh."""
    closed = map(current.topics.outbox, (*change.closed_outboxes(), *change.moved_outboxes()))
    obsolete = (*current.obsolete, *current.layout_topics(), *closed)
    # No name is used twice, or a client of an earlier layout could write to an inbox that is still being filled.
    suffix = f".{new.incarnation[:8]}"
    return replace(
        new,
        suffix=suffix,
        obsolete=obsolete,
        origin=current.origin,
        inputs=current.inputs,
        generation=current.generation + 1,
    )


def updated(current: Deployment, new: Deployment) -> Deployment:
    """The deployment keeps its topics."""
    return replace(
        _with_plan(current, new.plan, current.plan.epoch),
        version=new.version,
        fingerprint=new.fingerprint,
        histories=new.histories,
        former_histories=tuple(sorted({*current.histories, *current.former_histories} - {*new.histories})),
        stage=Stage.RUNNING,
        has_requests_topic=True,
    )


def _with_plan(deployment: Deployment, plan: Plan, epoch: str) -> Deployment:
    """`epoch` is the one that the records in the topics carry, which a plan of another format may have given."""
    alias = deployment.epoch_alias if plan.epoch == epoch else plan.epoch
    return replace(deployment, plan=replace(plan, epoch=epoch), epoch_alias=alias)
