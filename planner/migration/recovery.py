"""Recovers from topics that have been lost or shortened, once the user has accepted the loss."""

import re
from collections.abc import Collection, Mapping

from confluent_kafka.cimpl import NewPartitions
from msgspec.structs import replace

from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from topology.fingerprints.comparison import epochs_of
from topology.formats.codec import Codec
from topology.formats.plan import Address
from topology.formats.state import StateKind
from topology.kafka.connection import TIMEOUT, Cluster
from topology.kafka.decoding import last_progress
from topology.kafka.deployment import Deployment
from topology.kafka.integrity import Damage, TopicsDamaged
from topology.kafka.outboxes import position_key, read_position
from topology.kafka.reading import Reader
from topology.kafka.record_limit import RECORD_LIMIT
from topology.kafka.rows import last_commit
from topology.kafka.writing import Sender
from topology.model.limits import Limits
from topology.plans.folder import PlanFolder
from topology.plans.topics import Topics


def make_readable(cluster: Cluster, old: Deployment, damage: Collection[Damage], limits: Limits) -> None:
    """Puts empty topics and partitions in the place of lost ones, and moves outboxes' positions to what is there."""
    if not damage:
        return
    needed = {
        topic: group.partitions if topic in old.layout_topics() and topic != old.topics.rows else 1
        for group in old.plan.groups
        for topic in old.durable_topics([group.name])
    }
    size = cluster.topic_overrides([old.topics.deployment])[old.topics.deployment].get(RECORD_LIMIT)
    create_topics(cluster, [TopicSpec(topic, n, {RECORD_LIMIT: size} if size else {}) for topic, n in needed.items()])
    counts = cluster.partition_counts()
    if short := [NewPartitions(topic, number) for topic, number in needed.items() if counts[topic] < number]:
        with cluster.explaining("add partitions"):
            for future in cluster.admin.create_partitions(short, operation_timeout=TIMEOUT).values():
                future.result()
    for queue in (name for name, traits in old.fingerprint.queues.items() if traits.has_outbox):
        _move_position(cluster, old.topics, queue, limits)


def _move_position(cluster: Cluster, topics: Topics, queue: str, limits: Limits) -> None:
    outbox, key = (topics.outbox(queue), 0), position_key(cluster, topics, queue)
    with Reader(cluster, topics.reader_group) as reader:
        position = read_position(cluster, reader, key)
    start, end = cluster.starts([outbox])[outbox], cluster.ends([outbox])[outbox]
    unsettled = tuple(offset for offset in position.open if start <= offset < end)
    amendments = {offset: gained for offset, gained in position.amendments.items() if start <= offset < end}
    moved = replace(position, next=min(max(position.next, start), end), open=unsettled, amendments=amendments)
    if moved != position:
        Sender(cluster, limits).send([key.record(moved)])


def readable_positions(cluster: Cluster, old: Deployment, positions: Mapping[Address, int]) -> dict[Address, int]:
    """Leaves out the positions in inboxes that have been created again, all of whose records are unread."""
    inboxes = {task: old.topics.inbox(task.group) for task in positions}
    ids, known = cluster.topic_ids(inboxes.values()), old.known_topics
    ends = cluster.ends((topic, task.partition) for task, topic in inboxes.items())
    return {
        task: positions[task]
        for task, topic in inboxes.items()
        if (known[topic].id == ids[topic] if topic in known else positions[task] <= ends[topic, task.partition])
    }


def surviving_topics(cluster: Cluster, folder: PlanFolder, drop: Collection[str]) -> tuple[str, str]:
    """The suffix and the epoch of the topics that an application without a deployment record is to use.

    If it has used topics before, they must have the plan's layout, and the user must accept that the record is lost.
    Otherwise it raises `TopicsDamaged`.
    """
    topics = Topics(folder.plan.application)
    prefix = topics.state("").removesuffix(".state")
    is_state = re.compile(rf"{re.escape(prefix)}[^.]+\.state(\.[0-9a-f]{{8}})?").fullmatch
    suffixes = {topic: found[1] or "" for topic in cluster.partition_counts() if (found := is_state(topic))}
    ends = cluster.ends(cluster.partitions(suffixes))
    with Reader(cluster, topics.reader_group) as reader:
        used = [state for state, end in ends.items() if reader.last(state, end, lambda r: r.key == StateKind.PROGRESS)]
        if not used:
            return "", folder.plan.epoch
        fitting = {
            (suffixes[state[0]], epoch)
            for epoch in epochs_of(folder.application, folder.plan)
            for state in used
            if last_progress(reader, Codec(epoch), state, ends[state])
        }
    problem = f"the topic {topics.deployment} is missing or empty, but {used[0][0]} shows that the application has run"
    if len(fitting) != 1:
        raise TopicsDamaged(f"{problem}. Apply the plan that it ran, or delete its topics to start afresh")
    if topics.deployment not in drop:
        raise TopicsDamaged(f"{problem}. To go on with its other topics, add --drop {topics.deployment}")
    return fitting.pop()


def surviving_generation(cluster: Cluster, deployment: Deployment) -> int:
    """The generation of the surviving topics. With another, the versions of batches would not be the home's."""
    topics = deployment.topics
    if topics.rows not in cluster.partition_counts():
        return 0
    (end,) = cluster.stable_ends([(topics.rows, 0)]).values()
    with Reader(cluster, topics.reader_group) as reader:
        commit = last_commit(reader, Codec(deployment.plan.epoch), topics.rows, end)
    return commit.generation if commit else 0
