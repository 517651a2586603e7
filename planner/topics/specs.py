"""Specifies the topics that a deployment needs, with their settings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dqlang.errors import Error
from planner.topics.erasure import RETENTION_MS, TOMBSTONE_MS, ErasureTimes
from topology.analysis.answering import KEY_SECONDS
from topology.interfaces.option_types import MAX_TOPIC_LENGTH
from topology.kafka.deployment import Deployment
from topology.kafka.record_limit import RECORD_LIMIT
from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.model.limits import Limits
from topology.units import MEBIBYTE

_HOUR_MS = 3_600_000
_FRAMING_BYTES = 4096
"""The room for what Kafka adds to an input record's value: its key, its headers and the batch around it."""

POLICY = "cleanup.policy"
TRIMMED = {POLICY: "delete", RETENTION_MS: "-1", "retention.bytes": "-1"}
"""Nothing is dropped by age or size; readers trim what they have processed."""
_COMPACTED = {POLICY: "compact"}
ERASABLE = "compact,delete"
"""Only compaction removes a record from the middle of a topic."""
_TIERED = "remote.storage.enable"


class TopicSpec(NamedTuple):
    """A topic spec says how a topic is to be created and configured."""

    name: str
    partitions: int
    settings: dict[str, str]
    """The settings that Demaq's guarantees rest on."""
    is_plain: bool = False
    """An input or output topic is created if missing. Its owner configures it, unless it is Demaq's own input."""
    defaults: Mapping[str, str] = {}
    """The settings that the operator may change, and a cluster may forbid."""
    replicas: int = -1
    """-1 leaves the number to the cluster."""
    is_history: bool = False
    times: ErasureTimes | None = None
    """The times that bound its settings, unless the topic is not Demaq's to erase from."""

    def settings_over(self, present: Mapping[str, str]) -> dict[str, str]:
        """All settings of a topic that has been given those in `present`, or that succeeds such a topic."""
        settings = {**self.defaults, **present, **self.settings}
        if RECORD_LIMIT in present:
            settings[RECORD_LIMIT] = max(present[RECORD_LIMIT], self.settings[RECORD_LIMIT], key=int)
        if "segment.bytes" in settings:  # A broker refuses a record that is larger than a segment.
            settings["segment.bytes"] = max(settings["segment.bytes"], self.settings[RECORD_LIMIT], key=int)
        if self.is_history and settings[POLICY] == "delete" and "compact" in present.get(POLICY, ""):
            settings[POLICY] = ERASABLE  # It may hold tombstones.
        if self.cannot_be_compacted(present):
            settings[POLICY] = "delete"
        if self.times is None:
            return settings
        if RETENTION_MS in self.defaults and not 0 <= int(settings[RETENTION_MS]) <= self.times.total // 2:
            settings[RETENTION_MS] = str(self.times.total // 2)
        if "compact" in settings[POLICY]:
            settings[TOMBSTONE_MS] = str(self.times.tombstone)
        return self.times.imposed_on(settings)

    def cannot_be_compacted(self, present: Mapping[str, str]) -> bool:
        """Whether the topic has to do without erasing, since Kafka compacts none that has tiered storage."""
        return self.settings.get(POLICY) == ERASABLE and present.get(_TIERED, "").lower() == "true"

    def uncompacted(self) -> "TopicSpec":
        return self._replace(settings=self.settings | {POLICY: "delete"})


def topic_specs(
    compiled: CompiledApplication, deployment: Deployment, limits: Limits, times: ErasureTimes
) -> list[TopicSpec]:
    specs: dict[str, TopicSpec] = {}
    for spec in (*_own(compiled, deployment, limits, times), *_plain(compiled, deployment, limits, times)):
        if len(spec.name) > MAX_TOPIC_LENGTH:
            raise Error(f"the topic name {spec.name} is longer than Kafka's limit of {MAX_TOPIC_LENGTH} characters")
        # Kafka takes names that differ only in "." and "_" for the same.
        first = specs.setdefault(spec.name.replace("_", "."), spec)
        if first is not spec and not (first.is_plain and first.name == spec.name):
            raise Error(f"two parts of the application would share the topic {spec.name}; rename a queue or a topic")
    return list(specs.values())


def input_spec(topic: str, partitions: int, limits: Limits, times: ErasureTimes | None = None) -> TopicSpec:
    settings = TRIMMED | {RECORD_LIMIT: str(limits.max_message_bytes + _FRAMING_BYTES)}
    return TopicSpec(topic, partitions, settings, is_plain=True, defaults=_segments(limits), times=times)


def output_spec(topic: str, partitions: int, limits: Limits) -> TopicSpec:
    return TopicSpec(topic, partitions, {RECORD_LIMIT: str(limits.max_record_bytes)}, is_plain=True)


def _segments(limits: Limits) -> dict[str, str]:
    """Space is reclaimed a segment at a time, so segments are smaller than Kafka's default."""
    return {"segment.bytes": str(max(64 * MEBIBYTE, 2 * limits.max_record_bytes))}


def _own(
    compiled: CompiledApplication, deployment: Deployment, limits: Limits, times: ErasureTimes
) -> Iterator[TopicSpec]:
    def spec(name: str, partitions: int, settings: dict[str, str], defaults: Mapping[str, str] = {}) -> TopicSpec:
        sized = settings | {RECORD_LIMIT: str(limits.max_record_bytes)}
        return TopicSpec(name, partitions, sized, defaults={**_segments(limits), **defaults}, times=times)

    topics, application = deployment.topics, compiled.application
    yield spec(topics.deployment, 1, _COMPACTED)
    yield spec(topics.requests, 2, _expiring(1000 * KEY_SECONDS + _HOUR_MS, times))
    if deployment.plan.reply_queues:
        yield spec(topics.replies, 1, {POLICY: "delete"}, {RETENTION_MS: str(times.replies)})
    if any(queue.has_outbox for queue in application.queues.values()):
        yield spec(topics.deliveries, 1, _COMPACTED)
    if deployment.plan.home:
        yield spec(topics.rows, 1, _COMPACTED)
    for group in deployment.plan.groups:
        yield spec(topics.inbox(group.name), group.partitions, TRIMMED)
        yield spec(topics.state(group.name), group.partitions, _COMPACTED)
        for queue in (application.queues[name] for name in group.queues):
            if queue.keeps_history:
                history = spec(topics.history(queue.name), group.partitions, _history(queue, compiled, times))
                yield history._replace(is_history=True)
            elif queue.name in deployment.former_histories:
                yield spec(topics.history(queue.name), group.partitions, _COMPACTED)._replace(is_history=True)
            if queue.has_outbox:
                yield spec(topics.outbox(queue.name), 1, _expiring(-1, times))


def _history(queue: Queue, compiled: CompiledApplication, times: ErasureTimes) -> dict[str, str]:
    """A task writes tombstones for the history that it holds. Kafka expires any other history by itself."""
    if queue.is_accessed or queue.is_dynamic:
        return _COMPACTED
    retention = compiled.retentions.get(queue.name)
    return _expiring(retention.at_most // 1000 + 1 if retention else -1, times)


def _expiring(retention_ms: int, times: ErasureTimes) -> dict[str, str]:
    """The topic is compacted too if an erased record would stay for too long. -1 stands for no retention."""
    return TRIMMED | {RETENTION_MS: str(retention_ms)} | ({} if times.outlasts(retention_ms) else {POLICY: ERASABLE})


def _plain(
    compiled: CompiledApplication, deployment: Deployment, limits: Limits, times: ErasureTimes
) -> Iterator[TopicSpec]:
    plan = deployment.plan
    for topic in deployment.topics.input_queues(compiled, deployment.fingerprint.renames):
        yield input_spec(topic, plan.group(plan.intake).partitions, limits, times)
    for queue, topic in deployment.topics.outputs(compiled).items():
        yield output_spec(topic, plan.group(plan.placements[queue].group).partitions, limits)
