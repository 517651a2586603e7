"""Specifies the topics that a deployment needs, with their settings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dqlang.errors import Error
from topology.analysis.answering import KEY_SECONDS
from topology.interfaces.option_types import MAX_TOPIC_LENGTH
from topology.kafka.deployment import Deployment
from topology.kafka.record_limit import RECORD_LIMIT
from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.model.limits import Limits
from topology.plans.topics import TOMBSTONE_SECONDS
from topology.units import MEBIBYTE

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_FRAMING_BYTES = 4096
"""The room for what Kafka adds to an input record's value: its key, its headers and the batch around it."""

POLICY, SEGMENT_MS, COMPACTION_LAG = "cleanup.policy", "segment.ms", "max.compaction.lag.ms"
TRIMMED = {POLICY: "delete", "retention.ms": "-1", "retention.bytes": "-1"}
"""Nothing is dropped by age or size; readers trim what they have processed."""
_COMPACTED = {POLICY: "compact", "delete.retention.ms": str(1000 * TOMBSTONE_SECONDS)}
_MINIMUMS = {RECORD_LIMIT, "delete.retention.ms"}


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

    def settings_over(self, present: Mapping[str, str]) -> dict[str, str]:
        """All settings of a topic that has been given those in `present`, or that succeeds such a topic."""
        settings = {**self.defaults, **present, **self.settings}
        for name in present.keys() & self.settings.keys() & _MINIMUMS:
            settings[name] = max(present[name], self.settings[name], key=int)
        if "segment.bytes" in settings:  # A broker refuses a record that is larger than a segment.
            settings["segment.bytes"] = max(settings["segment.bytes"], self.settings[RECORD_LIMIT], key=int)
        if self.is_history and settings[POLICY] == "delete" and "compact" in present.get(POLICY, ""):
            settings[POLICY] = "compact,delete"  # Only compaction removes what rules deleted while they read it.
        if "compact" in settings.get(POLICY, ""):
            # Without a limit, Kafka compacts only when half of a partition is new.
            earliest = settings.get("min.compaction.lag.ms", "1")
            settings.setdefault(COMPACTION_LAG, max(settings.get(SEGMENT_MS, str(_DAY_MS)), earliest, key=int))
        return settings


def topic_specs(compiled: CompiledApplication, deployment: Deployment, limits: Limits) -> list[TopicSpec]:
    specs: dict[str, TopicSpec] = {}
    for spec in (*_own(compiled, deployment, limits), *_plain(compiled, deployment, limits)):
        if len(spec.name) > MAX_TOPIC_LENGTH:
            raise Error(f"the topic name {spec.name} is longer than Kafka's limit of {MAX_TOPIC_LENGTH} characters")
        # Kafka takes names that differ only in "." and "_" for the same.
        first = specs.setdefault(spec.name.replace("_", "."), spec)
        if first is not spec and not (first.is_plain and first.name == spec.name):
            raise Error(f"two parts of the application would share the topic {spec.name}; rename a queue or a topic")
    return list(specs.values())


def input_spec(topic: str, partitions: int, limits: Limits) -> TopicSpec:
    settings = TRIMMED | {RECORD_LIMIT: str(limits.max_message_bytes + _FRAMING_BYTES)}
    return TopicSpec(topic, partitions, settings, is_plain=True, defaults=_segments(limits))


def output_spec(topic: str, partitions: int, limits: Limits) -> TopicSpec:
    return TopicSpec(topic, partitions, {RECORD_LIMIT: str(limits.max_record_bytes)}, is_plain=True)


def _segments(limits: Limits) -> dict[str, str]:
    """Space is reclaimed a segment at a time, so segments are smaller than Kafka's default."""
    return {SEGMENT_MS: str(_DAY_MS), "segment.bytes": str(max(64 * MEBIBYTE, 2 * limits.max_record_bytes))}


def _own(compiled: CompiledApplication, deployment: Deployment, limits: Limits) -> Iterator[TopicSpec]:
    def spec(name: str, partitions: int, settings: dict[str, str], defaults: Mapping[str, str] = {}) -> TopicSpec:
        sized = settings | {RECORD_LIMIT: str(limits.max_record_bytes)}
        return TopicSpec(name, partitions, sized, defaults={**_segments(limits), **defaults})

    topics, application = deployment.topics, compiled.application
    yield spec(topics.deployment, 1, _COMPACTED)
    yield spec(topics.requests, 2, TRIMMED | {"retention.ms": str(1000 * KEY_SECONDS + _HOUR_MS)})
    if deployment.plan.reply_queues:
        yield spec(topics.replies, 1, {POLICY: "delete"}, {"retention.ms": str(_DAY_MS)})
    if any(queue.has_outbox for queue in application.queues.values()):
        yield spec(topics.deliveries, 1, _COMPACTED)
    if deployment.plan.home:
        yield spec(topics.rows, 1, _COMPACTED)
    for group in deployment.plan.groups:
        yield spec(topics.inbox(group.name), group.partitions, TRIMMED)
        yield spec(topics.state(group.name), group.partitions, _COMPACTED)
        for queue in (application.queues[name] for name in group.queues):
            if queue.keeps_history:
                history = spec(topics.history(queue.name), group.partitions, _history(queue, compiled))
                yield history._replace(is_history=True)
            if queue.has_outbox:
                yield spec(topics.outbox(queue.name), 1, TRIMMED)


def _history(queue: Queue, compiled: CompiledApplication) -> dict[str, str]:
    """A task writes tombstones for the history that it holds. Kafka expires any other history by itself."""
    if queue.is_accessed or queue.is_dynamic:
        return _COMPACTED
    retention = compiled.retentions.get(queue.name)
    return TRIMMED | ({"retention.ms": str(retention.at_most // 1000 + 1)} if retention else {})


def _plain(compiled: CompiledApplication, deployment: Deployment, limits: Limits) -> Iterator[TopicSpec]:
    plan = deployment.plan
    for topic in deployment.topics.input_queues(compiled, deployment.fingerprint.renames):
        yield input_spec(topic, plan.group(plan.intake).partitions, limits)
    for queue, topic in deployment.topics.outputs(compiled).items():
        yield output_spec(topic, plan.group(plan.placements[queue].group).partitions, limits)
