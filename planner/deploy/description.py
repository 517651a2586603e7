"""Describes what `apply` would change, in a line for each change."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dqlang.errors import counted
from planner.topics.admin import TopicSettings
from planner.topics.specs import TopicSpec
from topology.differences import difference_lines
from topology.formats.deployment import Stage
from topology.formats.plan import Group, Placement, Plan
from topology.kafka.deployment import Deployment
from topology.migration.change import Change
from topology.migration.losses import Loss


def plan_lines(old: Deployment | None, new: Deployment, change: Change) -> Iterator[str]:
    if old is None:
        yield f"deploy {new.plan.application} in layout {new.plan.epoch}"
        return
    if old.version != new.version:
        yield f"upgrade from format {old.version} to {new.version}, which stops processes of earlier releases"
    if old.incarnation != new.incarnation:
        yield f"migrate from layout {old.plan.epoch} to {new.plan.epoch}, which stops its workers and gateways"
    elif old.stage is not Stage.RUNNING:
        yield "call off the interrupted migration"
    elif old.version != new.version:
        yield "record the plan, and keep the topics"
    elif (old.plan, old.histories, old.fingerprint) != (new.plan, new.histories, new.fingerprint):
        yield "record the new plan, to which workers and gateways can roll one by one"
    elif replace(old, schedules=new.schedules) != new:
        yield "record the present topics and options"
    for name, digest in new.plan.files.items():
        if old.plan.files.get(name, digest) != digest:
            yield f"change file {name}"
    yield from difference_lines("group", _groups(old.plan), _groups(new.plan))
    yield from change.rename_lines()
    renamed = {change.renaming.queue(name): description for name, description in _queues(old).items()}
    yield from difference_lines("queue", renamed, _queues(new))
    for name in sorted(change.slicings):
        before, after = name in old.fingerprint.slicings, name in new.fingerprint.slicings
        yield f"{'reindex' if before and after else 'add' if after else 'remove'} slicing {name}"
    yield from change.table_lines()


def topic_lines(missing: Iterable[TopicSpec], misconfigured: TopicSettings, obsolete: Iterable[str]) -> Iterator[str]:
    yield from (f"create topic {topic.name} ({_shape(topic)})" for topic in missing)
    for topic, settings in misconfigured.items():
        yield from (f"set {name}={value} on {topic}" for name, value in settings.items())
    yield from (f"delete topic {topic}" for topic in obsolete)


def loss_line(loss: Loss) -> str:
    return f"discard {loss}" + (", unless the old application finishes its work first" if loss.may_drain else "")


def _shape(topic: TopicSpec) -> str:
    partitions = counted(topic.partitions, "partition")
    return partitions if topic.replicas < 0 else f"{partitions}, {counted(topic.replicas, 'replica')}"


def _groups(plan: Plan) -> dict[str, str]:
    return {group.name: _size(group) for group in plan.groups}


def _size(group: Group) -> str:
    return f"{counted(group.partitions, 'partition')}, {counted(group.workers, 'replica')}"


def _queues(deployment: Deployment) -> dict[str, str]:
    return {
        name: f"{_place(placement)}, {'with' if name in deployment.histories else 'no'} history"
        for name, placement in deployment.plan.placements.items()
    }


def _place(placement: Placement) -> str:
    if placement.spread == "fixed":
        return f"on {placement.group}.{placement.partition}"
    return f"over {placement.group} ({placement.slicing or placement.spread})"
