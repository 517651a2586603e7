"""Holds back the parts of a batch until its last one has arrived; see `topology.messages.batches`."""

from collections import Counter, defaultdict

from topology.formats.codec import Codec
from topology.formats.commands import BatchPart, Command
from topology.formats.state import Progress, StateKind, ordered
from workers.engine.components.base import Component
from workers.engine.effects import TaskEffects
from workers.store.state import StateStore


class BatchAssembler(Component):
    """A batch assembler collects batch parts. Only those of batches that are incomplete at a commit are stored."""

    def __init__(self, state: StateStore, codec: Codec, progress: Progress) -> None:
        self._state = state
        self._codec = codec
        self._progress = progress
        self._saved = Counter(key[: -len(ordered(0))].decode() for key, _ in state.scan(StateKind.ARRIVING))
        self._unsaved: defaultdict[str, list[BatchPart]] = defaultdict(list)

    def add(self, part: BatchPart) -> list[Command]:
        """Gives the commands of the whole batch if this part completes it, and otherwise none."""
        self._unsaved[part.batch].append(part)
        if not part.is_last:
            return []
        rows = [self._state.pop(_key(part.batch, place)) for place in range(self._saved.pop(part.batch, 0))]
        self._progress.waiting -= len(rows)
        return [*map(self._codec.command, rows), *(each.command for each in self._unsaved.pop(part.batch))]

    def flush(self, effects: TaskEffects) -> None:
        for batch, parts in self._unsaved.items():
            for part in parts:
                self._state.set(_key(batch, self._saved[batch]), self._codec.encode(part))
                self._saved[batch] += 1
            self._progress.waiting += len(parts)
        self._unsaved.clear()


def _key(batch: str, place: int) -> bytes:
    return StateKind.ARRIVING + batch.encode() + ordered(place)
