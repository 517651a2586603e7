"""Sets up the `soap` queues."""

from demaq.gateways.context import GatewayContext
from demaq.gateways.soap.actions import Operations
from demaq.gateways.soap.endpoint import SoapEndpoint
from demaq.gateways.soap.sink import SoapSink
from demaq.gateways.soap.wsdl import Wsdl
from demaq.gateways.web.routing import add_literal_resource
from topology.interfaces.registry import SOAP_IN, SOAP_OUT


def connect(context: GatewayContext) -> None:
    for queue, sending in context.queues(SOAP_OUT):
        context.sinks[queue.name] = SoapSink(queue, sending, context)
    if (server := context.web) is None:
        return
    queues = list(context.queues(SOAP_IN))
    paths = {options.path for _, options in queues}
    for queue, options in queues:
        resource = add_literal_resource(server.app.router, options.path)
        operations = Operations([])
        if options.wsdl:
            wsdl = Wsdl(options.wsdl, context.client.compiled.finder, options.path, paths)
            wsdl.add_routes(resource)
            operations = wsdl.operations()
        SoapEndpoint(queue, options, context.ingress, server, operations).add_routes(resource)
