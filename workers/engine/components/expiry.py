"""Removes from the history what `retain` does not keep any longer."""

from collections.abc import Callable

from topology.formats.messages import Message
from topology.formats.state import Progress
from topology.model.compiled import CompiledApplication
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.store.history import History


class Expiry(Component):
    """Expiry enforces the `retain` periods of the queues. No message expires before `next_due`."""

    def __init__(
        self, compiled: CompiledApplication, history: History, progress: Progress, end_step: Callable[[int], None]
    ) -> None:
        """`end_step` is called with the time after each message, whose expiry is a step for relations."""
        self._end_step = end_step
        self._history = history
        self._progress = progress
        self.retentions = {queue: period for queue, period in compiled.retentions.items() if queue in history.stored}
        self.next_due = progress.next_expiry = 0 if self.retentions else None

    def note(self, message: Message) -> None:
        """Takes note of a message that has joined a queue with a retention."""
        self._expect(self.retentions[message.queue].expiry(message.time))

    def punctuate(self, now: int) -> None:
        enough = self._history.cut_bytes + PUNCTUATION_BYTES
        self.next_due = self._progress.next_expiry = None
        for queue, retention in self.retentions.items():
            messages = self._history.queue(queue)
            while messages:
                oldest = messages[0]
                expiry = retention.expiry(oldest.time)
                if expiry > now or self._history.cut_bytes > enough:
                    self._expect(expiry)
                    break
                self._history.remove(oldest.seqno)
                self._end_step(now)

    def _expect(self, expiry: int) -> None:
        if self.next_due is None or expiry < self.next_due:
            self.next_due = self._progress.next_expiry = expiry
