"""Creates, configures and deletes topics. Each call can be repeated."""

import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from planner.topics.specs import TopicSpec
from topology.kafka.connection import TIMEOUT, Cluster, ClusterError

TopicSettings = Mapping[str, Mapping[str, str]]
"""The settings of each topic."""


def create_topics(cluster: Cluster, topics: Sequence[TopicSpec]) -> None:
    existing = cluster.partition_counts()
    if not (topics := [topic for topic in topics if topic.name not in existing]):
        return
    with cluster.explaining("create topics"):
        requests = [NewTopic(topic.name, topic.partitions, topic.replicas, config=topic.settings) for topic in topics]
        for future in cluster.admin.create_topics(requests, operation_timeout=TIMEOUT).values():
            future.result()
    deadline = time.monotonic() + 4 * TIMEOUT
    while not _are_led(cluster, topics):  # The controller answers before the brokers lead the new partitions.
        if time.monotonic() > deadline:
            raise ClusterError(f"the new topics have no leaders after {4 * TIMEOUT:g} s (Kafka at {cluster.bootstrap})")
        time.sleep(0.05)


def _are_led(cluster: Cluster, topics: Sequence[TopicSpec]) -> bool:
    """The client remembers that a topic was unknown when it asked by name, so the list of all is asked first."""
    if not cluster.partition_counts().keys() >= {topic.name for topic in topics}:
        return False
    try:
        cluster.ends((topic.name, partition) for topic in topics for partition in range(topic.partitions))
    except ClusterError:
        return False
    return True


def configure_topics(cluster: Cluster, settings: TopicSettings) -> None:
    with cluster.explaining("configure topics"):
        for future in alter_topics(cluster, settings).values():
            future.result()


def alter_topics(cluster: Cluster, settings: TopicSettings, *, validate_only: bool = False) -> dict[str, Future[None]]:
    """Gives the outcome for each topic."""
    resources = [
        ConfigResource(
            ResourceType.TOPIC,
            topic,
            incremental_configs=[
                ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in changed.items()
            ],
        )
        for topic, changed in settings.items()
    ]
    futures = cluster.admin.incremental_alter_configs(resources, validate_only=validate_only) if resources else {}
    return {resource.name: future for resource, future in futures.items()}


def delete_topics(cluster: Cluster, topics: Collection[str]) -> None:
    if existing := sorted(cluster.partition_counts().keys() & topics):
        with cluster.explaining("delete topics"):
            for future in cluster.admin.delete_topics(existing, operation_timeout=TIMEOUT).values():
                future.result()
