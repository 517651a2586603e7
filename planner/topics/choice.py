"""Chooses each topic's replicas and settings: from its spec, the options, the operator's changes and the cluster."""

from collections.abc import Iterable, Mapping, Sequence

from dqlang.errors import Error
from planner.topics.admin import TopicSettings
from planner.topics.erasure import COMPACTION_LAG, SEGMENT_MS, TOMBSTONE_MS, ErasureTimes, spelled
from planner.topics.policy import MIN_INSYNC, TopicPolicy
from planner.topics.specs import TopicSpec
from topology.formats.deployment import Replication
from topology.kafka.connection import Cluster
from topology.kafka.deployment import Deployment
from topology.kafka.record_limit import RECORD_LIMIT, SEALED_BYTES, capped
from topology.model.application import Application

_REPLICAS, _IN_SYNC = 3, 2
_OF_ONE_TOPIC = ("leader.replication.throttled.replicas", "follower.replication.throttled.replicas")
_CONSEQUENCES = {
    "segment.bytes": "space is freed only in the cluster's own segments",
    COMPACTION_LAG: "a deleted message stays in Kafka until the cluster's own settings have it compacted",
    RECORD_LIMIT: "messages are limited to five eighths of the present value",
}


class TopicChooser:
    """A topic chooser completes topic specs with the replicas and the settings that the cluster allows.

    An option overrides a topic's own setting only when it differs from what the deployment was last given.
    """

    def __init__(
        self, cluster: Cluster, application: Application, current: Deployment | None, options: Replication
    ) -> None:
        self._cluster = cluster
        self._current = current
        self._policy = TopicPolicy(cluster, application.name)
        self._notes: dict[str, None] = {}
        earlier = current.replication if current else Replication()
        self.replication = Replication(options.factor or earlier.factor, options.min_insync or earlier.min_insync)
        self._has_new_factor = self.replication.factor != earlier.factor
        self._has_new_insync = self.replication.min_insync != earlier.min_insync
        self._cluster_replicas, self._cluster_insync = self._policy.broker_defaults()
        self._replicas = self._default_replicas()
        cap = self._policy.record_cap(application.limits.max_record_bytes, self._replicas, self._insync(self._replicas))
        self.limits = capped(application.limits, cap)
        """The application's limits, as far as the cluster's topics can hold them."""
        self._is_capped = self.limits is not application.limits
        if self._is_capped:
            size = self.limits.max_message_bytes
            self._note(f"the cluster caps records at {cap:,} bytes ({RECORD_LIMIT}), so a message has at most {size:,}")
        wanted = ErasureTimes.within(application.limits.erase_seconds)
        self.times = self._policy.allowed_times(wanted, self._replicas, self._insync(self._replicas))
        self._segment_ms = self.times.segment
        """The longest segment age of any topic so far."""
        former = ErasureTimes.within(current.erase_seconds) if current else wanted
        self._former = {} if former == wanted else former.settings()
        if self.times.attainable > wanted.total:
            self._note("the cluster does not allow the topic settings that qs:erase-within asks for")

    @property
    def notes(self) -> list[str]:
        times = self.times._replace(segment=self._segment_ms)
        delay = max(0, self._policy.cleaning_delay_ms() - times.total // 5)
        if times.attainable + delay == times.total:
            return list(self._notes)
        cause = ", given their log.cleaner.backoff.ms and log.retention.check.interval.ms" if delay else ""
        holds = f"what is erased or deleted leaves the brokers within {spelled(times.attainable + delay)}{cause}"
        return [*self._notes, f"{holds}, and not within the {spelled(times.total)} of qs:erase-within"]

    def to_create(
        self, specs: Sequence[TopicSpec], suffix: str = "", renamed: Mapping[str, str] = {}
    ) -> list[TopicSpec]:
        """The specs with all their settings. A topic of the layout `suffix` keeps what its predecessor was given.

        `renamed` has the predecessors of the topics of renamed queues.
        """
        models = {spec.name: self._models(spec, suffix, renamed.get(spec.name)) for spec in specs}
        found = self._cluster.describe(name for names in models.values() for name in names)
        overrides, chosen = self._cluster.topic_overrides(found), []
        for spec in specs:
            model = next((name for name in models[spec.name] if name in found), "")
            given = {name: value for name, value in overrides.get(model, {}).items() if name not in _OF_ONE_TOPIC}
            if model == self._general_model and ".state" not in spec.name:
                given = {name: value for name, value in given.items() if name == MIN_INSYNC}
            chosen.append(self._new_topic(spec, self._inherited_replicas(found[model].replicas if model else 1), given))
        return chosen

    def to_configure(self, specs: Sequence[TopicSpec]) -> TopicSettings:
        """The values to set, where existing topics have others."""
        names = [spec.name for spec in specs]
        found, actual = self._cluster.describe(names), self._cluster.topic_settings(names)
        overrides, changes = self._cluster.topic_overrides(names), {}
        for spec in specs:
            wanted = self._settings(spec, found[spec.name].replicas, overrides[spec.name])
            wrong = {name: value for name, value in wanted.items() if actual[spec.name].get(name) != value}
            optional = {name: value for name, value in wrong.items() if not _is_required(name, spec)}
            if RECORD_LIMIT in wrong and actual[spec.name][RECORD_LIMIT] != str(SEALED_BYTES):
                optional[RECORD_LIMIT] = wrong[RECORD_LIMIT]
            if SEGMENT_MS in (forbidden := self._policy.unchangeable(spec.name, optional)):
                self._segment_ms = max(self._segment_ms, int(actual[spec.name][SEGMENT_MS]))
            if wrong := self._without(forbidden, wrong):
                changes[spec.name] = wrong
        if few := [name for name in names if found[name].replicas < self._replicas]:
            self._note(
                f"{len(few)} topics, such as {few[0]}, have fewer than {self._replicas} replicas; "
                "kafka-reassign-partitions.sh adds replicas to a topic that exists"
            )
        return changes

    @property
    def _general_model(self) -> str:
        """The topic from which one without a predecessor takes its replication."""
        return self._current.topics.state(self._current.plan.intake) if self._current else ""

    def _models(self, spec: TopicSpec, suffix: str, renamed: str | None) -> list[str]:
        """The topics whose settings it takes over. The first that exists counts."""
        if self._current is None:
            return []
        models, old = [renamed] if renamed else [], self._current
        if suffix != old.suffix and spec.name.endswith(suffix):
            stem = spec.name.removesuffix(suffix)
            models.append(stem + old.suffix)
            if stem.endswith(".inbox") and not spec.is_history:
                models.append(old.topics.inbox(old.plan.intake))
        return [*models, self._general_model]

    def _new_topic(self, spec: TopicSpec, replicas: int, given: Mapping[str, str]) -> TopicSpec:
        settings = self._settings(spec, replicas, given)
        if self._is_capped:
            settings[RECORD_LIMIT] = spec.settings[RECORD_LIMIT]
        base = {name: value for name, value in settings.items() if _is_required(name, spec) or name == MIN_INSYNC}
        more = {name: value for name, value in settings.items() if name not in base}
        if SEGMENT_MS in (forbidden := self._policy.forbidden(replicas, base, more)):
            self._segment_ms = max(self._segment_ms, self._policy.default_segment_ms())
        return spec._replace(settings=self._without(forbidden, settings), replicas=replicas)

    def _settings(self, spec: TopicSpec, replicas: int, given: Mapping[str, str]) -> dict[str, str]:
        """A value that the former `qs:erase-within` led to is not the operator's, and so follows the present one."""
        chosen = {name: value for name, value in given.items() if str(self._former.get(name)) != value}
        insync, settings = self._insync(replicas), spec.settings_over(chosen)
        if spec.cannot_be_compacted(chosen):
            self._note(f"{spec.name} has tiered storage and cannot be compacted, so what is erased stays in its files")
        if self._has_new_factor and int(settings.get(MIN_INSYNC, 0)) > replicas == self._replicas > 0:
            del settings[MIN_INSYNC]
        return settings | insync if self._has_new_insync else insync | settings

    def _default_replicas(self) -> int:
        factor, insync = self.replication.factor, self.replication.min_insync
        if factor and not self._policy.has_brokers_for(factor):
            raise Error(f"the cluster has too few brokers for --replication-factor {factor}")
        if not factor and self._policy.has_brokers_for(_REPLICAS):
            factor = max(_REPLICAS, self._cluster_replicas)
        if insync and insync > (replicas := factor or self._cluster_replicas):
            raise Error(f"--min-insync-replicas {insync} is more than the replication factor, which is {replicas}")
        return factor or -1

    def _inherited_replicas(self, replicas: int) -> int:
        """A single replica is taken for the cluster's default, and any other number for the operator's choice."""
        return self._replicas if replicas == 1 or self._has_new_factor else replicas

    def _insync(self, replicas: int) -> dict[str, str]:
        replicas = replicas if replicas > 0 else self._cluster_replicas
        if wanted := self.replication.min_insync:
            return {MIN_INSYNC: str(wanted)} if wanted <= replicas else {}
        return {MIN_INSYNC: str(max(_IN_SYNC, self._cluster_insync))} if replicas >= _REPLICAS else {}

    def _without(self, forbidden: Iterable[str], settings: Mapping[str, str]) -> dict[str, str]:
        allowed = dict(settings)
        for name in forbidden:
            consequence = _CONSEQUENCES.get(name, "its own value holds")
            self._note(f"the cluster forbids {name}={allowed.pop(name)}, so {consequence}")
        return allowed

    def _note(self, note: str) -> None:
        self._notes[note] = None


def _is_required(name: str, spec: TopicSpec) -> bool:
    """Readers rely on the life of tombstones that the deployment records."""
    return name in spec.settings or name == TOMBSTONE_MS
