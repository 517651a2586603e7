"""All that an application stores, as an erasure sees it."""

from collections.abc import Iterator
from typing import Protocol

from topology.erasure.holdings import Holding, Removal
from topology.erasure.redaction import Redactor


class Storage(Protocol):
    """A storage lists the holdings of histories, states, inboxes and outboxes, and removes from them."""

    has_output_topics: bool
    """A data folder has none unless it has been connected to Kafka."""
    purge_seconds: float
    """How long removed bytes may stay in files after `ApplicationClient.purge`."""

    def holdings(self) -> Iterator[Holding]:
        """Streams all of them. A message that is under way is among them, or else what it has led to."""

    def require_workers(self) -> None:
        """Raises an `Error` if nothing runs that would apply a removal."""

    def remove(self, removal: Removal, redactor: Redactor) -> None:
        """Returns when the removal is durable. `redactor` is for the messages that no task holds."""

    def settle(self) -> None:
        """Returns when the removals have taken effect everywhere, also in the tables and in the gateways."""

    def catch_up(self) -> bool:
        """Has the rules take the messages that wait now a few queues further. Gives `False` where no rule may run."""
