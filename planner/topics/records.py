"""Records a deployment's topics: their ids, their first offsets, and which inputs Demaq may trim."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress

from confluent_kafka import KafkaException, TopicPartition
from msgspec.structs import replace

from planner.topics.specs import TRIMMED, TopicSpec, input_spec
from topology.formats.deployment import KnownTopic
from topology.kafka.connection import Cluster, TopicInfo
from topology.kafka.deployment import Deployment
from topology.kafka.integrity import expires_in_kafka
from topology.kafka.record_limit import RECORD_LIMIT
from topology.model.application import Application
from topology.model.compiled import CompiledApplication
from topology.plans.topics import Topics


def own_inputs(
    cluster: Cluster,
    application: Application,
    inputs: Collection[str],
    recorded: Mapping[str, str],
    current: Deployment | None = None,
) -> dict[str, str]:
    """The ids of the input topics that Demaq has created for the application.

    One that is not recorded is told by its record limit, provided that nobody has given it a retention of its own.
    """
    ids, topics, limits = cluster.topic_ids([*inputs, *recorded]), Topics(application.name), application.limits
    owned = {topic: id for topic, id in recorded.items() if ids.get(topic) == id}
    unknown = [topic for topic in inputs if topic in ids and topic not in owned]
    for topic, given in cluster.topic_overrides(unknown).items():
        retention = {name: given[name] for name in TRIMMED if name in given}
        sizes = [input_spec(topic, 1, limits).settings[RECORD_LIMIT]]
        if topics.is_default_input(topic):
            is_ours = retention in ({}, TRIMMED) and given.get(RECORD_LIMIT) in (*sizes, str(limits.max_record_bytes))
        else:
            was_unrecorded = current is not None and not current.known_topics and not topic.endswith(".in")
            is_ours = was_unrecorded and not retention and given.get(RECORD_LIMIT) in sizes
        if is_ours:
            owned[topic] = ids[topic]
    return owned


def with_topic_records(
    cluster: Cluster,
    compiled: CompiledApplication,
    wanted: Deployment,
    current: Deployment | None,
    created: Iterable[TopicSpec] = (),
) -> Deployment:
    """`wanted` with the records of those of its topics that exist."""
    durable, inputs = wanted.durable_topics(), set(wanted.topics.input_queues(compiled, wanted.fingerprint.renames))
    found = cluster.describe([*durable, *inputs])
    earlier = current.known_topics if current else {}
    keeping = {wanted.topics.rows, *(wanted.topics.state(group.name) for group in wanted.plan.groups)}
    keeping.update(wanted.topics.history(queue) for queue in wanted.histories if not expires_in_kafka(queue, compiled))
    known = {}
    for topic in sorted(durable.keys() & found.keys()):
        if topic not in keeping:
            known[topic] = KnownTopic(found[topic].id)
        elif (record := earlier.get(topic)) and record.starts and record.id == found[topic].id:
            known[topic] = record
        else:
            known[topic] = _as_it_is(cluster, topic, found[topic])
    first_seen = {topic: record for topic, record in wanted.inputs.items() if topic in inputs}
    for topic in sorted(inputs & found.keys() - first_seen.keys()):
        if current and not current.known_topics and wanted.topics.is_default_input(topic):
            first_seen[topic] = KnownTopic(found[topic].id)  # It has been the application's from its first record on.
        else:
            first_seen[topic] = _as_it_is(cluster, topic, found[topic])
    owned = wanted.own_inputs | {spec.name: found[spec.name].id for spec in created if spec.name in inputs}
    return replace(wanted, known_topics=known, inputs=first_seen, own_inputs=owned)


def register_reader(cluster: Cluster, deployment: Deployment) -> None:
    """Commits first offsets in input topics that others own, so that these trim nothing that is still unread."""
    group = deployment.topics.consumer_group(deployment.plan.intake)
    partitions = cluster.partitions(deployment.inputs.keys() - deployment.own_inputs.keys())
    held = {(at.topic, at.partition) for at in cluster.group_offsets(group, partitions)}
    if starts := cluster.starts(partition for partition in partitions if partition not in held):
        # A group that has members refuses an outsider's offsets. Its workers publish their own.
        with closing(cluster.consumer(group)) as consumer, suppress(KafkaException):
            consumer.commit(offsets=[TopicPartition(*where, at) for where, at in starts.items()], asynchronous=False)


def _as_it_is(cluster: Cluster, topic: str, info: TopicInfo) -> KnownTopic:
    starts = cluster.starts((topic, number) for number in range(info.partitions))
    return KnownTopic(info.id, tuple(start for _, start in sorted(starts.items())))
