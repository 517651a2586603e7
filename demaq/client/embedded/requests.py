"""The request ledger in a data folder. Tasks add their outcomes to it in their own transactions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.requests import KeyRequest, RequestListener, first_claims, has_live_key, posted_queues
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.requests import Outcome, RequestReport
from topology.messages.renaming import Renaming
from topology.model.application import Application
from topology.units import SECOND, Clock
from workers.embedded.runtime import Embedded
from workers.engine.effects import TaskEffects
from workers.requests.events import RequestEvent
from workers.requests.ledger import Ledger
from workers.requests.replies import events_in

_EXPIRY_PAUSE = 60 * SECOND


class EmbeddedRequestLedger:
    """A request ledger whose rows are written in the transactions of the embedded runtime."""

    def __init__(self, runtime: SharedRuntime, application: Application, clock: Clock) -> None:
        self._runtime = runtime
        self._application = application
        self._clock = clock
        self._listener: RequestListener | None = None
        self._expire_at = 0

    def open(self, listener: RequestListener) -> Self:
        with self._runtime.between_steps() as runtime, runtime.ledger() as ledger:
            if ledger.start is None:
                self._seed(ledger, runtime)
        self._listener = listener
        if self._application.reply_queues:
            self._runtime.observe(self._observe)
        return self

    def close(self) -> None:
        self._listener = None

    def expire(self) -> None:
        """Removes some of the keys that have expired."""
        if (now := self._clock()) >= self._expire_at:
            with self._ledger() as ledger:
                self._expire_at = now if ledger.forget(now) else now + _EXPIRY_PAUSE

    @contextmanager
    def reporting(self, reports: Sequence[RequestReport]) -> Iterator[Embedded]:
        """Stores the reports with the caller's next write to the runtime."""
        with self._runtime.between_steps() as runtime, runtime.ledger() as ledger:
            ledger.record(reports, self._clock())
            yield runtime
            self._notify(reports)  # Under the lock, so that they come before all that they lead to.

    def claim(self, requests: Sequence[KeyRequest]) -> None:
        """The claims are not synced here: the messages follow, and their write syncs both."""
        with self._ledger() as ledger:
            now = self._clock()
            ledger.forget(now)
            for request in requests:
                ledger.enter(ledger.propose(request.key, request.digest, now))
                request.holder = ledger.holder(request.key, now)

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        with self._runtime.between_steps() as runtime, runtime.ledger() as ledger:
            fingerprint = runtime.catalog.fingerprint
            for name in fingerprint.renames.names_of(response):
                if isinstance(reply := ledger.reply(request, name), Message):
                    return reply
            return Renaming.recorded_in(fingerprint).report(ledger.outcome(request))

    def _seed(self, ledger: Ledger, runtime: Embedded) -> None:
        """Fills a new ledger with the keys and replies that the histories hold."""
        now = self._clock()

        def stored(queue: str) -> list[Message]:
            with runtime.reading() as folder:
                return folder.messages(queue, condition=lambda message: has_live_key(message, now))

        for queue in self._application.reply_queues:
            ledger.record(events_in(stored(queue), (), self._application), now)
        for claim in first_claims((m for queue in posted_queues(self._application) for m in stored(queue)), now):
            ledger.enter(claim)

    def _observe(self, _: Address, effects: TaskEffects) -> None:
        self._notify(events_in(effects.admitted, effects.reports, self._application))

    def _notify(self, events: Sequence[RequestEvent]) -> None:
        if events and (listener := self._listener):
            listener(events)

    @contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        with self._runtime.between_steps() as runtime, runtime.ledger() as ledger:
            yield ledger
