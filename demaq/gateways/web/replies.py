"""Binds idempotency keys to their bodies, and hands each waiting caller its reply or its failure."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

from demaq.client.interface import ApplicationClient
from demaq.client.requests import KeyRequest, RequestLedger
from demaq.gateways.concurrency.threads import GroupCommit, in_thread
from demaq.gateways.core.ingress import Unavailable
from demaq.gateways.core.telemetry import log
from demaq.gateways.web.refusals import REPLY_ERASED, Refusal
from dqlang.errors import Error
from topology.analysis.answering import answering_queues, may_be_answered_by_others
from topology.formats.messages import Message
from topology.formats.requests import Claim, Outcome, RequestFailure, RequestReport
from workers.requests.events import RequestEvent, request_of
from workers.requests.ids import KEYED
from workers.requests.ledger import seeded_digest

_LOOK_UPS_AT_ONCE = 4


class Caller:
    """A caller is an HTTP request that waits for the first message in its response queue."""

    def __init__(self, request: str, response: str) -> None:
        self.request = request
        self.response = response
        self.reply: Message | None = None
        self.outcome = Outcome()
        self.is_disconnected = False
        self.changed = asyncio.Event()

    @property
    def is_erased(self) -> bool:
        return self.response in self.outcome.erased

    @property
    def is_settled(self) -> bool:
        return self.reply is not None or self.is_erased

    def notify(self, update: RequestEvent) -> None:
        if isinstance(update, RequestReport):
            self.outcome.add(update)
        elif update.queue == self.response:
            self.reply = self.reply or update
        self.changed.set()

    def disconnect(self) -> None:
        self.is_disconnected = True
        self.changed.set()


class Replies:
    """The gateway's side of request-reply: it claims idempotency keys, and correlates replies with waiting callers."""

    _ledger: RequestLedger
    _claims: GroupCommit[KeyRequest]

    def __init__(self, client: ApplicationClient) -> None:
        self._client = client
        application = self._application = client.application
        self._answering = answering_queues(application)
        self._open_ended = {name for name in application.reply_queues if may_be_answered_by_others(application, name)}
        self._waiting: dict[str, set[Caller]] = {}
        """The callers of each request."""
        self._look_ups = asyncio.Semaphore(_LOOK_UPS_AT_ONCE)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Keeps the request ledger open, which all other methods need."""
        call_soon = asyncio.get_running_loop().call_soon_threadsafe
        self._ledger = await in_thread(self._client.open_requests, lambda updates: call_soon(self._notify, updates))
        self._claims = GroupCommit(self._ledger.claim)
        try:
            yield
        finally:
            await in_thread(self._ledger.close)

    def _notify(self, updates: Sequence[RequestEvent]) -> None:
        for update in updates:
            for caller in self._waiting.get(request_of(update), ()):
                caller.notify(update)

    async def claim(self, message: Message, digest: bytes) -> Claim | None:
        """The claim on the key that is the message's id, or nothing if another body holds it. Raises `Unavailable`."""
        claim = await self.claim_key(message.id, digest)
        return claim if claim.digest == digest or claim.digest == seeded_digest(message) else None

    async def claim_key(self, key: str, digest: bytes) -> Claim:
        """The claim that holds the key, which may be an earlier one with another digest. Raises `Unavailable`."""
        request = KeyRequest(key, digest)
        try:
            await self._claims.put([request])
        except Error as error:
            log.warning("cannot claim an idempotency key: %s", error)
            raise Unavailable("the key could not be stored safely; try again later") from None
        assert request.holder
        return request.holder

    @contextmanager
    def awaiting(self, request: str, response: str) -> Iterator[Caller]:
        """Registers a caller. Enter it before the request is enqueued, so that no reply is missed."""
        caller = Caller(request, response)
        callers = self._waiting.setdefault(request, set())
        callers.add(caller)
        try:
            yield caller
        finally:
            callers.remove(caller)
            if not callers:
                del self._waiting[request]

    async def result(self, caller: Caller, timeout: float) -> Message | RequestFailure | None:
        """The reply, the failure that has left the request unanswered, or nothing while it may still be answered.

        Raises `Refusal` if the reply has been erased.
        """
        await self._refresh(caller)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (caller.is_settled or caller.is_disconnected or await self._has_failed(caller)):
                    await caller.changed.wait()
                    caller.changed.clear()
                    if not caller.reply:
                        await self._refresh(caller)
        if caller.is_erased:
            raise Refusal(410, "this request has been answered, and its reply erased", REPLY_ERASED, caller.request)
        return caller.reply or self._failure(caller.outcome)

    async def _has_failed(self, caller: Caller) -> bool:
        if not caller.outcome.has_failed or caller.response in self._open_ended:
            return False
        return await self._refresh(caller, is_exact=True) and (caller.is_settled or caller.outcome.has_failed)

    async def _refresh(self, caller: Caller, *, is_exact: bool = False) -> bool:
        """Reads the stored outcome of a request with an idempotency key. Returns `False` if the ledger fails."""
        if not caller.request.endswith(KEYED):
            return True
        try:
            async with self._look_ups:
                found = await in_thread(self._ledger.look_up, caller.request, caller.response, is_exact)
        except Error as error:
            log.warning("cannot look up the request %s: %s", caller.request, error)
            return False
        if isinstance(found, Outcome):
            caller.outcome = found
        else:
            caller.reply = found
        return True

    def _failure(self, outcome: Outcome) -> RequestFailure | None:
        """While a reply may still come, a failure counts only if it lay on the way to one."""
        failures = outcome.failures.values()
        return next(filter(self._was_on_the_way, failures), next(iter(failures)) if outcome.has_failed else None)

    def _was_on_the_way(self, failure: RequestFailure) -> bool:
        rule = self._application.rules.get(failure.rule)
        return not self._answering.isdisjoint(rule.queues_fed if rule else [failure.queue])
