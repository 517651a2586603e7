"""Makes the brokers refuse all writes to a layout, so that a migration need not trust any process to have stopped.

Every client writes to an inbox, and every transaction of a task to its state. These topics get a size limit that the
marker of a transaction (78 bytes) fits into, and no message and no progress record does.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaError, Producer

from planner.topics.admin import configure_topics
from topology.kafka.connection import TIMEOUT, Cluster, ClusterError, Partition
from topology.kafka.deployment import Deployment
from topology.kafka.library_log import library_log
from topology.kafka.record_limit import RECORD_LIMIT, SEALED_BYTES
from topology.kafka.writing import TransactionalWriter
from topology.model.limits import Limits

_FENCED_AT_ONCE = 8

# The client logs each refusal as an error, but here it is the answer hoped for.
library_log.addFilter(lambda record: not (record.pathname == __file__ and "MSG_SIZE_TOO_LARGE" in record.getMessage()))


def seal(cluster: Cluster, deployment: Deployment) -> None:
    """On return, all that has been or will be acknowledged lies below the high watermarks."""
    partitions, topics = _partitions(deployment), deployment.topics
    configure_topics(cluster, {topic: {RECORD_LIMIT: str(SEALED_BYTES)} for topic, _ in partitions})
    prober = topics.own_id("probe")
    with cluster.explaining("seal the old topics"):
        producer = cluster.producer(Limits(), prober)
        producer.init_transactions(2 * TIMEOUT)
        for partition in partitions:
            _wait_until_refused(producer, partition)
    # Fencing ends the tasks' open transactions. It also waits until the probes' markers are replicated, and with
    # them any record that a leader took just before the seal.
    ids = [prober, *map(topics.transactional_id, deployment.plan.addresses())]
    with ThreadPoolExecutor(_FENCED_AT_ONCE) as pool:
        list(pool.map(lambda id: TransactionalWriter(cluster, Limits(), id).fence(), ids))


def unseal(cluster: Cluster, deployment: Deployment) -> None:
    """Restores the size limit from the deployment's own topic, which still has the one that the others had."""
    model = deployment.topics.deployment
    limit = cluster.topic_settings([model])[model][RECORD_LIMIT]
    configure_topics(cluster, {topic: {RECORD_LIMIT: limit} for topic, _ in _partitions(deployment)})


def _partitions(deployment: Deployment) -> list[Partition]:
    topics = deployment.topics
    names = (topics.inbox, topics.state)
    return [(name(task.group), task.partition) for name in names for task in deployment.plan.addresses()]


def _wait_until_refused(producer: Producer, partition: Partition) -> None:
    """A setting reaches each broker in its own time. The probes are aborted, so no reader sees one that got in."""
    deadline = time.monotonic() + 2 * TIMEOUT
    answers: list[KafkaError | None] = []
    while not any(answer and answer.code() == KafkaError.MSG_SIZE_TOO_LARGE for answer in answers):
        if time.monotonic() > deadline:
            raise ClusterError(f"{partition[0]} still takes records, although its {RECORD_LIMIT} has been lowered")
        producer.begin_transaction()
        producer.produce(
            partition[0], os.urandom(SEALED_BYTES), b"probe", partition[1], lambda error, _: answers.append(error)
        )
        producer.flush(TIMEOUT)
        producer.abort_transaction(2 * TIMEOUT)
