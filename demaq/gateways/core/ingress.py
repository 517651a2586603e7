"""The way in that all interfaces share: validation, backpressure, and one durable write for many messages."""

from collections.abc import Mapping, Sequence

from demaq.client.interface import ApplicationClient
from demaq.gateways.concurrency.threads import GroupCommit
from demaq.gateways.core.status import StatusPoller
from demaq.gateways.core.telemetry import count_received, log
from dqlang.errors import Error, InvalidMessage
from topology.messages.validator import Checked
from topology.validation.rule_sets import BREAKS_RULES


class Unavailable(Error):
    """No message is taken now. The sender should try again later."""


class Ingress:
    """An ingress validates incoming messages and enqueues them, unless the backlog is full or the gateway is paused."""

    def __init__(self, client: ApplicationClient, poller: StatusPoller) -> None:
        self.client = client
        self.now = client.now
        self._poller = poller
        self._writes = GroupCommit(client.submit)

    @property
    def obstacle(self) -> str | None:
        """The reason why no message is taken now, in words that a sender may see."""
        status, limit = self._poller.status, self.client.application.limits.max_backlog
        if status.pause:
            return "the application takes no messages at the moment"
        return f"{limit:,} or more messages are waiting" if status.backlog >= limit else None

    def require_room(self) -> None:
        if obstacle := self.obstacle:
            raise Unavailable(f"{obstacle}; try again later")

    def check(self, queue: str, body: bytes, properties: Mapping[str, str], id: str | None = None) -> Checked:
        """Raises `InvalidMessage`. A message with an `id` is enqueued once, however often it comes."""
        checked = self.client.validator.receive(queue, body, self.now(), properties, id)
        return checked.idempotent(id is not None)

    async def admit(self, messages: Sequence[Checked]) -> None:
        """Enqueues the messages, and returns when they are durable. Raises `Unavailable`."""
        try:
            await self._writes.put(messages)
        except Error as error:
            log.warning("cannot enqueue: %s", error)
            raise Unavailable("the message could not be stored safely; try again later") from None
        self.count(messages)

    def count(self, messages: Sequence[Checked]) -> None:
        for message in (checked.message for checked in messages):
            if message.is_error:
                count_received(message.lineage.source, "refused")
            else:
                count_received(message.queue, "accepted")


def told_to_sender(invalid: InvalidMessage) -> str:
    """The reason for a refusal that a sender may see. The error of a slice key may quote the application's values."""
    is_about_the_message = invalid.position is None and invalid.code.startswith(("DQMS", "DQGW"))
    if is_about_the_message or invalid.code == BREAKS_RULES:  # A rule set sees none of these values.
        return invalid.description
    return "the message has no valid key for a slicing"
