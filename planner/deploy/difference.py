"""Compares a plan with what a cluster holds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from planner.deploy.description import loss_line, plan_lines, topic_lines
from planner.deploy.successor import has_layout, migrated, new_deployment, on_surviving_topics, updated
from planner.migration.reading import foreseen_losses
from planner.topics.admin import TopicSettings
from planner.topics.choice import TopicChooser
from planner.topics.compaction import uncompactable_outboxes
from planner.topics.records import own_inputs, with_topic_records
from planner.topics.renames import rename_notes, renamed_topics
from planner.topics.specs import TopicSpec, topic_specs
from topology.differences import difference_lines
from topology.formats.deployment import Replication, TombstoneLife
from topology.kafka.connection import Cluster, ClusterError, TopicInfo
from topology.kafka.deployment import Deployment, find_deployment
from topology.kafka.integrity import Damage, IntegrityCheck, refuse_damage
from topology.migration.change import Change
from topology.migration.losses import Loss, require_consent
from topology.model.compiled import CompiledApplication
from topology.model.schedules import schedule_definitions
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_secrets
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
        schedules = difference_lines("schedule", self.current.schedules if self.current else {}, self.wanted.schedules)
        topics = topic_lines(self.missing, self.misconfigured, self.wanted.obsolete)
        plan = plan_lines(self.current, self.wanted, self.change)
        return [*plan, *schedules, *topics, *damage, *map(loss_line, self.losses)]

    def require_consent(self, *, may_drain: bool = False) -> None:
        """Raises unless `drop` covers all that is lost or would be, but for what a drain may still avert."""
        refuse_damage(self.damage, self.drop)
        certain = (loss for loss in self.losses if not (may_drain and loss.may_drain))
        require_consent(certain, self.drop, self.change.likely_renames)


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
    wanted = new_deployment(folder.plan, compiled, change)
    if current is None:
        wanted = on_surviving_topics(cluster, folder, wanted, drop)
    elif damage or change.rekeys or change.must_discard(losses) or not has_layout(current, folder):
        wanted = migrated(current, wanted, change)
    else:
        wanted = updated(current, wanted)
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
