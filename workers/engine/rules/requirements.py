"""Cuts slices down to what their `require` conditions keep."""

from collections.abc import Iterator

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from topology.formats.messages import Message
from topology.model.compiled import CompiledApplication
from workers.store.history import History


class Requirements:
    """Enforces the `require` conditions of the slicings."""

    def __init__(self, compiled: CompiledApplication, history: History) -> None:
        self._keepers = compiled.code.keepers
        self._history = history
        self.queues = {queue for name in self._keepers for queue in compiled.application.slicings[name].queues}
        """The queues whose messages can make a slice shorter."""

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
