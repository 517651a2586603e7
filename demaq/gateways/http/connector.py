"""Sets up the `http` queues, and the default route of an incoming queue that names no interface."""

from demaq.gateways.context import GatewayContext
from demaq.gateways.core.telemetry import log
from demaq.gateways.http.endpoint import HttpEndpoint
from demaq.gateways.http.sink import HttpSink
from demaq.gateways.web.routing import add_literal_resource
from topology.interfaces.registry import DEFAULT_IN, HTTP_IN, HTTP_OUT


def connect(context: GatewayContext) -> None:
    for queue, sending in context.queues(HTTP_OUT):
        context.sinks[queue.name] = HttpSink(queue, sending, context)
    if (server := context.web) is None:
        return
    if not (is_loopback := server.listener.is_loopback):
        advice = 'to take POSTs there, declare it with interface "http"'
        for queue in context.client.application.queues.values():
            if queue.interface is DEFAULT_IN:
                log.warning(
                    "%s is not served on %s, which is not loopback; %s", queue.name, context.config.host, advice
                )
    for queue, options in context.queues(HTTP_IN, DEFAULT_IN) if is_loopback else context.queues(HTTP_IN):
        endpoint = HttpEndpoint(queue, options, context.ingress, server)
        endpoint.add_routes(add_literal_resource(server.app.router, options.path))
