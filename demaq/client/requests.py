"""The request ledger, which makes HTTP requests idempotent: it holds their keys, replies and outcomes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from topology.formats.messages import Message
from topology.formats.requests import Claim, Outcome
from topology.model.application import Application
from workers.requests.events import RequestEvent
from workers.requests.ids import KEYED
from workers.requests.ledger import LIFETIME, seeded_digest

RequestListener = Callable[[Sequence[RequestEvent]], object]
"""Any thread may call it. An event of a request with a key is in the ledger already, or will be shortly."""


@dataclass
class KeyRequest:
    """A request to hold an idempotency key for a body with this digest."""

    key: str
    digest: bytes
    holder: Claim | None = None
    """The answer: the claim that holds the key, which may be another request's."""


class RequestLedger(Protocol):
    """A request ledger as a gateway uses it. The calls block, and may raise `ClusterError`."""

    def claim(self, requests: Sequence[KeyRequest]) -> None:
        """Gives each request its holder, on which all gateways agree."""

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        """The reply in the queue `response`, if there is one. `is_exact` first waits for all that is committed."""

    def close(self) -> None: ...


def posted_queues(application: Application) -> list[str]:
    """The queues that may take messages by POST."""
    queues = application.queues.values()
    return [queue.name for queue in queues if queue.interface.takes_posts]


def has_live_key(message: Message, now: int) -> bool:
    """Tells whether it stems from a request whose key is still remembered."""
    return message.correlation.endswith(KEYED) and now < message.time + LIFETIME


def first_claims(requests: Iterable[Message], now: int) -> Iterator[Claim]:
    """The claims that seed a new ledger: the keys of the stored requests, then an empty one that marks it as seeded."""
    keyed = (request for request in requests if request.id.endswith(KEYED) and not request.lineage.parent)
    yield from (Claim(request.id, seeded_digest(request), request.id, now) for request in keyed)
    yield Claim("", b"", "", now)
