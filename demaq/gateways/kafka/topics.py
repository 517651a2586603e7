"""Prepares the input and output topics of `demaq run --bootstrap`."""

from msgspec.structs import replace

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.gateways.core.telemetry import log
from planner.topics.admin import configure_topics, create_topics
from planner.topics.choice import TopicChooser
from planner.topics.records import own_inputs
from planner.topics.specs import input_spec, output_spec
from topology.formats.deployment import Replication
from topology.kafka.connection import Cluster
from topology.kafka.inputs import OWN_PREFIX, TRIAL_NOTE, own_topics
from topology.plans.topics import Topics


def input_queues(client: ApplicationClient, cluster: Cluster) -> dict[str, list[str]]:
    """The topics to read, each with the queues that it feeds. The former topic of a renamed queue need not exist."""
    renames = client.catalog.fingerprint.renames
    existing = cluster.describe(renames.inputs.values()) if renames.inputs else {}
    inputs = {old: topic for old, topic in renames.inputs.items() if topic in existing}
    return Topics(client.application.name).input_queues(client.compiled, replace(renames, inputs=inputs))


def connect_topics(client: EmbeddedClient, cluster: Cluster, *, is_temporary: bool) -> None:
    """Creates the missing topics, and notes which inputs are Demaq's to trim.

    A run with a temporary folder trims nothing and moves no offsets, so its records stay for a run that keeps them.
    """
    compiled = client.compiled
    application, topics = compiled.application, Topics(compiled.application.name)
    chooser = TopicChooser(cluster, application, None, Replication())
    inputs = set(input_queues(client, cluster))
    specs = {topic: output_spec(topic, 1, chooser.limits) for topic in topics.outputs(compiled).values()}
    specs |= {topic: input_spec(topic, 1, chooser.limits, chooser.times) for topic in inputs}
    existing = cluster.describe([*specs, topics.deployment])
    create_topics(cluster, chooser.to_create([spec for topic, spec in specs.items() if topic not in existing]))
    if is_temporary:
        client.submit([], {TRIAL_NOTE: b"1"})
    else:
        candidates = () if topics.deployment in existing else inputs & existing.keys()  # Or they are the deployment's.
        owned = own_inputs(cluster, application, candidates, own_topics(client.notes(OWN_PREFIX)))
        configure_topics(cluster, chooser.to_configure([specs[topic] for topic in inputs & owned.keys()]))
        owned |= cluster.topic_ids(inputs - existing.keys())
        client.submit([], {OWN_PREFIX + topic.encode(): id.encode() for topic, id in owned.items()})
    for note in chooser.notes:
        log.warning("%s", note)
