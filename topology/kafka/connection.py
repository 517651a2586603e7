"""Kafka clients with the settings that Demaq's guarantees rest on."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    ConsumerGroupListing,
    ResourceType,
)

from dqlang.errors import Error
from topology.kafka.library_log import library_log
from topology.kafka.offsets import OffsetFinder, refresh_leaders
from topology.kafka.offsets import Partition as Partition
from topology.model.limits import Limits
from topology.plans.topics import Topics

DEFAULT_BOOTSTRAP = "127.0.0.1:9092"
TIMEOUT = 15.0
TRANSACTION_TIMEOUT = 30
_DESCRIBE_SECONDS = 3.0
_UNREACHABLE = (KafkaError._ALL_BROKERS_DOWN, KafkaError._TIMED_OUT, KafkaError._TRANSPORT)

Settings = Mapping[str, Any]


class ClusterError(Error):
    """Kafka cannot be reached, or refuses a request."""


class TopicInfo(NamedTuple):
    """Topic info is the identity and the size of a topic."""

    id: str
    """Tells a topic from an earlier one of the same name."""
    partitions: int
    replicas: int


def read_settings(path: Path) -> dict[str, str]:
    """The librdkafka settings in a file of `name=value` lines."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot read the Kafka settings in {path} as UTF-8 text: {error}") from None
    settings = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith(("#", "!")):
            name, equals, value = line.partition("=")
            if not equals:
                raise Error(f"{path}:{number}: expected name=value")
            settings[name.strip()] = value.strip()
    return settings


