"""Fetches the facts about a worker's topics that can change while it runs."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.deployment import Deployment
from topology.kafka.expiry import compacted_retention
from topology.kafka.record_limit import RECORD_LIMIT
from topology.kafka.rolling import segment_seconds


class TopicMetadata(NamedTuple):
    """Topic metadata is a snapshot of what tasks assume about their topics. When it changes, they start over."""

    partition_counts: Mapping[str, int]
    """The number of partitions of each input and output topic."""
    max_bytes: Mapping[str, int]
    """The largest batch of records that each output topic takes."""
    is_draining: bool = False
    """Whether a migration waits for the tasks to finish their work. They read no input topic meanwhile."""
    topic_ids: Mapping[str, str] = {}
    """The id of each input topic."""
    compacted: Collection[str] = ()
    """The output topics that refuse a record without a key."""
    segment_seconds: Mapping[str, float] = {}
    """The longest age of a segment in each topic whose segments the tasks roll."""
    retentions: Mapping[str, int] = {}
    """The retention of each topic in which Kafka cannot be relied on to expire records, since it is compacted."""


def fetch_metadata(
    cluster: Cluster, deployment: Deployment, group: str, input_topics: Collection[str], output_topics: Collection[str]
) -> TopicMetadata:
    topics, placements = deployment.topics, deployment.plan.placements
    histories = [q for q in (*deployment.histories, *deployment.former_histories) if placements[q].group == group]
    expiring = {*map(topics.history, histories), *([topics.requests] if group == deployment.plan.intake else ())}
    own = {*deployment.durable_topics([group]), *expiring}
    found = cluster.describe([*input_topics, *output_topics, *own])
    plain = sorted({*input_topics, *output_topics})
    if missing := [topic for topic in plain if topic not in found]:
        raise ClusterError(
            f"the topic {missing[0]} is missing (Kafka at {cluster.bootstrap}); `planner apply` creates it"
        )
    ids = {topic: found[topic].id for topic in input_topics}
    rolled = (own & found.keys()) | {topic for topic, id in ids.items() if deployment.own_inputs.get(topic) == id}
    settings = cluster.topic_settings({*output_topics, *rolled})
    compacted = {topic for topic in settings if "compact" in settings[topic]["cleanup.policy"]}
    rolled -= expiring - compacted  # Kafka's retention closes their segments by itself.
    return TopicMetadata(
        partition_counts={topic: found[topic].partitions for topic in plain},
        max_bytes={topic: _largest_batch(settings[topic]) for topic in output_topics},
        topic_ids=ids,
        compacted=compacted.intersection(output_topics),
        segment_seconds={topic: segment_seconds(settings[topic]) for topic in rolled},
        retentions={topic: age for topic in rolled & expiring if (age := compacted_retention(settings[topic]))},
    )


def _largest_batch(settings: Mapping[str, str]) -> int:
    """A broker also refuses a batch that is larger than a segment."""
    return min(int(settings[name]) for name in (RECORD_LIMIT, "segment.bytes") if name in settings)
