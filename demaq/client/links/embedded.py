"""The link to an application in this process."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence

from demaq.client.links import WAIT_SECONDS, Settlement, Status
from demaq.client.links.embedded_requests import EmbeddedRequests
from demaq.client.links.requests import Listener
from topology.formats.plan import Address
from topology.formats.records import Message
from topology.messages.validator import Checked
from workers.embedded.runtime import Embedded
from workers.engine.task import Effects
from workers.requests.tracking import Tracker


class EmbeddedLink:
    def __init__(self, runtime: Embedded) -> None:
        self.intake = runtime.intake
        self._runtime = runtime
        self._turnstile = threading.Lock()
        self._requests = EmbeddedRequests(runtime, self._turnstile)
        self._filled: defaultdict[str, threading.Event] = defaultdict(threading.Event)
        self._inherited_below = {
            queue: max((number + 1 for number, _ in runtime.outbox(queue)), default=0)
            for queue in runtime.outbox_queues
        }
        runtime.observers.append(self._wake_outboxes)

    def step(self) -> bool:
        """Like the runtime's. Locks are not fair, so without the turnstile a busy engine would shut gateways out."""
        with self._turnstile:
            pass
        return self._runtime.step()

    def now(self) -> int:
        return self._runtime.now()

    def submit(self, messages: Sequence[Checked], notes: Mapping[bytes, bytes | None] | None = None) -> None:
        with self._turnstile:
            self._runtime.submit(messages, notes)

    @property
    def runtime(self) -> Embedded:
        """For reading. Writes go through the link, which lets them in between steps."""
        return self._runtime

    def survey(self) -> Status:
        self._requests.maintain()
        return Status(self._runtime.backlog, frozenset(self._runtime.outbox_queues))

    def open_requests(self, listener: Listener) -> EmbeddedRequests:
        return self._requests.open(listener)

    def open_outbox(self, queue: str) -> "EmbeddedOutbox":
        return EmbeddedOutbox(
            self._runtime, queue, self._turnstile, self._filled[queue], self._inherited_below[queue], self._requests
        )

    def _wake_outboxes(self, _: Address, effects: Effects) -> None:
        if outbox_queues := self._runtime.outbox_queues:
            for queue in outbox_queues.intersection(m.queue for m in (*effects.admitted, *effects.redelivered)):
                self._filled[queue].set()


class EmbeddedOutbox:
    def __init__(
        self,
        runtime: Embedded,
        queue: str,
        turnstile: threading.Lock,
        filled: threading.Event,
        inherited_below: int,
        requests: EmbeddedRequests,
    ) -> None:
        self.inherited_below = inherited_below
        self._runtime = runtime
        self._queue = queue
        self._turnstile = turnstile
        self._filled = filled
        self._requests = requests
        self._tracker = Tracker(runtime.intake)
        self._correlations: dict[int, str] = {}
        self._last_taken = 0
        filled.set()  # An earlier run may have left messages.

    def take(self) -> list[tuple[int, Message]]:
        if not self._filled.wait(WAIT_SECONDS):
            return []
        self._filled.clear()
        with self._turnstile:
            taken = self._runtime.outbox(self._queue, self._last_taken)
        if taken:
            self._correlations.update((number, message.properties["correlation"]) for number, message in taken)
            self._last_taken = taken[-1][0]
            self._filled.set()
        return taken

    def settle(self, settlements: Sequence[Settlement]) -> None:
        for number, consequences in settlements:
            self._tracker.settled(self._queue, self._correlations.pop(number), consequences)
        with self._requests.reporting(self._tracker.take_reports()):
            for number, consequences in settlements:
                self._runtime.settle(self._queue, number, consequences)

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        with self._turnstile:
            self._runtime.amend(self._queue, number, properties)

    def close(self) -> None:
        """It holds nothing of its own."""
