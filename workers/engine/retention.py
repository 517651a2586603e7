"""Takes out of the history what `require` and `retain` no longer keep."""

from collections.abc import Iterator

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from topology.formats.records import Message
from topology.model.compiled import CompiledApplication
from workers.store.history import History


class Requirements:
    """The `require` conditions of the slicings."""

    def __init__(self, compiled: CompiledApplication, history: History) -> None:
        self._keepers = compiled.code.keepers
        self._history = history
        self.queues = {queue for name in self._keepers for queue in compiled.application.slicings[name].queues}
        """Those whose messages can make a slice shorter."""

    def enforce(self, message: Message, evaluation: Evaluation) -> Iterator[tuple[str, XQueryError]]:
        """Shortens the slices that the message has just joined. One whose condition fails stays whole."""
        for slicing, key in self._history.slices_of(message):
            if slicing in self._keepers:
                try:
                    self._shorten(slicing, key, evaluation)
                except XQueryError as error:
                    error.description = f"in the require condition of {slicing}: {error.description}"
                    yield slicing, error

    def _shorten(self, slicing: str, key: str, evaluation: Evaluation) -> None:
        messages = self._history.slice(slicing, key)
        if (size := len(messages)) > 1 and (length := self._keepers[slicing](evaluation, messages)) < size:
            self._history.shorten(slicing, key, length)


class Expiry:
    """The `retain` periods of the queues."""

    def __init__(self, compiled: CompiledApplication, history: History) -> None:
        self._history = history
        self.retentions = {queue: period for queue, period in compiled.retentions.items() if queue in history.stored}
        self.next_due: int | None = 0 if self.retentions else None
        """No message expires before this."""

    def note(self, message: Message) -> None:
        """For each message that joins a queue with a retention."""
        self._expect(self.retentions[message.queue].expiry(message.time))

    def expire(self, now: int, max_bytes: int) -> bool:
        """Removes about `max_bytes` of expired messages at most, and tells whether those were all."""
        enough = self._history.cut_bytes + max_bytes
        self.next_due = None
        for queue, retention in self.retentions.items():
            messages = self._history.queue(queue)
            while messages:
                oldest = messages[0]
                expiry = retention.expiry(oldest.time)
                if expiry > now or self._history.cut_bytes > enough:
                    self._expect(expiry)
                    break
                self._history.remove(oldest.seqno)
        return self.next_due is None or self.next_due > now

    def _expect(self, expiry: int) -> None:
        if self.next_due is None or expiry < self.next_due:
            self.next_due = expiry
