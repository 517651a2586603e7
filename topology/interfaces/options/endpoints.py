"""The options of all that the web server serves: incoming `http` and `soap` queues, and services."""

from topology.interfaces import option_types as types
from topology.interfaces.description import Options, UniqueAddress
from topology.interfaces.options.formats import ResponseFormatOptions

UNIQUE_PATH = UniqueAddress(("path",), "is also that of {other}")


class AccessOptions(Options):
    """The options that say who may call a queue or a service."""

    token: types.Token = None


class EndpointOptions(AccessOptions):
    """The options that incoming `http` and `soap` queues share."""

    path: types.RoutePath
    timeout: types.Seconds = 30
    """How long a caller waits for its reply."""

    constraints = (UNIQUE_PATH,)


class HttpInOptions(ResponseFormatOptions, EndpointOptions):
    """The options of an incoming `http` queue."""


class ServiceOptions(AccessOptions):
    """The options of a service."""

    path: types.ServicePath
    public: types.YesOrNo = False
    """Whether it is served beyond loopback even without a token."""

    constraints = (UNIQUE_PATH,)
