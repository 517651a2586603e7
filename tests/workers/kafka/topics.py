"""What an operator, or an accident, does to topics."""

from confluent_kafka import TopicPartition

from planner.topics.admin import configure_topics, create_topics, delete_topics
from planner.topics.specs import TopicSpec
from tests.support.waiting import eventually


def configure(cluster, topic, settings):
    configure_topics(cluster, {topic: settings})
    eventually(lambda: settings.items() <= cluster.topic_settings([topic])[topic].items())


def delete(cluster, topic):
    delete_topics(cluster, [topic])
    eventually(lambda: topic not in cluster.partition_counts())


def recreate(cluster, topic, settings=None):
    delete(cluster, topic)
    create_topics(cluster, [TopicSpec(topic, 1, settings or {})])


def drop_below(cluster, topic, offset):
    """As retention does."""
    cluster.trim([TopicPartition(topic, 0, offset)])


def start_of(cluster, topic):
    return cluster.starts([(topic, 0)])[topic, 0]
