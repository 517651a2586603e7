"""Works through the outbox of one outgoing queue: at least once for the remote system, exactly once for its answer.

Deliveries begin in order, each when the one before has ended or has had a head start. During an outage none begins,
so the order outlasts it. A message that fails for reasons of its own is retried beside those that follow.
A sink with a `concurrency` gets that many attempts at once, without head starts. With 1, no message overtakes another.
"""

import asyncio
import math
import random
from collections.abc import Iterator
from functools import partial
from time import monotonic

from demaq.client.interface import ApplicationClient
from demaq.client.outbox import Outbox, Settlement
from demaq.gateways.concurrency.threads import GroupCommit, in_thread, off_loop
from demaq.gateways.core.sink import Delivery, Rejected, RetriableError, Sink
from demaq.gateways.core.status import StatusPoller
from demaq.gateways.core.telemetry import Attempt, count_delivery, log
from topology.kafka.connection import ClusterError
from topology.messages.deliveries import answered, undelivered
from topology.messages.validator import Checked
from topology.units import SECOND

MAX_OPEN = 64
HEAD_START_SECONDS = 0.05
PATIENCE_SECONDS = 10
"""A delivery that has been failing for this long does not keep `--exit-when-idle` waiting."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_WATCH_SECONDS = 0.1
_TROUBLE_SECONDS = 1.0


class _HandedOver(Exception):
    """The outbox has gone to another gateway."""


class Dispatcher:
    """A dispatcher hands the messages of one outbox to its sink, retries with back-off, and settles each outcome."""

    def __init__(self, queue: str, sink: Sink, client: ApplicationClient, poller: StatusPoller) -> None:
        self.queue = queue
        self.active = 0
        """The number of deliveries that are being attempted or settled."""
        self._sink = sink
        self._max_active = sink.concurrency or MAX_OPEN
        self._max_open = 1 if sink.concurrency == 1 else max(MAX_OPEN, self._max_active)
        self._slots = asyncio.Semaphore(self._max_active)
        self._poller = poller
        self._client = client
        self._open: dict[int, float] = {}
        """The time at which each unsettled delivery first failed, or infinity."""
        self._outage_began: int | None = None
        self._is_held_up = False
        """Whether a delivery is waiting for the end of an outage."""
        self._changed = asyncio.Event()
        self._found_empty_at = -math.inf

    @property
    def idle_at(self) -> float:
        """The `monotonic` time up to which it has done all that can be done now."""
        if any(monotonic() - failed_at < PATIENCE_SECONDS for failed_at in list(self._open.values())):
            return -math.inf
        return math.inf if self._is_blocked else self._found_empty_at

    @property
    def has_open_deliveries(self) -> bool:
        return bool(self._open)

    @property
    def _is_blocked(self) -> bool:
        return self._is_held_up or len(self._open) >= self._max_open

    async def run(self) -> None:
        try:
            while True:
                await self._serve_while_assigned()
        finally:
            await self._sink.close()

    async def _serve_while_assigned(self) -> None:
        while self.queue not in self._poller.status.assigned:
            await asyncio.sleep(_WATCH_SECONDS)
        try:
            await self._serve(await in_thread(self._client.open_outbox, self.queue))
        except* _HandedOver:
            log.info("another gateway delivers %s now", self.queue)
        except* ClusterError as errors:
            log.warning("the delivery of %s starts over: %s", self.queue, errors.exceptions[0])
            await asyncio.sleep(_TROUBLE_SECONDS)

    async def _serve(self, outbox: Outbox) -> None:
        settlements = GroupCommit(outbox.settle)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._feed(outbox, settlements, tasks))
                while self.queue in self._poller.status.assigned:
                    await asyncio.sleep(_WATCH_SECONDS)
                raise _HandedOver
        finally:
            self._open, self._is_held_up = {}, False
            await settlements.finish()
            await in_thread(outbox.close)

    async def _feed(self, outbox: Outbox, settlements: GroupCommit[Settlement], tasks: asyncio.TaskGroup) -> None:
        count = 0
        while True:
            began = monotonic()
            if not (taken := await in_thread(outbox.take)):
                self._found_empty_at = began
            for number, message in taken:
                while self._is_blocked or self.active >= self._max_active:
                    self._changed.clear()
                    await self._changed.wait()
                self._open[number] = math.inf
                tried: asyncio.Future[None] = asyncio.get_running_loop().create_future()
                await self._until_resumed()
                count += 1
                # Deliveries begin in order, so only the first can have been open when a predecessor ended.
                is_in_doubt = number < outbox.inherited_below and count <= max(MAX_OPEN, self._max_open)
                delivery = Delivery(message, is_in_doubt, store=partial(outbox.amend, number))
                tasks.create_task(self._deliver(number, delivery, tried, outbox, settlements))
                await asyncio.wait([tried], timeout=0 if self._sink.concurrency else HEAD_START_SECONDS)

    async def _deliver(
        self,
        number: int,
        delivery: Delivery,
        tried: asyncio.Future[None],
        outbox: Outbox,
        settlements: GroupCommit[Settlement],
    ) -> None:
        """`tried` is done after the first attempt."""
        message = delivery.message
        deadline = max(message.time, self._outage_began or self._client.now()) + round(self._sink.timeout * SECOND)
        for pause in _pauses():
            stored = dict(message.properties)
            self.active += 1
            try:
                async with self._slots, delivery.held:
                    is_withdrawn = await self._is_withdrawn(outbox, number)
                    outcome = [] if is_withdrawn else await self._attempt(delivery, deadline)
                    if not tried.done():
                        tried.set_result(None)
                    if not isinstance(outcome, RetriableError):
                        await settlements.put([(number, outcome)])
                        break
                    if progress := dict(message.properties.items() - stored.items()):
                        await in_thread(outbox.amend, number, progress)
            finally:
                self.active -= 1
                self._changed.set()
            if self._open[number] == math.inf:
                self._open[number] = monotonic()
                log.warning("%s will try message %s again: %s", self.queue, message.id, outcome)
            await asyncio.sleep(min(max(pause, outcome.seconds), (deadline - self._client.now()) / SECOND))
            await self._until_resumed()
        del self._open[number]
        self._is_held_up &= bool(self._open)  # The message that was waiting out an outage may have been erased.
        self._changed.set()

    async def _is_withdrawn(self, outbox: Outbox, number: int) -> bool:
        while (is_withdrawn := outbox.is_withdrawn(number)) is None:
            await in_thread(outbox.look_ahead)
        return is_withdrawn

    async def _attempt(self, delivery: Delivery, deadline: int) -> list[Checked] | RetriableError:
        """Returns the answer or the error to enqueue, or the failure if the delivery is to be tried again."""
        client, message, started = self._client, delivery.message, monotonic()
        try:
            answer = await self._sink.attempt(delivery)
        except Rejected as rejection:
            self._record_attempt("failed", started)
            return undelivered(client, message, str(rejection))
        except RetriableError as failure:
            if self._client.now() < deadline:
                self._record_attempt("retried", started, is_outage=failure.is_outage)
                delivery.is_in_doubt |= failure.is_in_doubt
                # A copy, since the frames of the original hold the answer's body.
                return RetriableError(str(failure), is_outage=failure.is_outage, seconds=failure.seconds)
            self._record_attempt("failed", started, is_outage=failure.is_outage)
            return undelivered(client, message, f"not delivered within {self._sink.timeout:g} s: {failure}")
        except Exception as error:
            # Left open, the message would end every gateway that takes it. The error's text may hold a secret.
            self._record_attempt("failed", started)
            return undelivered(client, message, f"the message cannot be sent ({type(error).__name__})")
        self._record_attempt("delivered", started)
        if answer is None:
            return []
        check = partial(answered, client, message, answer.body, answer.properties, client.now(), answer.refusal)
        outcomes = await off_loop(answer.body, check)
        return [Checked(outcome.message, None) for outcome in outcomes]  # A tree takes many times its bytes.

    def _record_attempt(self, outcome: Attempt, started: float, *, is_outage: bool = False) -> None:
        """The messages that wait out an outage share its beginning, and so do not each wait a whole timeout."""
        self._outage_began = (self._outage_began or self._client.now()) if is_outage else None
        self._is_held_up = is_outage and outcome == "retried"
        count_delivery(self.queue, outcome, monotonic() - started)
        self._changed.set()

    async def _until_resumed(self) -> None:
        while self._poller.status.pause:
            await asyncio.sleep(_WATCH_SECONDS)


def _pauses() -> Iterator[float]:
    """Exponential back-off, with jitter for messages that failed together."""
    pause = _FIRST_PAUSE
    while True:
        yield pause * random.uniform(0.8, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)
