"""Sends a workload at a given pace, and times each request until its answer is committed."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.subscription import Arrival
from demaq.tools.load.report import LoadReport, RequestCounter
from demaq.tools.load.workload import MasterData, RequestKind, Workload
from dqlang.errors import Error, InvalidMessage
from topology.kafka.progress import NotDrained
from topology.messages.validator import Checked
from topology.model.application import ERRORS

_BATCH = 500
_SETUP_BACKLOG = 40 * _BATCH
_QUIET_SECONDS = 0.25
"""After so long without an answer, the test checks whether the application is drained."""

OnProgress = Callable[[int], None]
"""Called with the number of messages sent since the last call."""


@dataclass(frozen=True)
class Pace:
    """The rate at which a load test sends requests, and the count or the time after which it stops."""

    count: float = math.inf
    seconds: float = math.inf
    rate: float | None = None
    """Requests a second. Without one the test runs flat out, with at most `in_flight` requests unanswered."""
    in_flight: int = 2000

    @property
    def planned(self) -> float:
        """The number of requests; infinite if that is not known beforehand."""
        scheduled = math.inf if self.rate is None else self.rate * self.seconds
        return min(self.count, round(scheduled) if math.isfinite(scheduled) else scheduled)


class _Request(NamedTuple):
    counter: RequestCounter
    until: str
    intended: float


class LoadTest:
    """A load test times each request from when the schedule meant it to be sent, which avoids coordinated omission.

    So a stall counts against every request that it holds up, and not only against the one that met it.
    """

    def __init__(self, workload: Workload, client: ApplicationClient, timeout: float = 120) -> None:
        """It gives up when the application neither answers nor drains for `timeout` seconds."""
        self.stopping = threading.Event()
        """Set it to end the test early, without waiting for what is under way."""
        self._workload = workload
        self._client = client
        self._timeout = timeout
        self._until = {kind: self._last_queue(kind) for kind in workload.kinds}
        self._counters = {kind.name: RequestCounter() for kind in workload.kinds}
        self._open: dict[str, _Request] = {}
        self._sent = self._errors = self._setup_messages = 0
        self._seconds = self._setup_seconds = 0.0
        self._last_answer_at = time.perf_counter()
        self._subscription = client.subscribe({ERRORS, *self._until.values()})
        if queue := min(set(self._subscription.unobservable) - {ERRORS}, default=None):
            self.close()
            raise Error(
                f"no topic shows the messages of {queue}, which is transient; "
                "set `until` to a queue that is persistent, outgoing or a response"
            )

    def close(self) -> None:
        self._subscription.close()

    def set_up(self, seed: int, run: str | None = None, on_progress: OnProgress = lambda _: None) -> None:
        began = time.perf_counter()
        messages = self._workload.setup_messages(seed, run)
        while not self.stopping.is_set() and (batch := list(islice(messages, _BATCH))):
            self._client.submit([self._checked(setup, body) for setup, body in batch])
            self._poll(0)
            self._setup_messages += len(batch)
            if self._setup_messages % _SETUP_BACKLOG == 0:
                self._settle()
            on_progress(len(batch))
        self._settle()
        self._setup_seconds = time.perf_counter() - began

    def run(self, pace: Pace, seed: int, run: str | None = None, on_progress: OnProgress = lambda _: None) -> None:
        if not self._workload.kinds:
            return
        requests = self._workload.requests(seed, run)
        began = self._last_answer_at = time.perf_counter()
        batches = self._on_schedule(pace, pace.rate, began) if pace.rate else self._flat_out(pace, began)
        for times in batches:
            if self.stopping.is_set():
                break
            if times:
                self._send(list(islice(requests, len(times))), times)
                on_progress(len(times))
        self._settle()
        self._seconds = time.perf_counter() - began

    def report(self) -> LoadReport:
        done = self._sent - len(self._open)
        return LoadReport(
            setup_messages=self._setup_messages,
            setup_seconds=round(self._setup_seconds, 3),
            seconds=round(self._seconds, 3),
            throughput=round(done / self._seconds, 1) if done else 0.0,
            errors=self._errors,
            total=sum(self._counters.values(), RequestCounter()).statistics(),
            kinds={name: counter.statistics() for name, counter in self._counters.items()},
        )

    def _on_schedule(self, pace: Pace, rate: float, began: float) -> Iterator[list[float]]:
        """The intended times of the requests that are due, batch after batch. Between them it takes in answers."""
        while self._sent < pace.planned:
            due = math.floor((time.perf_counter() - began) * rate) + 1
            end = int(min(due, pace.planned, self._sent + _BATCH))
            yield [began + number / rate for number in range(self._sent, end)]
            if self._sent < pace.planned:
                pause = began + self._sent / rate - time.perf_counter()
                self._poll(min(max(pause, 0), _QUIET_SECONDS))

    def _flat_out(self, pace: Pace, began: float) -> Iterator[list[float]]:
        while self._sent < pace.count and (now := time.perf_counter()) < began + pace.seconds:
            yield [now] * int(min(pace.in_flight - len(self._open), pace.count - self._sent, _BATCH))
            if len(self._open) < pace.in_flight:
                self._poll(0)
            else:
                self._await_answers()

    def _send(self, requests: list[tuple[RequestKind, bytes]], times: list[float]) -> None:
        batch = [self._checked(kind, body) for kind, body in requests]
        for (kind, _), checked, intended in zip(requests, batch, times, strict=True):
            counter = self._counters[kind.name]
            counter.sent += 1
            self._open[checked.message.id] = _Request(counter, self._until[kind], intended)
        self._sent += len(batch)
        self._client.submit(batch)

    def _poll(self, timeout: float) -> None:
        """Takes in the answers at hand, or waits for some. An embedded application runs its rules meanwhile."""
        if isinstance(self._client, EmbeddedClient):
            if not self._client.step():
                self._client.wait_for_work(timeout)
            timeout = 0
        self._record(self._subscription.poll(timeout))

    def _record(self, arrivals: Iterable[Arrival]) -> None:
        for message, seen in arrivals:
            queue, correlation = message.queue, message.correlation
            self._last_answer_at = seen
            self._errors += queue == ERRORS
            request = self._open.get(correlation)
            if request and queue == request.until:
                self._open.pop(correlation).counter.answer(seen - request.intended)
            elif request and queue == ERRORS:
                self._open.pop(correlation).counter.failed += 1

    def _settle(self) -> None:
        """Waits for the open requests and for all that follows from them."""
        self._last_answer_at = time.perf_counter()
        while self._open and not self.stopping.is_set():
            self._await_answers()
        while not self.stopping.is_set() and not self._is_drained():
            self._poll(0.01)
        self._record(self._subscription.catch_up())

    def _await_answers(self) -> None:
        """Waits briefly. Once the application is drained, the open requests count as unanswered."""
        self._poll(_QUIET_SECONDS)
        if time.perf_counter() - self._last_answer_at >= _QUIET_SECONDS and self._is_drained():
            self._record(self._subscription.catch_up())
            self._open.clear()

    def _is_drained(self) -> bool:
        try:
            self._client.drain(0)
        except NotDrained:
            if time.perf_counter() - self._last_answer_at > self._timeout:
                raise NotDrained(
                    f"the application has neither answered nor drained for {self._timeout:g} s; "
                    "is a worker running for every group?"
                ) from None
            return False
        return True

    def _checked(self, origin: RequestKind | MasterData, body: bytes) -> Checked:
        try:
            return self._client.validate(origin.queue, body)
        except InvalidMessage as refusal:
            raise Error(f"{origin.location}: {refusal}") from None

    def _last_queue(self, kind: RequestKind) -> str:
        application = self._client.application
        try:
            return application.queue(kind.until or application.queue(kind.queue).response or kind.queue).name
        except Error as error:
            raise Error(f"{kind.location}: {error}") from None
