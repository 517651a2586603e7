"""The description of every interface in each direction. The checker, the planner and the gateways go by these."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated

from dqlang import ast
from topology.interfaces import option_types as types
from topology.interfaces.description import Constraint, Interface, Options, OptionsT, Resource, Secrecy, UniqueAddress

if TYPE_CHECKING:
    from yarl import URL

_IN, _OUT = ast.QueueKind.INCOMING, ast.QueueKind.OUTGOING

DELIVERY_SECONDS = 3600
"""How long a delivery is retried, unless its queue has a `timeout`."""

INTERFACES: dict[tuple[ast.QueueKind, str | None], Interface[Options]] = {}
"""By the kind of queue and the interface's name."""


def register(interface: Interface[OptionsT]) -> Interface[OptionsT]:
    INTERFACES[interface.kind, interface.name] = interface
    return interface


class TopicOptions(Options):
    """The options of a `kafka` queue. The default topic depends on the application; see `Topics.inputs`."""

    topic: types.TopicName = None


KAFKA_IN = register(Interface(_IN, "kafka", TopicOptions, has_topic=True))
KAFKA_OUT = register(Interface(_OUT, "kafka", TopicOptions, has_topic=True))


UNIQUE_PATH = UniqueAddress(("path",), "is also that of {other}")


class HttpInOptions(Options):
    """The options of an incoming `http` queue."""

    path: types.RoutePath
    timeout: types.Seconds = 30
    """How long a caller waits for its reply."""
    token: types.Token = None

    constraints = (UNIQUE_PATH,)


def is_loopback(host: str) -> bool:
    """Judges by the text alone, since any other name may resolve differently when it is used."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _one_kind_of_login(url: "URL", token: str | None) -> str | None:
    return "cannot go together with a user name in the url" if token and (url.user or url.password) else None


def _credentials_need_tls(url: "URL", token: str | None, tls: bool) -> str | None:
    if not (tls and (token or url.user or url.password)) or url.scheme == "https" or is_loopback(url.host or ""):
        return None
    secret = "its token" if token else "its user name and password"
    advice = 'use https://, or say `tls "off"` if the network can be trusted'
    return f"would send {secret} to another machine without TLS; {advice}"


class HttpOutOptions(Options):
    """The options of an outgoing `http` queue."""

    url: types.WebAddress
    timeout: types.Seconds = DELIVERY_SECONDS
    token: types.Token = None
    tls: types.Switch = True
    """Whether credentials may go to another machine over TLS only."""

    constraints = (Constraint("token", _one_kind_of_login), Constraint("url", _credentials_need_tls))


HTTP_IN = register(Interface(_IN, "http", HttpInOptions, takes_posts=True))
HTTP_OUT = register(Interface(_OUT, "http", HttpOutOptions, has_outbox=True, answers_with_status=True))


class SoapInOptions(HttpInOptions):
    """The options of an incoming `soap` queue."""

    wsdl: types.WsdlFile = None


class SoapOutOptions(HttpOutOptions):
    """The options of an outgoing `soap` queue."""

    action: types.Text = ""
    version: Annotated[str, types.one_of({"1.1": "1.1", "1.2": "1.2"})] = "1.1"


SOAP_IN = register(Interface(_IN, "soap", SoapInOptions, takes_posts=True))
SOAP_OUT = register(Interface(_OUT, "soap", SoapOutOptions, has_outbox=True, answers_with_status=True))


class SmtpInOptions(Options):
    """The options of an incoming `smtp` queue."""

    port: types.Port = 2525
    recipient: types.MailAddress = ""
    """An address, or a name at any domain. An empty one stands for any recipient."""

    constraints = (UniqueAddress(("recipient", "port"), "must differ from that of {other}, which has the same port"),)


class SmtpOutOptions(Options):
    """The options of an outgoing `smtp` queue. A message's properties override `from` and `to`."""

    host: types.HostName = "localhost"
    port: types.Port = 25
    from_: types.Mailboxes = ""
    to: types.Mailboxes = ""
    user: types.OptionalText = None
    password: types.Password = ""


SMTP_IN = register(Interface(_IN, "smtp", SmtpInOptions, listens=True))
SMTP_OUT = register(Interface(_OUT, "smtp", SmtpOutOptions, has_outbox=True))


class FileOutOptions(Options):
    """The options of an outgoing `file` queue."""

    folder: types.Folder


class FileInOptions(Options):
    """The options of an incoming `file` queue."""

    folder: types.Folder
    pattern: types.Text = "*.[xX][mM][lL]"


FILE_IN = register(Interface(_IN, "file", FileInOptions, polls=True))
FILE_OUT = register(Interface(_OUT, "file", FileOutOptions, has_outbox=True))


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


class ServiceOptions(Options):
    """The options of a service."""

    path: types.ServicePath
    token: types.Token = None
    public: types.YesOrNo = False
    """Whether it is served beyond loopback even without a token."""

    constraints = (UNIQUE_PATH,)


ODATA = Interface(_IN, "odata", ServiceOptions)
"""The interface of every service. It is not registered, since no queue can name it."""

Configured = ast.QueueDecl | ast.ServiceDecl
"""A declaration that has options."""


def interface_of(declaration: Configured) -> Interface[Options]:
    if isinstance(declaration, ast.ServiceDecl):
        return ODATA
    return INTERFACES.get((declaration.kind, declaration.interface), INTERNAL)


def options_naming(resource: Resource, queue: ast.QueueDecl) -> Iterator[ast.Option]:
    """The options in a declaration whose values name a resource of this kind."""
    specs = interface_of(queue).options
    return (found for found in queue.options if found.name in specs and specs[found.name].type.resource is resource)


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
