"""The options of all that the web server serves: incoming `http` and `soap` queues, and services."""

from typing import Annotated, ClassVar

from topology.interfaces import option_types as types
from topology.interfaces.callers.lists import CallerList, is_caller_list
from topology.interfaces.description import BadValue, Constraint, Options, UniqueAddress
from topology.interfaces.options.file_or_text import FileOrText, public_file
from topology.interfaces.options.formats import ResponseFormatOptions

UNIQUE_PATH = UniqueAddress(("path",), "is also that of {other}")


def _check_callers(content: bytes) -> None:
    if problem := CallerList(content).problem:
        raise BadValue(f"cannot be used: {problem}")


def _token_beside_callers(token: str | None, callers: FileOrText | None) -> str | None:
    """The holder of a token has no name, and rules and services rely on each caller having one."""
    advice = "give its holder a name among the callers, with `demaq secret NAME --stdin`"
    return f"cannot stand beside callers; {advice}" if token and callers else None


class AccessOptions(Options):
    """The options that say who may call a queue or a service."""

    token: types.Token = None
    callers: Annotated[FileOrText | None, public_file(is_caller_list, _check_callers)] = None

    constraints: ClassVar[tuple[Constraint | UniqueAddress, ...]] = (Constraint("token", _token_beside_callers),)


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
