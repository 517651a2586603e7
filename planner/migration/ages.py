"""Lets topics accept copied records with their old timestamps, whatever their settings otherwise demand."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from planner.topics.admin import configure_topics
from topology.kafka.connection import Cluster

_SPREADING_SECONDS = 2.0
"""A setting reaches each broker in its own time."""
_UNLIMITED = str(2**63 - 1)
_ANY_AGE = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.before.max.ms": _UNLIMITED,
    "message.timestamp.difference.max.ms": _UNLIMITED,  # Before Kafka 4.
}


@contextmanager
def keeping_timestamps(cluster: Cluster, topics: Iterable[str]) -> Iterator[None]:
    """After an error the settings are not put back, since the unfinished topics of a migration are deleted."""
    present = cluster.topic_settings(topics)
    hindering = {
        topic: {name: settings[name] for name, value in _ANY_AGE.items() if settings.get(name, value) != value}
        for topic, settings in present.items()
    }
    hindering = {topic: settings for topic, settings in hindering.items() if settings}
    if hindering:
        configure_topics(
            cluster, {topic: {name: _ANY_AGE[name] for name in found} for topic, found in hindering.items()}
        )
        time.sleep(_SPREADING_SECONDS)
    yield
    configure_topics(cluster, hindering)
