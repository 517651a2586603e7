"""An outbox in the data folder."""

import threading
from collections.abc import Mapping, Sequence

from demaq.client.embedded.requests import EmbeddedRequestLedger
from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.outbox import WAIT_SECONDS, Settlement
from topology.formats.messages import Message
from topology.formats.plan import Address
from workers.engine.effects import TaskEffects
from workers.requests.tracking import Tracker


class EmbeddedOutbox:
    """An outbox that reads the data folder only after a commit has added to it."""

    def __init__(
        self,
        runtime: SharedRuntime,
        queue: str,
        inherited_below: int,
        tracker: Tracker,
        requests: EmbeddedRequestLedger,
    ) -> None:
        self.inherited_below = inherited_below
        self._runtime = runtime
        self._queue = queue
        self._tracker = tracker
        self._requests = requests
        self._correlations: dict[int, str] = {}
        self._last_taken = 0
        self._filled = threading.Event()
        self._filled.set()  # Messages may be waiting already.
        self._stop_observing = runtime.observe(self._wake)

    def close(self) -> None:
        self._stop_observing()

    def take(self) -> list[tuple[int, Message]]:
        if not self._filled.wait(WAIT_SECONDS):
            return []
        self._filled.clear()
        with self._runtime.between_steps() as runtime:
            taken = runtime.outbox(self._queue, self._last_taken)
        if taken:
            self._correlations.update((number, message.correlation) for number, message in taken)
            self._last_taken = taken[-1][0]
            self._filled.set()
        return taken

    def is_withdrawn(self, number: int) -> bool:
        return number in self._runtime.withdrawn

    def look_ahead(self) -> None:
        pass  # An erasure runs in this process.

    def settle(self, settlements: Sequence[Settlement]) -> None:
        for number, consequences in settlements:
            self._runtime.withdrawn.discard(number)
            self._tracker.settled(self._queue, self._correlations.pop(number), consequences)
        with self._requests.reporting(self._tracker.take_reports()) as runtime:
            for number, consequences in settlements:
                runtime.settle(self._queue, number, consequences)

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        with self._runtime.between_steps() as runtime:
            runtime.amend(self._queue, number, properties)

    def _wake(self, _: Address, effects: TaskEffects) -> None:
        if self._queue in [message.queue for message in (*effects.admitted, *effects.redelivered)]:
            self._filled.set()
