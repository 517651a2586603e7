"""The terms in which an interface is described: its traits, the types of its options, and their constraints."""

import enum
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, dataclass_transform, get_args

from dqlang.ast import QueueKind


class Secrecy(enum.Enum):
    """The part of an option's value that must stay out of plans, logs and error messages."""

    WHOLE = enum.auto()
    CREDENTIALS = enum.auto()
    """The value is a URL, which may hold a login or a key."""
    INLINE = enum.auto()
    """The value is secret if it holds a private key. A file's name or a certificate is not."""


class Resource(enum.Enum):
    """A kind of thing outside the program that an option names."""

    FILE = enum.auto()
    """A schema or a WSDL document, relative to the source file. A plan holds a copy of it."""
    PUBLIC_FILE = enum.auto()
    """A file that only gateways read, such as a certificate. A plan holds a copy if a literal has its relative path."""
    FOLDER = enum.auto()
    TOPIC = enum.auto()


def option_name(attribute: str) -> str:
    """The name that an attribute or a parameter has in the source. A trailing `_` avoids a Python keyword."""
    return attribute.removesuffix("_").replace("_", "-")


class BadValue(Exception):
    """An option's text does not fit its type. The message continues "the OPTION of QUEUE", and quotes no secret."""


@dataclass(frozen=True)
class OptionType:
    """An option type turns the text of an option into its value. It opens no connection and writes nothing."""

    parse: Callable[[str], object]
    """Raises `BadValue`."""
    _: KW_ONLY
    parse_literal: Callable[[str, Path], object] | None = None
    """Takes the place of `parse` for a literal, and also gets the folder of its source file."""
    parse_names: Callable[[str, Mapping[str, str]], object] | None = None
    """Takes the place of `parse`, and also gets the namespaces of its source file, by prefix."""
    secrecy: Secrecy | None = None
    resource: Resource | None = None
    empty_is_absent: bool = True
    """Whether an empty text selects the default, if there is one."""
    default_for: Callable[[str], object] | None = None
    """Computes the default from the name of the queue or service."""


@dataclass(frozen=True)
class Constraint:
    """A constraint relates several options of one queue."""

    option: str
    """The option at which a violation is reported."""
    check: Callable[..., str | None]
    """Takes the values of the options that its parameters name, and returns the problem, if there is one."""
    takes: tuple[str, ...] = ()
    """The options that `check` takes, where its parameters do not name them."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.takes or tuple(map(option_name, inspect.signature(self.check).parameters))


@dataclass(frozen=True, eq=False)
class UniqueAddress:
    """A uniqueness constraint keeps the queues and services that declare it from sharing an address."""

    inputs: tuple[str, ...]
    """The options that form the address. A violation is reported at the first."""
    problem: str
    """A template in which `{other}` is the one that has the address already."""

    def address(self, values: Mapping[str, Hashable]) -> Hashable:
        return self, *(values[name] for name in self.inputs)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """The base of the immutable records that hold a queue's option values.

    Each field is an option, annotated with its `OptionType`, and required unless it has a default. A record also has
    the constraints of its bases. There is no `repr` of the values, since they may be secret.
    """

    constraints: ClassVar[tuple[Constraint | UniqueAddress, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)
        declared = (vars(base).get("constraints", ()) for base in reversed(cls.__mro__))
        cls.constraints = tuple(dict.fromkeys(chain.from_iterable(declared)))


class OptionSpec(NamedTuple):
    """An option specification is one field of an `Options` record."""

    attribute: str
    type: OptionType
    default: object

    @property
    def is_required(self) -> bool:
        return self.default is MISSING and self.type.default_for is None

    def default_for(self, queue: str) -> object:
        return self.type.default_for(queue) if self.type.default_for else self.default


OptionsT = TypeVar("OptionsT", bound=Options, covariant=True)


@dataclass(frozen=True, eq=False)
class Interface(Generic[OptionsT]):
    """An interface in one direction: the options that its queues take, and the traits that other code goes by."""

    kind: QueueKind
    name: str | None
    """`None` for queues that name no interface."""
    record: type[OptionsT]
    _: KW_ONLY
    has_topic: bool = False
    """Messages pass through a Kafka topic, which the workers of a deployment read or write themselves."""
    has_outbox: bool = False
    """Messages wait in an outbox, from which a gateway delivers them outside the transaction that made them."""
    answers_with_status: bool = False
    """A remote system's answer to a delivery has the property `status`."""
    sends_requests: bool = False
    """Deliveries are HTTP requests, which properties such as `http.path` and `header.NAME` steer."""
    takes_posts: bool = False
    """The web server has a route for the queue, on which callers may wait for a reply."""
    listens: bool = False
    """The gateway opens a port of its own for the queue."""
    polls: bool = False
    """The gateway looks for new messages by itself."""
    is_remote: bool = False
    """The queue stands in, in a group's program, for a queue that another group holds. Only the planner writes it."""

    @cached_property
    def options(self) -> Mapping[str, OptionSpec]:
        """The options by their names in the source."""
        record: Any = self.record
        return {
            option_name(field.name): OptionSpec(field.name, get_args(field.type)[1], field.default)
            for field in fields(record)
        }

    @property
    def needs_gateway(self) -> bool:
        """Whether a gateway has work for the queue even without a web server or a Kafka cluster."""
        return self.has_outbox or self.listens or self.polls
