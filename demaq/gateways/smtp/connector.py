"""Sets up the `smtp` queues."""

from collections import defaultdict

from demaq.gateways.context import GatewayContext
from demaq.gateways.smtp.server import MailServer
from demaq.gateways.smtp.sink import SmtpSink
from topology.interfaces.registry import SMTP_IN, SMTP_OUT


def connect(context: GatewayContext) -> None:
    for queue, sending in context.queues(SMTP_OUT):
        context.sinks[queue.name] = SmtpSink(queue.name, sending)
    by_port: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for queue, options in context.queues(SMTP_IN):
        by_port[options.port][options.recipient] = queue.name
    for port, queues in by_port.items():
        server = MailServer(queues, context.ingress)
        context.servers.append(server.listening(context.config.host, port, context.config.tls))
