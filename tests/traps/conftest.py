import uuid

import pytest
from confluent_kafka.admin import NewTopic

from tests.support.waiting import eventually
from topology.kafka.connection import Cluster, ClusterError


@pytest.fixture(scope="module")
def cluster(bootstrap):
    return Cluster(bootstrap)


@pytest.fixture
def new_topic(cluster):
    """Makes a topic, and gives its name once all its partitions have a leader."""

    def is_led(name, partitions):
        try:
            return cluster.ends((name, number) for number in range(partitions))
        except ClusterError:
            return False

    def create(partitions=1, settings=None):
        name = f"trap-{uuid.uuid4().hex[:8]}"
        cluster.admin.create_topics([NewTopic(name, partitions, config=settings or {})])[name].result()
        eventually(lambda: is_led(name, partitions))
        return name

    return create
