"""Asks a cluster which topics it would allow. Managed services forbid some settings, and cap others."""

from bisect import bisect_left
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from planner.topics.admin import alter_topics
from planner.topics.erasure import COMPACTION_LAG, SEGMENT_MS, TOMBSTONE_MS, ErasureTimes
from topology.kafka.connection import TIMEOUT, Cluster
from topology.kafka.record_limit import RECORD_LIMIT
from topology.plans.topics import Topics
from topology.units import MEBIBYTE

MIN_INSYNC = "min.insync.replicas"
_REFUSALS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
_SMALLEST_CAP = MEBIBYTE // 2


class TopicPolicy:
    """A topic policy finds out what a cluster allows, by requests that the cluster only validates.

    A refusal that validation does not reveal shows in the real request.
    """

    def __init__(self, cluster: Cluster, application: str) -> None:
        self._cluster = cluster
        self._probe = Topics(application).own_id("probe")
        self._answers: dict[tuple[int, frozenset[tuple[str, str]]], int | None] = {}

    def has_brokers_for(self, replicas: int) -> bool:
        """A broker that is down counts too, which a listing would leave out."""
        error = self._error_creating(replicas, {})
        if error in (None, KafkaError.INVALID_REPLICATION_FACTOR):
            return error is None
        return len(self._brokers()) >= replicas

    def broker_defaults(self) -> tuple[int, int]:
        """The replicas and the in-sync replicas of a topic that asks for none, as far as the brokers tell."""
        return self._broker_number("default.replication.factor") or 1, self._broker_number(MIN_INSYNC) or 1

    def default_segment_ms(self) -> int:
        return self._broker_number("log.roll.ms") or 3_600_000 * (self._broker_number("log.roll.hours") or 168)

    def cleaning_delay_ms(self) -> int:
        """The time that the brokers' intervals add to the removal of a record, as far as they tell."""
        compactions = 2 * (self._broker_number("log.cleaner.backoff.ms") or 0)
        return max(compactions, self._broker_number("log.retention.check.interval.ms") or 0)

    def allowed_times(self, wanted: ErasureTimes, replicas: int, base: Mapping[str, str]) -> ErasureTimes:
        """The nearest times that a compacted topic may have, between the wanted and the default ones."""

        def nearest(name: str, value: int, usual: int) -> int:
            def is_allowed(milliseconds: int) -> bool:
                return not self._refuses(replicas, {**base, "cleanup.policy": "compact", name: str(milliseconds)})

            if value == usual or is_allowed(value) or not is_allowed(usual):
                return value
            if value > usual:
                return usual
            return 1000 * bisect_left(range(0, usual, 1000), True, value // 1000, key=is_allowed)

        default = ErasureTimes.within()
        return wanted._replace(
            segment=nearest(SEGMENT_MS, wanted.segment, default.segment),
            lag=nearest(COMPACTION_LAG, wanted.lag, default.lag),
            tombstone=nearest(TOMBSTONE_MS, wanted.tombstone, default.tombstone),
        )

    def record_cap(self, wanted: int, replicas: int, base: Mapping[str, str]) -> int:
        """The largest record limit up to `wanted` that a topic with the settings in `base` may have."""

        def is_refused(size: int) -> bool:
            return self._refuses(replicas, {**base, RECORD_LIMIT: str(size)})

        if not is_refused(wanted) or is_refused(_SMALLEST_CAP):
            return wanted
        return bisect_left(range(wanted), True, _SMALLEST_CAP, key=is_refused) - 1

    def forbidden(self, replicas: int, base: Mapping[str, str], more: Mapping[str, str]) -> list[str]:
        """The settings in `more` that a new topic with the settings in `base` may not have."""
        if not self._refuses(replicas, {**base, **more}) or self._refuses(replicas, base):
            return []
        return [name for name, value in more.items() if self._refuses(replicas, {**base, name: value})]

    def unchangeable(self, topic: str, settings: Mapping[str, str]) -> list[str]:
        """The settings that the topic may not be given."""

        def is_refused(changed: Mapping[str, str]) -> bool:
            return _error_of(alter_topics(self._cluster, {topic: changed}, validate_only=True)[topic]) in _REFUSALS

        if not (settings and is_refused(settings)):
            return []
        return [name for name, value in settings.items() if is_refused({name: value})]

    def _refuses(self, replicas: int, settings: Mapping[str, str]) -> bool:
        return self._error_creating(replicas, settings) in _REFUSALS

    def _error_creating(self, replicas: int, settings: Mapping[str, str]) -> int | None:
        question = (replicas, frozenset(settings.items()))
        if question not in self._answers:
            topic = NewTopic(self._probe, 1, replicas, config=dict(settings))
            futures = self._cluster.admin.create_topics([topic], validate_only=True, request_timeout=TIMEOUT)
            self._answers[question] = _error_of(futures[self._probe])
        return self._answers[question]

    def _broker_number(self, name: str) -> int | None:
        value = self._broker_settings.get(name)
        return int(value) if value else None

    @cached_property
    def _broker_settings(self) -> dict[str, str | None]:
        broker = ConfigResource(ResourceType.BROKER, str(min(self._brokers())))
        with suppress(KafkaException):
            found = self._cluster.admin.describe_configs([broker], request_timeout=TIMEOUT)[broker].result()
            return {name: entry.value for name, entry in found.items()}
        return {}

    def _brokers(self) -> list[int]:
        with self._cluster.explaining("list the brokers"):
            return list(self._cluster.admin.list_topics(self._probe, TIMEOUT).brokers)


def _error_of(future: Future[None]) -> int | None:
    try:
        future.result()
    except KafkaException as exception:
        return int(exception.args[0].code())
    return None
