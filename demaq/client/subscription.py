"""A feed of the messages that arrive in some queues."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from topology.formats.messages import Message


class Arrival(NamedTuple):
    """A message that its task has processed and committed."""

    message: Message
    """A message that is only in an output topic has no id, and no property but its correlation."""
    seen: float
    """The `time.perf_counter` at which the subscription learnt of it."""


class Subscription(Protocol):
    """A subscription gives each message of its queues once. It is for one thread at a time."""

    @property
    def unobservable(self) -> Collection[str]:
        """The queues that it cannot show: on Kafka, the transient ones whose messages are in no topic."""

    def poll(self, timeout: float) -> list[Arrival]:
        """The arrivals at hand. If there are none, it waits for up to `timeout` seconds."""

    def catch_up(self) -> list[Arrival]:
        """All remaining arrivals that were committed before the call, oldest first. Not for one that may skip."""

    def close(self) -> None: ...
