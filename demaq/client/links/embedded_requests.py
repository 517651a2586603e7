"""The ledger of requests in a data folder. Tasks add their outcomes to it in their own transactions."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from demaq.client.links.requests import Bid, Listener, first_claims, has_live_key, posted_queues
from topology.formats.plan import Address
from topology.formats.records import Message
from topology.units import SECOND
from workers.embedded.runtime import Embedded
from workers.engine.task import Effects
from workers.requests.ledger import Ledger
from workers.requests.outcome import News, Outcome
from workers.requests.replies import news_in
from workers.requests.tracking import RequestReport

_MAINTENANCE_PAUSE = 60 * SECOND


class EmbeddedRequests:
    def __init__(self, runtime: Embedded, turnstile: threading.Lock) -> None:
        self._runtime = runtime
        self._application = runtime.intake.application
        self._turnstile = turnstile
        self._listener: Listener | None = None
        self._maintain_at = 0

    def open(self, listener: Listener) -> Self:
        with self._ledger() as ledger:
            if ledger.start is None:
                self._start(ledger)
        self._listener = listener
        if self._application.reply_queues:
            self._runtime.observers.append(self._observe)
        return self

    def maintain(self) -> None:
        """Forgets what has expired."""
        if (now := self._runtime.now()) >= self._maintain_at:
            with self._ledger() as ledger:
                self._maintain_at = now if ledger.forget(now) else now + _MAINTENANCE_PAUSE

    @contextmanager
    def reporting(self, reports: Sequence[RequestReport]) -> Iterator[None]:
        """Stores the reports with the next write to the data folder."""
        with self._ledger() as ledger:
            ledger.record(reports, self._runtime.now())
            yield
            self._tell(reports)  # Under the lock, so that they come before all that they lead to.

    def claim(self, bids: Sequence[Bid]) -> None:
        """The messages follow, and their write syncs the claims too."""
        with self._ledger() as ledger:
            now = self._runtime.now()
            ledger.forget(now)
            for bid in bids:
                ledger.enter(ledger.propose(bid.key, bid.digest, now))
                bid.holder = ledger.holder(bid.key, now)

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        with self._ledger() as ledger:
            reply = ledger.reply(request, response)
            return reply if isinstance(reply, Message) else ledger.outcome(request)

    def close(self) -> None:
        self._listener = None

    def _start(self, ledger: Ledger) -> None:
        now = self._runtime.now()

        def stored(queue: str) -> list[Message]:
            return self._runtime.messages(queue, lambda message: has_live_key(message, now))

        for queue in self._application.reply_queues:
            ledger.record(news_in(stored(queue), (), self._application), now)
        for claim in first_claims((m for queue in posted_queues(self._application) for m in stored(queue)), now):
            ledger.enter(claim)

    def _observe(self, _: Address, effects: Effects) -> None:
        self._tell(news_in(effects.admitted, effects.reports, self._application))

    def _tell(self, news: Sequence[News]) -> None:
        if news and (listener := self._listener):
            listener(news)

    @contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        with self._turnstile, self._runtime.ledger() as ledger:
            yield ledger
