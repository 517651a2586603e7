"""Sets up the `smtp` queues."""

import ssl
from collections import defaultdict

from demaq.gateways.context import GatewayContext
from demaq.gateways.remote.tls import trusting
from demaq.gateways.smtp.intake import MailIntake
from demaq.gateways.smtp.relay import Relay
from demaq.gateways.smtp.server import MailServer
from demaq.gateways.smtp.sink import SmtpSink
from topology.interfaces.description import BadValue
from topology.interfaces.options.mail import SmtpOutOptions
from topology.interfaces.registry import SMTP_IN, SMTP_OUT
from topology.interfaces.validation import bad_option
from topology.model.application import Queue


def connect(context: GatewayContext) -> None:
    for queue, sending in context.queues(SMTP_OUT):
        relay = Relay(sending, _verifying(queue, sending, context))
        context.sinks[queue.name] = SmtpSink(queue, sending, relay, context.client.compiled)
    by_port: defaultdict[int, dict[str, MailIntake]] = defaultdict(dict)
    for queue, options in context.queues(SMTP_IN):
        by_port[options.port][options.recipient] = MailIntake(queue, options, context.ingress)
    for port, intakes in by_port.items():
        server = MailServer(intakes, context.ingress)
        context.servers.append(server.listening(context.config.host, port, context.config.tls))


def _verifying(queue: Queue, options: SmtpOutOptions, context: GatewayContext) -> ssl.SSLContext:
    try:
        tls = trusting(options.ca.read(context.config.base) if options.ca else None, with_system=not options.ca)
    except BadValue as problem:
        raise bad_option(queue.declaration, "ca", str(problem)) from None
    tls.set_alpn_protocols([])  # It would offer HTTP.
    return tls
