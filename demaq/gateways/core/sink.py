"""What an outgoing interface does: one attempt to hand one message over."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from dqlang.errors import Error, InvalidMessage
from topology.formats.records import Message

DELIVERY_SECONDS = 3600
ATTEMPT_SECONDS = 60


class Answer(NamedTuple):
    body: bytes
    properties: Mapping[str, str]
    refusal: InvalidMessage | None = None
    """Why it cannot become a message, if the sink knows that already."""


@dataclass
class Delivery:
    """A message, with what its attempts have to know of each other."""

    message: Message
    """A property that a postponed attempt sets is stored, and so outlasts a restart."""
    is_in_doubt: bool = False
    """Whether the partner may have acted on an earlier attempt."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The recipients who have refused it for good, with the reasons."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """What the current attempt holds until its outcome is stored."""


class Rejected(Error):
    """The delivery has failed for good. Like that of `RetriableError`, its text holds no secret."""


class RetriableError(Error):
    """The attempt has failed, and a later one may not."""

    def __init__(self, reason: str, *, is_outage: bool, is_in_doubt: bool = False, seconds: float = 0) -> None:
        super().__init__(reason)
        self.is_outage = is_outage
        """Whether any other message would have fared the same."""
        self.is_in_doubt = is_in_doubt
        """Whether the partner may have acted on the attempt."""
        self.seconds = seconds
        """How long the partner has asked to be left alone."""


class Sink:
    timeout: float = DELIVERY_SECONDS
    """How long a message is tried, in seconds."""

    async def attempt(self, delivery: Delivery) -> Answer | None:
        """Raises `Rejected` or `RetriableError`."""
        raise NotImplementedError

    async def close(self) -> None:
        """For one that keeps connections."""