class Cluster:
    """A cluster makes Kafka clients, and answers questions about topics, offsets and consumer groups.

    Each client gets Demaq's defaults, then the user's settings, then the settings that must hold.
    """

    def __init__(
        self, bootstrap: str | None = None, settings: Settings | None = None, application: str = "demaq"
    ) -> None:
        """`application` names the group of the consumers that look up offsets, so that its ACLs cover them."""
        self._settings = {"bootstrap.servers": DEFAULT_BOOTSTRAP, **(settings or {})}
        if bootstrap:
            self._settings["bootstrap.servers"] = bootstrap
        self._last_error: KafkaError | None = None
        self._trimming = threading.Lock()
        group = self._reader_group = Topics(application).reader_group
        self._all, self._committed = (
            OffsetFinder(partial(self.consumer, group, {"isolation.level": level, "error_cb": self._remember}), TIMEOUT)
            for level in ("read_uncommitted", "read_committed")
        )

    @property
    def bootstrap(self) -> str:
        return str(self._settings["bootstrap.servers"])

    @cached_property
    def admin(self) -> AdminClient:
        with self.explaining("set up a client"):
            return AdminClient(self._configuration({}, {"error_cb": self._remember}))

    def producer(
        self,
        limits: Limits,
        transactional_id: str | None = None,
        extra: Settings | None = None,
        transaction_seconds: int = TRANSACTION_TIMEOUT,
    ) -> Producer:
        defaults = {
            "linger.ms": 5,
            "queue.buffering.max.kbytes": max(65_536, 2 * limits.max_record_bytes // 1024),
            "partitioner": "murmur2_random",
        }
        required: dict[str, Any] = {"enable.idempotence": True, "message.max.bytes": limits.max_record_bytes}
        if transactional_id:
            defaults["transaction.timeout.ms"] = 1000 * transaction_seconds
            required["transactional.id"] = transactional_id
        else:
            defaults["message.timeout.ms"] = 2000 * int(TIMEOUT)
        with self.explaining("set up a producer"):
            return Producer(self._configuration(defaults, {**required, **(extra or {})}))

    def consumer(self, group: str, required: Settings | None = None) -> Consumer:
        """A reader of committed records that commits no offset by itself."""
        defaults = {
            "fetch.queue.backoff.ms": 5,
            "queued.max.messages.kbytes": 16_384,
            "fetch.max.bytes": 8 * 1024 * 1024,
            "receive.message.max.bytes": 512 * 1024 * 1024,
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 1000,
        }
        always = {
            "group.id": group,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
        with self.explaining("set up a consumer"):
            return Consumer(self._configuration(defaults, {**always, **(required or {})}))

    def partition_counts(self) -> dict[str, int]:
        """The number of partitions of every topic in the cluster."""
        with self.explaining("list the topics"):
            return {
                name: len(topic.partitions) for name, topic in self.admin.list_topics(timeout=TIMEOUT).topics.items()
            }

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        """All partitions of these topics. A topic that does not exist has none."""
        counts = self.partition_counts()
        return [(topic, number) for topic in topics for number in range(counts.get(topic, 0))]

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        """Leaves out the topics that do not exist. Retries, since the broker that is asked first may be dead."""
        names, deadline = sorted(set(topics)), monotonic() + TIMEOUT
        with self.explaining("describe topics"):
            while True:
                try:
                    return self._describe(names) if names else {}
                except KafkaException as exception:
                    if exception.args[0].code() not in _UNREACHABLE or monotonic() > deadline:
                        raise
                self.admin.list_topics(names[0], TIMEOUT)

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        return {topic: info.id for topic, info in self.describe(topics).items()}

    def topic_settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        return {
            topic: {entry.name: entry.value for entry in entries if entry.value is not None}
            for topic, entries in self._config_entries(topics).items()
        }

    def topic_overrides(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """The settings that somebody has given each topic, without the brokers' defaults."""
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG
        return {
            topic: {e.name: e.value for e in entries if ConfigSource(e.source) is own and e.value is not None}
            for topic, entries in self._config_entries(topics).items()
        }

    def group_offsets(self, group: str, partitions: Iterable[Partition]) -> list[TopicPartition]:
        """A group's committed offsets. A consumer asks, since the admin client fails on a cluster without groups."""
        if not (asked := [TopicPartition(*partition) for partition in partitions]):
            return []
        with closing(self.consumer(group)) as consumer, self.explaining(f"read the offsets of {group}"):
            return [at for at in consumer.committed(asked, TIMEOUT) if at.offset >= 0]

    def consumer_groups(self, *, complete: bool = False) -> list[ConsumerGroupListing]:
        """Lists the consumer groups. If a broker does not answer, a `complete` list fails, and another omits some."""
        with self.explaining("list the consumer groups"):
            listing = self.admin.list_consumer_groups(request_timeout=TIMEOUT).result()
            if complete and listing.errors:
                raise KafkaException(listing.errors[0])
        return list(listing.valid)

    def member_count(self, group: str) -> int:
        """Lists the groups first, since describing one times out on a cluster that has never had any."""
        if all(found.group_id != group for found in self.consumer_groups()):
            return 0
        with self.explaining(f"count the members of {group}"):
            return len(self.admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group].result().members)

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(self._all, partitions, OFFSET_BEGINNING)

    def ends(self, partitions: Iterable[Partition], *, anew: bool = False) -> dict[Partition, int]:
        """The high watermarks, which lie behind open transactions. `anew` first asks who leads the partitions."""
        return self._offsets(self._all, partitions, OFFSET_END, anew)

    def stable_ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets up to which a reader gets without waiting for an open transaction."""
        return self._offsets(self._committed, partitions, OFFSET_END)

    def first_after(self, partition: Partition, timestamp: int) -> int | None:
        """The offset of the first record whose timestamp, in milliseconds, is later."""
        with closing(self.consumer(self._reader_group)) as consumer, self.explaining("read offsets"):
            (found,) = consumer.offsets_for_times([TopicPartition(*partition, max(0, timestamp) + 1)], TIMEOUT)
            if found.error:
                raise KafkaException(found.error)
        return found.offset if found.offset >= 0 else None

    def trim(self, below: list[TopicPartition]) -> None:
        """Deletes records. Calls are serialized, since `delete_records` has the race that `offsets` describes."""
        with self._trimming, self.explaining(f"trim {below[0].topic}"):
            # Otherwise the client would ask a former leader for up to 15 minutes.
            refresh_leaders(self.admin, (partition.topic for partition in below), TIMEOUT)
            for future in self.admin.delete_records(below, request_timeout=TIMEOUT).values():
                future.result()

    def release(self) -> None:
        """Closes the connections by which offsets are looked up. Any later look-up opens its own."""
        self._all.release()
        self._committed.release()

    @contextmanager
    def explaining(self, task: str) -> Iterator[None]:
        """Turns the client's exceptions into a `ClusterError` that says "cannot `task`"."""
        try:
            yield
        except KafkaException as exception:
            cause = exception.args[0]
            if "admin" in vars(self):
                self.admin.poll(0)
            if cause.code() in _UNREACHABLE:
                cause = self._last_error or cause
            raise ClusterError(f"cannot {task} (Kafka at {self.bootstrap}): {cause.str()}") from exception

    def _describe(self, topics: list[str]) -> dict[str, TopicInfo]:
        found = {}
        for name, answer in self.admin.describe_topics(
            TopicCollection(topics), request_timeout=_DESCRIBE_SECONDS
        ).items():
            try:
                topic = answer.result()
            except KafkaException as exception:
                if exception.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
            else:
                replicas = max(len(partition.replicas) for partition in topic.partitions)
                found[name] = TopicInfo(str(topic.topic_id), len(topic.partitions), replicas)
        return found

    def _config_entries(self, topics: Iterable[str]) -> dict[str, Iterable[ConfigEntry]]:
        resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in set(topics)]
        with self.explaining("read the settings of topics"):
            futures = self.admin.describe_configs(resources, request_timeout=TIMEOUT) if resources else {}
            return {resource.name: future.result().values() for resource, future in futures.items()}

    def _offsets(
        self, finder: OffsetFinder, partitions: Iterable[Partition], which: int, anew: bool = False
    ) -> dict[Partition, int]:
        with self.explaining("read offsets"):
            offsets = finder.find(dict.fromkeys(partitions), which, anew=anew)
        self._last_error = None
        return offsets

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _configuration(self, defaults: Settings, required: Settings) -> dict[str, Any]:
        common = {"client.id": "demaq", "retry.backoff.ms": 10, "socket.nagle.disable": True, "logger": library_log}
        # A stale client that merely asks for a deleted inbox must not bring it back, or others could write to it.
        return {**common, **defaults, **self._settings, **required, "allow.auto.create.topics": False}
