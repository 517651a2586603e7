"""What a gateway asks of the ledger of requests, wherever that is kept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from topology.formats.records import Message
from topology.model.application import Application
from workers.requests.ids import KEYED
from workers.requests.ledger import LIFETIME, Claim, digest_of
from workers.requests.outcome import News, Outcome

Listener = Callable[[Sequence[News]], object]
"""Any thread may call it. What it is told of a request with a key, the ledger has or will shortly have."""


@dataclass
class Bid:
    """A request that wants its key."""

    key: str
    digest: bytes
    holder: Claim | None = None
    """The answer: the claim that holds the key, which may be another request's."""


class Requests(Protocol):
    """The calls block, and may raise `ClusterError`."""

    def claim(self, bids: Sequence[Bid]) -> None:
        """Gives each bid its holder, on which all gateways agree."""

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        """The reply in the queue `response`, if there is one. `is_exact` first waits for all that is committed."""

    def close(self) -> None: ...


def posted_queues(application: Application) -> list[str]:
    """The queues that may take messages by POST."""
    queues = application.queues.values()
    return [queue.name for queue in queues if queue.interface.takes_posts]


def has_live_key(message: Message, now: int) -> bool:
    """Whether it stems from a request whose key is still remembered."""
    return message.properties["correlation"].endswith(KEYED) and now < message.time + LIFETIME


def first_claims(requests: Iterable[Message], now: int) -> Iterator[Claim]:
    """Starts a ledger with the keys of stored requests, which so far only their tasks know."""
    yield from (Claim(request.id, digest_of(request), request.id, now) for request in requests if request.once)
    yield Claim("", b"", "", now)
