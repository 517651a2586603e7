"""Holds back the hops of a batch until its last one has arrived; see `topology.messages.batches`."""

from collections import Counter, defaultdict

from topology.formats.records import Codec, Message, StateKind, ordered
from workers.store.state import StateStore


class Arrivals:
    """Most batches arrive within one transaction. Only those that are incomplete at a commit go into the state."""

    def __init__(self, state: StateStore, codec: Codec) -> None:
        self._state = state
        self._codec = codec
        self._saved = Counter(key[: -len(ordered(0))].decode() for key, _ in state.scan(StateKind.ARRIVING))
        self._unsaved: defaultdict[str, list[Message]] = defaultdict(list)

    def __len__(self) -> int:
        return self._saved.total() + sum(map(len, self._unsaved.values()))

    def add(self, message: Message) -> list[Message]:
        """Gives the whole batch, without its marks, if this hop completes it."""
        assert message.batch, "it is part of a batch"
        id, is_last = message.batch
        self._unsaved[id].append(message)
        if not is_last:
            return []
        batch = [self._codec.envelope(self._state.pop(_key(id, place))) for place in range(self._saved.pop(id, 0))]
        batch += self._unsaved.pop(id)
        for hop in batch:
            hop.batch = None
        return batch

    def save(self) -> None:
        for id, messages in self._unsaved.items():
            for message in messages:
                self._state.set(_key(id, self._saved[id]), self._codec.encode(message))
                self._saved[id] += 1
        self._unsaved.clear()


def _key(id: str, place: int) -> bytes:
    return StateKind.ARRIVING + id.encode() + ordered(place)
