"""What every incoming interface goes through: the limit on the backlog, and one durable write for many messages."""

from collections.abc import Mapping, Sequence

from demaq.gateways.concurrency.threads import GroupCommit
from demaq.gateways.core.status import Monitor
from demaq.gateways.core.telemetry import count_received, log
from demaq.gateways.network.errors import explain
from dqlang.errors import Error
from topology.messages.validator import Checked


class Unavailable(Error):
    """No message is taken now. The sender should try again later."""


class Ingress:
    def __init__(self, monitor: Monitor) -> None:
        self.client = monitor.client
        self.now = monitor.client.now
        self._monitor = monitor
        self._writes = GroupCommit(monitor.client.submit)

    @property
    def obstacle(self) -> str | None:
        """Why no message is taken now, in words for a stranger."""
        status, limit = self._monitor.status, self.client.application.limits.max_backlog
        if status.pause:
            return "the application takes no messages at the moment"
        return f"{limit:,} or more messages are waiting" if status.backlog >= limit else None

    def require_room(self) -> None:
        if obstacle := self.obstacle:
            raise Unavailable(f"{obstacle}; try again later")

    def check(self, queue: str, body: bytes, properties: Mapping[str, str], id: str | None = None) -> Checked:
        """Raises `InvalidMessage`. A message with an `id` is enqueued once, however often it comes."""
        checked = self.client.validator.receive(queue, body, self.now(), properties, id)
        checked.message.once = id is not None
        return checked

    async def admit(self, messages: Sequence[Checked]) -> None:
        """Returns when they are durable."""
        try:
            await self._writes.put(messages)
        except Error as error:
            log.warning("cannot enqueue: %s", error)
            raise Unavailable("the message could not be stored safely; try again later") from None
        self.count(messages)

    def count(self, messages: Sequence[Checked]) -> None:
        for message, _ in messages:
            if message.is_error:
                count_received(message.source, "refused")
            else:
                count_received(message.queue, "accepted")


def cannot_listen(protocol: str, host: str, port: int, error: OSError) -> Error:
    return Error(f"cannot serve {protocol} on {host}:{port}: {explain(error)}")
