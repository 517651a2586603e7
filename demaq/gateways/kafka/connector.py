"""Sets up the queues that have a topic: those of the `kafka` interface, and those that name no interface."""

from demaq.gateways.context import GatewayContext
from demaq.gateways.kafka.sink import KafkaSink
from demaq.gateways.kafka.topics import input_queues
from demaq.gateways.kafka.watcher import TopicWatcher
from topology.payloads.records import record_format
from topology.plans.topics import Topics


def connect(context: GatewayContext) -> None:
    if (cluster := context.config.cluster) is None:
        return
    application, compiled = context.client.application, context.client.compiled
    topics = Topics(application.name)
    for queue, topic in topics.outputs(compiled).items():
        context.sinks[queue] = KafkaSink(topic, record_format(compiled, queue), cluster, application.limits)
    if inputs := input_queues(context.client, cluster):
        context.watchers.append(TopicWatcher(inputs, cluster, topics.embedded_group, context.ingress))
