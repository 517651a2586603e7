"""Compares a plan with what a cluster holds."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from planner.deploy.topic_admin import TopicSettings
from planner.deploy.topic_choice import TopicChooser
from planner.deploy.topic_records import own_inputs, with_topic_records
from planner.deploy.topic_specs import TopicSpec, topic_specs
from planner.migration.reading import foreseen_losses
from planner.migration.recovery import surviving_suffix
from topology.fingerprints.terms import changed_slicings, stored_outline
from topology.formats.plan import Group, Placement, Plan
from topology.formats.records import new_id
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Cluster, ClusterError, TopicInfo
from topology.kafka.deployment import Deployment, Replication, Stage, find_deployment
from topology.kafka.integrity import Damage, IntegrityCheck, refuse_damage
from topology.migration.change import Change
from topology.migration.losses import Loss, require_consent
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_secrets


@dataclass(frozen=True)
class Difference:
    """What `apply` would change."""

    compiled: CompiledApplication
    current: Deployment | None
    wanted: Deployment
    missing: list[TopicSpec]
    misconfigured: TopicSettings
    losses: list[Loss]
    drop: Collection[str]
    """The names whose losses the user accepts."""
    damage: list[Damage]
    notes: list[str]
    """What the cluster does not allow, and what follows from that."""
    base: Path
    """Where the relative `folder` of a queue lies."""

    @property
    def migrates(self) -> bool:
        return self.current is not None and self.current.incarnation != self.wanted.incarnation

    def lines(self) -> list[str]:
        """None if the cluster is up to date."""
        damage = (f"accept that {found}" for found in self.damage)
        return [*self._plan_lines(), *self._topic_lines(), *damage, *map(_discarded, self.losses)]

    def require_consent(self, *, may_drain: bool = False) -> None:
        """Raises unless `drop` covers all that is lost or would be, but for what a drain may still avert."""
        refuse_damage(self.damage, self.drop)
        require_consent((loss for loss in self.losses if not (may_drain and loss.may_drain)), self.drop)

    def _plan_lines(self) -> Iterator[str]:
        old, new = self.current, self.wanted
        if old is None:
            yield f"deploy {new.plan.application} in layout {new.plan.epoch}"
            return
        if self.migrates:
            yield f"migrate from layout {old.plan.epoch} to {new.plan.epoch}, which stops its workers and gateways"
        elif old.stage is not Stage.RUNNING:
            yield "call off the interrupted migration"
        elif (old.plan, old.histories, old.outline) != (new.plan, new.histories, new.outline):
            yield "record the new plan, to which workers and gateways can roll one by one"
        elif old != new:
            yield "record the present topics and options"
        yield from _compared("group", _groups(old.plan), _groups(new.plan))
        yield from _compared("queue", _queues(old), _queues(new))
        for name in sorted(changed_slicings(old.outline, new.outline)):
            before, after = old.outline.slicings.get(name), new.outline.slicings.get(name)
            yield f"{'reindex' if before and after else 'add' if after else 'remove'} slicing {name}"

    def _topic_lines(self) -> Iterator[str]:
        yield from (f"create topic {topic.name} ({_shape(topic)})" for topic in self.missing)
        for topic, settings in self.misconfigured.items():
            yield from (f"set {name}={value} on {topic}" for name, value in settings.items())
        yield from (f"delete topic {topic}" for topic in self.wanted.obsolete)


def difference(
    folder: PlanFolder,
    cluster: Cluster,
    variables: Mapping[str, object] | None = None,
    drop: Collection[str] = (),
    base: Path = Path(),
    replication: Replication | None = None,
) -> Difference:
    """What `replication` leaves open stays as an earlier `apply` was told."""
    compiled = CompiledApplication(folder.application, variables)
    current = find_deployment(cluster, folder.plan.application)
    damage = IntegrityCheck(cluster, current, compiled, current.plan.addresses()).damage() if current else []
    change = Change(current.outline if current else stored_outline(compiled), compiled)
    # What a change takes from a damaged deployment is counted by its migration.
    losses = foreseen_losses(cluster, current, change, compiled, folder.plan, base) if current and not damage else []
    wanted = _successor(current, folder.plan, compiled, change, bool(damage) or change.must_discard(losses))
    if current is None:
        wanted = replace(wanted, suffix=surviving_suffix(cluster, folder.plan, drop))
    chooser = TopicChooser(cluster, compiled.application, current, replication or Replication())
    specs = topic_specs(compiled, wanted, chooser.limits)
    inputs = set(wanted.topics.foreign(compiled, "incoming").values())
    owned = own_inputs(cluster, compiled.application, inputs, current.own_inputs if current else {}, current)
    obsolete = tuple(sorted(set(wanted.obsolete) - {topic.name for topic in specs}))
    wanted = replace(wanted, obsolete=obsolete, replication=chooser.replication, own_inputs=owned)
    existing = cluster.describe(topic.name for topic in specs)
    _require_partitions([spec for spec in specs if all(found.topic != spec.name for found in damage)], existing)
    missing = chooser.to_create([spec for spec in specs if spec.name not in existing], wanted.suffix)
    ours = [spec for spec in specs if spec.name in existing and (not spec.is_foreign or spec.name in owned)]
    misconfigured = chooser.to_configure(ours)
    wanted = with_topic_records(cluster, compiled, wanted, current)
    return Difference(compiled, current, wanted, missing, misconfigured, losses, drop, damage, chooser.notes, base)


def _require_partitions(specs: list[TopicSpec], existing: Mapping[str, TopicInfo]) -> None:
    for spec in specs:
        if not spec.is_foreign and (found := existing.get(spec.name)) and found.partitions != spec.partitions:
            raise ClusterError(f"{spec.name} has {found.partitions} partitions, but the plan needs {spec.partitions}")


def _successor(
    current: Deployment | None, plan: Plan, compiled: CompiledApplication, change: Change, must_migrate: bool
) -> Deployment:
    """Damaged topics are left behind by a migration, whose new incarnation has every worker restore afresh."""
    require_secrets(compiled, runs_rules=False)
    application = compiled.application
    outline = change.new
    histories = tuple(sorted(queue.name for queue in application.queues.values() if queue.keeps_history))
    first = Deployment(FORMAT_VERSION, plan, "", new_id(), outline, histories, has_requests_topic=True)
    if current is None:
        return replace(first, origin=first.incarnation)
    if current.plan.epoch == plan.epoch and not (change.rekeys or must_migrate):
        unread = tuple(sorted({*current.histories, *current.former_histories} - {*histories}))
        current = replace(current, outline=outline, has_requests_topic=True)
        return replace(current, plan=plan, histories=histories, former_histories=unread, stage=Stage.RUNNING)
    closed = map(current.topics.outbox, change.closed_outboxes())
    obsolete = (*current.obsolete, *current.layout_topics(), *closed)
    # No name is used twice, or a client of an earlier layout could write to an inbox that is still being filled.
    suffix = f".{first.incarnation[:8]}"
    return replace(first, suffix=suffix, obsolete=obsolete, origin=current.origin, inputs=current.inputs)


def _discarded(loss: Loss) -> str:
    return f"discard {loss}" + (", unless the old application finishes its work first" if loss.may_drain else "")


def _compared(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    yield from (f"remove {kind} {name}" for name in old if name not in new)
    for name, description in new.items():
        if name not in old:
            yield f"add {kind} {name}: {description}"
        elif old[name] != description:
            yield f"change {kind} {name}: {old[name]} -> {description}"


def _shape(topic: TopicSpec) -> str:
    partitions = _counted(topic.partitions, "partition")
    return partitions if topic.replicas < 0 else f"{partitions}, {_counted(topic.replicas, 'replica')}"


def _groups(plan: Plan) -> dict[str, str]:
    return {group.name: _size(group) for group in plan.groups}


def _size(group: Group) -> str:
    return f"{_counted(group.partitions, 'partition')}, {_counted(group.workers, 'replica')}"


def _queues(deployment: Deployment) -> dict[str, str]:
    return {
        name: f"{_place(placement)}, {'with' if name in deployment.histories else 'no'} history"
        for name, placement in deployment.plan.placements.items()
    }


def _place(placement: Placement) -> str:
    if placement.spread == "fixed":
        return f"on {placement.group}.{placement.partition}"
    return f"over {placement.group} ({placement.slicing or placement.spread})"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
