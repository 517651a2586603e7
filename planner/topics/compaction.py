"""Turns compaction on for topics that exist.

Format 1 wrote the records of outboxes without keys. Kafka's cleaner drops such records, so an outbox is compacted only
when they have been delivered. From then on the brokers refuse any more of them.
"""

from collections.abc import Iterable, Mapping
from itertools import chain

from planner.topics.admin import TopicSettings, configure_topics
from planner.topics.specs import ERASABLE, POLICY, TopicSpec
from topology.formats.outboxes import OutboxPosition
from topology.kafka.connection import Cluster
from topology.kafka.deployment import Deployment
from topology.kafka.outboxes import position_key, read_position
from topology.kafka.reading import Reader


def uncompactable_outboxes(
    cluster: Cluster, current: Deployment | None, wanted: Deployment, specs: Iterable[TopicSpec]
) -> list[str]:
    """Selects the outboxes that their specs would compact too early."""
    topics = [spec.name for spec in specs if spec.settings.get(POLICY) == ERASABLE]
    if current and current.version > 1:  # Otherwise an interrupted `apply` may have compacted one without its check.
        present = cluster.topic_settings(cluster.describe(topics))
        topics = [topic for topic, settings in present.items() if "compact" not in settings[POLICY]]
    return _holding_keyless_records(cluster, wanted, topics)


def reconfigure(cluster: Cluster, deployment: Deployment, settings: TopicSettings) -> None:
    """Gives topics their settings, but compacts no outbox that has got a record without a key since the comparison.

    Some managed services go from `delete` to `compact,delete` only by way of `compact`, so it takes that way.
    """
    erasable = {topic for topic, changed in settings.items() if changed.get(POLICY) == ERASABLE}
    spared = _holding_keyless_records(cluster, deployment, erasable)
    policies = {topic: "delete" if topic in spared else "compact" for topic in erasable}
    configure_topics(
        cluster, {topic: _with_policy(changed, policies.get(topic)) for topic, changed in settings.items()}
    )
    compacted = erasable.difference(spared)
    late = _holding_keyless_records(cluster, deployment, compacted)
    configure_topics(cluster, {topic: {POLICY: "delete" if topic in late else ERASABLE} for topic in compacted})


def _with_policy(settings: Mapping[str, str], policy: str | None) -> Mapping[str, str]:
    return {**settings, POLICY: policy} if policy else settings


def _holding_keyless_records(cluster: Cluster, deployment: Deployment, topics: Iterable[str]) -> list[str]:
    """Selects the outboxes in which such a record is undelivered."""
    names = deployment.topics
    outboxes = {names.outbox(name): name for name, queue in deployment.fingerprint.queues.items() if queue.has_outbox}
    if not (candidates := outboxes.keys() & topics):
        return []
    existing = cluster.describe([names.deliveries, *candidates])
    with Reader(cluster, names.reader_group) as reader:

        def holds_any(topic: str) -> bool:
            outbox, position = (topic, 0), OutboxPosition()
            if names.deliveries in existing:
                position = read_position(cluster, reader, position_key(cluster, names, outboxes[topic]))
            records = chain.from_iterable(reader.between({outbox: position.first_unsettled}, cluster.ends([outbox])))
            return any(record.key is None and not position.is_settled(record.offset) for record in records)

        return list(filter(holds_any, sorted(candidates & existing.keys())))
