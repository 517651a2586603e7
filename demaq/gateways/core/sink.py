"""The base of outgoing interfaces, each of which makes single attempts to deliver a message."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from dqlang.errors import Error, InvalidMessage
from topology.formats.messages import Message
from topology.interfaces.option_types import DELIVERY_SECONDS

ATTEMPT_SECONDS = 60


class Answer(NamedTuple):
    """An answer is the remote system's response to a delivery, which goes to the `response` queue."""

    body: bytes
    properties: Mapping[str, str]
    refusal: InvalidMessage | None = None
    """The reason why it cannot become a message, if the sink knows that already."""


@dataclass
class Delivery:
    """A delivery is a message together with the state that its attempts share."""

    message: Message
    """A property that an attempt sets before it fails is stored, and so outlasts a restart."""
    is_in_doubt: bool = False
    """Whether the remote system may have acted on an earlier attempt."""
    refused_tokens: int = 0
    """How many attempts have ended with a 401 to a new access token."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The recipients who have refused it for good, with the reasons."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """The resources that the current attempt holds until its outcome is stored."""
    store: Callable[[Mapping[str, str]], None] = lambda _: None
    """Gives the message in the outbox these properties."""

    def record(self, name: str, value: str) -> None:
        """Sets a property, and blocks until it would outlast a crash in mid-attempt. Raises `ClusterError`."""
        self.message.properties[name] = value
        self.store({name: value})


class Rejected(Error):
    """The delivery has failed for good. Like that of `RetriableError`, its text holds no secret."""


class RetriableError(Error):
    """The attempt has failed, and a later one may not."""

    def __init__(self, reason: str, *, is_outage: bool, is_in_doubt: bool = False, seconds: float = 0) -> None:
        super().__init__(reason)
        self.is_outage = is_outage
        """Whether any other message would have fared the same."""
        self.is_in_doubt = is_in_doubt
        """Whether the remote system may have acted on the attempt."""
        self.seconds = seconds
        """The pause that the remote system has asked for."""


class Sink:
    """A sink delivers the messages of one outgoing queue. Its dispatcher decides on order and retries."""

    timeout: float = DELIVERY_SECONDS
    """How long a message is tried, in seconds."""
    concurrency: int | None = None
    """How many deliveries are under way at once, if the queue says so."""

    async def attempt(self, delivery: Delivery) -> Answer | None:
        """Makes one attempt, and returns the answer, if there is one. Raises `Rejected` or `RetriableError`."""
        raise NotImplementedError

    async def close(self) -> None:
        """Closes the connections that the sink keeps."""
