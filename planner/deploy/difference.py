"""Compares a plan with what a cluster holds."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dqlang.errors import counted
from planner.migration.reading import foreseen_losses
from planner.migration.recovery import surviving_generation, surviving_topics
from planner.topics.admin import TopicSettings
from planner.topics.choice import TopicChooser
from planner.topics.compaction import uncompactable_outboxes
from planner.topics.records import own_inputs, with_topic_records
from planner.topics.renames import rename_notes, renamed_topics
from planner.topics.specs import TopicSpec, topic_specs
from topology.fingerprints.comparison import epochs_of
from topology.formats.deployment import Replication, Stage, TombstoneLife
from topology.formats.messages import new_id
from topology.formats.plan import Group, Placement, Plan
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Cluster, ClusterError, TopicInfo
from topology.kafka.deployment import Deployment, find_deployment
from topology.kafka.integrity import Damage, IntegrityCheck, refuse_damage
from topology.migration.change import Change
from topology.migration.losses import Loss, require_consent
from topology.model.compiled import CompiledApplication
from topology.model.schedules import schedule_definitions
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_secrets
from topology.schedules.ticks import change_lines
from topology.units import wall_clock

_KEYLESS = (
    "{} holds records of an earlier release that compaction would lose, so what is erased stays there until it is "
    "trimmed; run `planner apply` again when these have been delivered"
)


@dataclass(frozen=True)
class Difference:
    """A difference holds all that `apply` would change on a cluster."""

    compiled: CompiledApplication
    change: Change
    current: Deployment | None
    wanted: Deployment
    missing: list[TopicSpec]
    misconfigured: TopicSettings
    losses: list[Loss]
    drop: Collection[str]
    """The names whose losses the user accepts."""
    damage: list[Damage]
    notes: list[str]
    """Notes on what the cluster does not allow, and on what a rename means for other Kafka clients."""
    base: Path
    """The folder against which the relative `folder` of a queue is resolved."""

    @property
    def migrates(self) -> bool:
        return self.current is not None and self.current.incarnation != self.wanted.incarnation

    def lines(self) -> list[str]:
        """Describes the changes. The list is empty if the cluster is up to date."""
        damage = (f"accept that {found}" for found in self.damage)
        schedules = change_lines(self.current.schedules if self.current else {}, self.wanted.schedules)
        return [*self._plan_lines(), *schedules, *self._topic_lines(), *damage, *map(_discarded, self.losses)]

    def require_consent(self, *, may_drain: bool = False) -> None:
        """Raises unless `drop` covers all that is lost or would be, but for what a drain may still avert."""
        refuse_damage(self.damage, self.drop)
        certain = (loss for loss in self.losses if not (may_drain and loss.may_drain))
        require_consent(certain, self.drop, self.change.likely_renames)

    def _plan_lines(self) -> Iterator[str]:
        old, new = self.current, self.wanted
        if old is None:
            yield f"deploy {new.plan.application} in layout {new.plan.epoch}"
            return
        if old.version != new.version:
            yield f"upgrade from format {old.version} to {new.version}, which stops processes of earlier releases"
        if self.migrates:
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
        yield from _compared("group", _groups(old.plan), _groups(new.plan))
        yield from self.change.rename_lines()
        renamed = {self.change.renaming.queue(name): description for name, description in _queues(old).items()}
        yield from _compared("queue", renamed, _queues(new))
        for name in sorted(self.change.slicings):
            before, after = name in old.fingerprint.slicings, name in new.fingerprint.slicings
            yield f"{'reindex' if before and after else 'add' if after else 'remove'} slicing {name}"
        yield from self.change.table_lines()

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
    """Compares a plan with a cluster. An option that `replication` leaves open keeps the value of the last `apply`."""
    compiled = CompiledApplication(folder.application, variables)
    current = find_deployment(cluster, folder.plan.application)
    damage = IntegrityCheck(cluster, current, compiled, current.plan.addresses()).damage() if current else []
    change = Change(current.fingerprint if current else None, compiled, cluster.partition_counts())
    # What a change takes from a damaged deployment is counted by its migration.
    losses = foreseen_losses(cluster, current, change, compiled, folder.plan, base) if current and not damage else []
    require_secrets(compiled, runs_rules=False)
    wanted = _new_deployment(folder.plan, compiled, change)
    if current is None:
        suffix, epoch = surviving_topics(cluster, folder, drop)
        wanted = _with_plan(replace(wanted, suffix=suffix, origin=wanted.incarnation), folder.plan, epoch)
        if suffix:
            wanted = replace(wanted, generation=surviving_generation(cluster, wanted))
    elif damage or change.rekeys or change.must_discard(losses) or not _has_layout(current, folder):
        wanted = _migrated(current, wanted, change)
    else:
        wanted = _updated(current, wanted)
    chooser = TopicChooser(cluster, compiled.application, current, replication or Replication())
    specs = topic_specs(compiled, wanted, chooser.limits, chooser.times)
    keyless = uncompactable_outboxes(cluster, current, wanted, specs)
    specs = [spec.uncompacted() if spec.name in keyless else spec for spec in specs]
    life = (current.tombstones if current else TombstoneLife()).changed_to(
        chooser.times.tombstone // 1000, wall_clock()
    )
    wanted = replace(wanted, erase_seconds=chooser.limits.erase_seconds, tombstones=life)
    inputs = wanted.topics.input_queues(compiled, wanted.fingerprint.renames)
    owned = own_inputs(cluster, compiled.application, inputs, current.own_inputs if current else {}, current)
    obsolete = tuple(sorted(set(wanted.obsolete) - {topic.name for topic in specs}))
    wanted = replace(wanted, obsolete=obsolete, replication=chooser.replication, own_inputs=owned)
    wanted = replace(wanted, schedules=schedule_definitions(compiled))
    existing = cluster.describe(topic.name for topic in specs)
    _require_partitions([spec for spec in specs if all(found.topic != spec.name for found in damage)], existing)
    predecessors = renamed_topics(current, wanted, change.renaming) if current else {}
    missing = chooser.to_create([spec for spec in specs if spec.name not in existing], wanted.suffix, predecessors)
    ours = [spec for spec in specs if spec.name in existing and (not spec.is_plain or spec.name in owned)]
    misconfigured = chooser.to_configure(ours)
    wanted = with_topic_records(cluster, compiled, wanted, current)
    notes = [*chooser.notes, *rename_notes(wanted.topics, change, compiled, cluster.partition_counts())]
    notes += map(_KEYLESS.format, keyless)
    return Difference(compiled, change, current, wanted, missing, misconfigured, losses, drop, damage, notes, base)


def _require_partitions(specs: list[TopicSpec], existing: Mapping[str, TopicInfo]) -> None:
    for spec in specs:
        if not spec.is_plain and (found := existing.get(spec.name)) and found.partitions != spec.partitions:
            raise ClusterError(f"{spec.name} has {found.partitions} partitions, but the plan needs {spec.partitions}")


def _has_layout(current: Deployment, folder: PlanFolder) -> bool:
    return current.runs(folder.plan) or current.plan.epoch in epochs_of(folder.application, folder.plan)


def _new_deployment(plan: Plan, compiled: CompiledApplication, change: Change) -> Deployment:
    histories = tuple(sorted(queue.name for queue in compiled.application.queues.values() if queue.keeps_history))
    return Deployment(FORMAT_VERSION, plan, "", new_id(), change.new, histories, has_requests_topic=True)


def _migrated(current: Deployment, new: Deployment, change: Change) -> Deployment:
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


def _updated(current: Deployment, new: Deployment) -> Deployment:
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
