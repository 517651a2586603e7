"""The outbox of an outgoing queue, as the gateway that delivers it sees it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from topology.formats.messages import Message
from topology.messages.validator import Checked

WAIT_SECONDS = 0.25
"""The longest that a poll waits for messages. It returns as soon as one arrives."""

Settlement = tuple[int, Sequence[Checked]]
"""The number of a message in its outbox, and the answer or the error that its delivery has led to."""


class Outbox(Protocol):
    """An outbox holds a queue's committed, undelivered messages. After a `ClusterError`, close it and open another."""

    inherited_below: int
    """An earlier run or another gateway may have sent a message with a lower number, with an unknown outcome."""

    def take(self) -> list[tuple[int, Message]]:
        """Polls for the next unsettled messages, oldest first, with their numbers."""

    def is_withdrawn(self, number: int) -> bool | None:
        """Whether an erasure has withdrawn a message that was taken, which is then to be settled and not delivered.

        It does not block. `None` means that it cannot tell until after `look_ahead`.
        """

    def look_ahead(self) -> None:
        """Learns of the withdrawals up to now."""

    def settle(self, settlements: Sequence[Settlement]) -> None:
        """Removes each message for good and, in the same transaction, enqueues what it has led to."""

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        """Gives an unsettled message these properties, durably, for whoever takes it next."""

    def close(self) -> None: ...
