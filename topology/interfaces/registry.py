"""The description of every interface in each direction. The checker, the planner and the gateways go by these."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from dqlang import ast
from topology.interfaces import option_types as types
from topology.interfaces.description import Interface, Options, OptionsT, Resource, Secrecy
from topology.interfaces.options.endpoints import HttpInOptions, ServiceOptions
from topology.interfaces.options.feeds import FeedOptions
from topology.interfaces.options.files import FileInOptions, FileOutOptions
from topology.interfaces.options.mail import SmtpInOptions, SmtpOutOptions
from topology.interfaces.options.requests import HttpOutOptions
from topology.interfaces.options.soap import SoapInOptions, SoapOutOptions
from topology.interfaces.options.topics import TopicInOptions, TopicOutOptions

_IN, _OUT = ast.QueueKind.INCOMING, ast.QueueKind.OUTGOING

INTERFACES: dict[tuple[ast.QueueKind, str | None], Interface[Options]] = {}
"""By the kind of queue and the interface's name."""


def register(interface: Interface[OptionsT]) -> Interface[OptionsT]:
    INTERFACES[interface.kind, interface.name] = interface
    return interface


KAFKA_IN = register(Interface(_IN, "kafka", TopicInOptions, has_topic=True))
KAFKA_OUT = register(Interface(_OUT, "kafka", TopicOutOptions, has_topic=True))


HTTP_IN = register(Interface(_IN, "http", HttpInOptions, takes_posts=True))
HTTP_OUT = register(
    Interface(_OUT, "http", HttpOutOptions, has_outbox=True, answers_with_status=True, sends_requests=True)
)


SOAP_IN = register(Interface(_IN, "soap", SoapInOptions, takes_posts=True))
SOAP_OUT = register(
    Interface(_OUT, "soap", SoapOutOptions, has_outbox=True, answers_with_status=True, sends_requests=True)
)


SMTP_IN = register(Interface(_IN, "smtp", SmtpInOptions, listens=True))
SMTP_OUT = register(Interface(_OUT, "smtp", SmtpOutOptions, has_outbox=True))


FILE_IN = register(Interface(_IN, "file", FileInOptions, polls=True))
FILE_OUT = register(Interface(_OUT, "file", FileOutOptions, has_outbox=True))


FEED_IN = register(Interface(_IN, "feed", FeedOptions, polls=True))


class RemoteOptions(Options):
    """The options of a queue that another group holds."""

    group: types.Text


class NoOptions(Options):
    """The options of a queue that takes none."""


DEFAULT_IN = register(Interface(_IN, None, HttpInOptions, has_topic=True, takes_posts=True))
"""An incoming queue that names no interface has its default topic and, on loopback only, its default route."""
DEFAULT_OUT = register(Interface(_OUT, None, NoOptions, has_topic=True))
REMOTE = register(Interface(_OUT, "inbox", RemoteOptions, is_remote=True))
INTERNAL = Interface(ast.QueueKind.BASIC, None, NoOptions)
"""Has no trait. It is the interface of basic and echo queues, and of a queue that names an unknown one."""


ODATA = Interface(_IN, "odata", ServiceOptions)
"""The interface of every service. It is not registered, since no queue can name it."""

Configured = ast.QueueDecl | ast.ServiceDecl
"""A declaration that has options."""


def interface_of(declaration: Configured) -> Interface[Options]:
    if isinstance(declaration, ast.ServiceDecl):
        return ODATA
    return INTERFACES.get((declaration.kind, declaration.interface), INTERNAL)


def options_naming(resource: Resource, declaration: Configured) -> Iterator[ast.Option]:
    """The options in a declaration whose values name a resource of this kind."""
    names = {name for name, spec in interface_of(declaration).options.items() if spec.type.resource is resource}
    return (option for option in declaration.options if option.name in names)


def secrecy_by_option() -> dict[str, Secrecy]:
    """The options that are secret in any interface. A secret stays one in a queue that has the wrong interface."""
    specs = (item for interface in INTERFACES.values() for item in interface.options.items())
    return {name: spec.type.secrecy for name, spec in specs if spec.type.secrecy}


def secrecy_of(option: ast.Option) -> Secrecy | None:
    """A misspelt option is as secret as the one that it resembles, since the error about it would quote its line."""
    names = {name for interface in (*INTERFACES.values(), ODATA) for name in interface.options}
    meant = [option.name] if option.name in names else get_close_matches(option.name, names, n=1)
    return secrecy_by_option().get(meant[0]) if meant else None


def as_remote(queue: ast.QueueDecl, group: str) -> ast.QueueDecl:
    """The declaration as one of a queue that this group holds."""
    return replace(queue, kind=REMOTE.kind, interface=REMOTE.name, options=(ast.Option("group", ast.Literal(group)),))
