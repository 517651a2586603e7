"""What can change around a worker. When it does, the worker's tasks start over."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Deployment
from topology.kafka.record_limit import RECORD_LIMIT
from topology.kafka.rolling import segment_seconds


class ClusterState(NamedTuple):
    partition_counts: Mapping[str, int]
    """Of the foreign topics."""
    max_bytes: Mapping[str, int]
    """The largest batch of records that each outgoing one takes."""
    is_draining: bool = False
    """Then a migration is waiting, and no foreign topic is read."""
    topic_ids: Mapping[str, str] = {}
    """Of the incoming ones."""
    compacted: Collection[str] = ()
    """The outgoing ones that refuse a record without a key."""
    segment_seconds: Mapping[str, float] = {}
    """Of the topics whose segments the tasks roll."""


def survey(
    cluster: Cluster, deployment: Deployment, group: str, in_topics: Collection[str], out_topics: Collection[str]
) -> ClusterState:
    topics, placements = deployment.topics, deployment.plan.placements
    histories = [q for q in (*deployment.histories, *deployment.former_histories) if placements[q].group == group]
    history_topics = set(map(topics.history, histories))
    own = {*deployment.durable_topics([group]), *history_topics} - {topics.deliveries}
    found = cluster.describe([*in_topics, *out_topics, *own])
    foreign = sorted({*in_topics, *out_topics})
    if missing := [topic for topic in foreign if topic not in found]:
        raise ClusterError(
            f"the topic {missing[0]} is missing (Kafka at {cluster.bootstrap}); `planner apply` creates it"
        )
    ids = {topic: found[topic].id for topic in in_topics}
    rolled = (own & found.keys()) | {topic for topic, id in ids.items() if deployment.own_inputs.get(topic) == id}
    settings = cluster.topic_settings({*out_topics, *rolled})
    compacted = {topic for topic in settings if "compact" in settings[topic]["cleanup.policy"]}
    rolled -= history_topics - compacted  # Kafka's retention closes their segments by itself.
    return ClusterState(
        partition_counts={topic: found[topic].partitions for topic in foreign},
        max_bytes={topic: _largest_batch(settings[topic]) for topic in out_topics},
        topic_ids=ids,
        compacted=compacted.intersection(out_topics),
        segment_seconds={topic: segment_seconds(settings[topic]) for topic in rolled},
    )


def _largest_batch(settings: Mapping[str, str]) -> int:
    """A broker also refuses a batch that is larger than a segment."""
    return min(int(settings[name]) for name in (RECORD_LIMIT, "segment.bytes") if name in settings)
