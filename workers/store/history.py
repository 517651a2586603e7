"""A task's message history: the messages by seqno, and an index for each slice and each queue."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import ClassVar, overload
from weakref import WeakSet

from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import XQueryError, suggestion
from dqlang.runtime.summaries import Derived, Index
from topology.formats.codec import Codec
from topology.formats.messages import DYNAMIC, Message
from topology.formats.rows import RowKind
from topology.formats.state import ordered
from topology.messages.retries import with_failed_message
from topology.model.application import Application
from topology.units import MEBIBYTE
from workers.store.database import Store
from workers.store.seqnos import Lists, SeqnoList
from workers.store.summaries import Indexes, SummaryStore

# What all tasks of a process may keep in memory together.
_CACHED_LISTS = 40_000
_CACHED_MESSAGE_BYTES = 24 * MEBIBYTE
_CACHED_SUMMARY_BYTES = 128 * MEBIBYTE
_MESSAGE_OVERHEAD_BYTES = 1000
_NEAR_THE_END = 256

Change = tuple[Message, bytes | None]
"""A message with its new record, or with `None` if it has left the history. It may then lack its body."""


class History:
    """A history holds the admitted messages of one task, and finds them by queue, slice, index or seqno."""

    _sharing_memory: ClassVar["WeakSet[History]"] = WeakSet()

    def __init__(
        self,
        store: Store,
        codec: Codec,
        application: Application,
        stored: Collection[str],
        derived: Collection[Derived] = (),
    ) -> None:
        """Holds the queues in `stored`, and keeps the summaries and indexes in `derived`."""
        self._store = store
        self._codec = codec
        self._slicings = application.slicings
        queues = application.queues.values()
        self._originals = {queue.name for queue in queues if queue.copy_slicings}
        """The queues whose messages stay for as long as their copies are in slices."""
        self._copies = {queue.name for queue in queues if queue.original}
        self._own_slicings = {q.name: q.slicings for q in queues if q.copy_slicings or q.original}
        """For both of those: a message has the keys of its original and all copies, but is only in these slicings."""
        self.stored = frozenset(stored)
        self.changes: list[Change] = []
        """Since the last `save`, in order."""
        self.cut_bytes = 0
        """Roughly the size of all messages that have so far left the history or a slice."""
        self.before_leaving: Callable[[Message, Collection[str] | None], None] | None = None
        """Is given each message that is about to leave these slicings or, with `None`, the history."""
        self._lists = Lists(store)
        self._index = self._lists.get
        self._summaries = SummaryStore(self._lists, self._load, derived)
        self._searches = Indexes(self._lists, self._load, derived)
        self.summary = self._summaries.state
        names = {each.name for each in derived}
        self.digested = {name for name, queue in application.queues.items() if names & {name, *queue.slicings}}
        """The queues whose messages `digest` has a use for."""
        self._messages: dict[int, Message] = {}
        self._message_bytes = 0
        if self.stored:
            self._sharing_memory.add(self)

    def slice(self, slicing: str, key: str) -> "Messages":
        if slicing not in self._slicings:
            raise XQueryError("DQST0001", f"there is no slicing {slicing}{suggestion(slicing, self._slicings)}")
        return Messages(self._index(slicing, key), self._load)

    def queue(self, name: str) -> "Messages":
        return Messages(self._index(name, ""), self._load)

    def dynamic_queue(self, name: str) -> "Messages":
        return Messages(self._index(DYNAMIC, name), self._load) if name else Messages(self._index("", ""), self._load)

    def with_seqnos(self, seqnos: Iterable[int]) -> list[Message]:
        """Those of them that are in the history."""
        return [message for seqno in dict.fromkeys(seqnos) if (message := self.find(seqno))]

    def indexed(self, index: Index, entries: Collection[str], ev: Evaluation) -> list[Message]:
        seqnos = self._searches.seqnos(index, entries, ev)
        messages = self.with_seqnos(seqnos)
        if len(messages) < len(seqnos):  # A restore removes messages without computing their entries.
            self._searches.discard(index, entries, set(seqnos).difference(message.seqno for message in messages))
        return messages

    def digest(self, message: Message, ev: Evaluation) -> None:
        """Brings the summaries and indexes of the trigger's lists up to date, which saves parsing it again."""
        summaries = self._summaries
        if message.queue in summaries.names:
            summaries.refresh(message.queue, "", ev)
        for name, key in self.slices_of(message):
            if name in summaries.names:
                summaries.refresh(name, key, ev)
        for index in self._searches.by_queue.get(message.queue, ()):
            self._searches.catch_up(index, ev)

    def with_id(self, queue: str, id: str) -> Message | None:
        """Finds only what other tasks send changes for: a mirror, or a message whose copy is in a slice."""
        index = self._index(queue, id)
        return self._load(index.first()) if index.size else None

    def slices_of(self, message: Message) -> Iterable[tuple[str, str]]:
        """The slicings and keys of the slices that hold the message itself."""
        if not message.cut_from and message.queue not in self._own_slicings:
            return message.keys.items()
        own = self._own_slicings.get(message.queue, message.keys)
        return [entry for entry in message.keys.items() if entry[0] in own and entry[0] not in message.cut_from]

    def append(self, message: Message) -> None:
        """Adds a message whose seqno is the highest so far."""
        self._write(message)
        self._remember(message)
        lists, summaries = self._lists, self._summaries
        for name, key in self._indexes_of(message):
            seqnos = lists.get(name, key)
            seqnos.append(message.seqno)
            lists.unsaved.add(seqnos)
            if name in summaries.names:
                summaries.changed(name, key)

    def remove(self, seqno: int) -> None:
        """Takes a message out of its queue and all its slices, if it is still there."""
        if (message := self.find(seqno)) is not None:
            if self.before_leaving:
                self.before_leaving(message, None)
            for name, key in self._indexes_of(message):
                self._discard(name, key, message)
            if message.queue in self._searches.by_queue:
                self._searches.take_out(message)
            self._store.overlay[RowKind.MESSAGE + ordered(seqno)] = None
            self._messages.pop(seqno, None)
            self.cut_bytes += len(message.body) + _MESSAGE_OVERHEAD_BYTES
            if len(message.body) > _MESSAGE_OVERHEAD_BYTES and message.queue not in self._copies:
                # One rule may remove more than fits into memory. Only a copy's body is needed, to find its original.
                message = _without_bodies(message)
            self.changes.append((message, None))

    def shorten(self, slicing: str, key: str, length: int) -> None:
        """Cuts a slice down to its last `length` messages."""
        index = self._index(slicing, key)
        for seqno in index.oldest(index.size - length):
            self.leave(self._load(seqno), (slicing,))

    def leave(self, message: Message, slicings: Collection[str]) -> None:
        """Takes a message out of its slices in these slicings. If it is then in none, it leaves the history."""
        holding = dict(self.slices_of(message)) if message.queue in self._copies else message.keys
        if not holding.keys() - {DYNAMIC, *slicings, *message.cut_from}:
            self.remove(message.seqno)
            return
        if self.before_leaving:
            self.before_leaving(message, slicings)
        for slicing, key in self.slices_of(message):
            if slicing in slicings:
                self._discard(slicing, key, message)
        message = replace(message, cut_from=tuple(dict.fromkeys((*message.cut_from, *slicings))))
        if message.seqno in self._messages:
            self._messages[message.seqno] = message
        self.cut_bytes += len(message.body) + _MESSAGE_OVERHEAD_BYTES
        self._write(message)

    def put(self, message: Message) -> None:
        """Adds or replaces a message at any place in the history, as a restore does."""
        self._write(message)
        self._messages.pop(message.seqno, None)
        for name, key in self._indexes_of(message):
            seqnos = self._changing(name, key)
            seqnos.add(message.seqno)
            if seqnos.memos:
                seqnos.memos = {digest: memo for digest, memo in seqnos.memos.items() if memo[0] < message.seqno}
        for slicing in message.keys.keys() & message.cut_from:
            self._discard(slicing, message.keys[slicing], message)

    def find(self, seqno: int) -> Message | None:
        message = self._messages.get(seqno)
        if message is None and (record := self._store.get(RowKind.MESSAGE + ordered(seqno))):
            message = self._codec.message(record)
            self._remember(message)
        return message

    def save(self) -> list[Change]:
        """Brings the store's overlay up to date, and hands over the changes."""
        tasks = len(self._sharing_memory) or 1
        self._lists.save(_CACHED_LISTS // tasks)
        if self._summaries.cached_bytes * tasks > _CACHED_SUMMARY_BYTES:
            self._summaries.forget()
        if self._message_bytes * tasks > _CACHED_MESSAGE_BYTES:
            self._forget_messages()
        changes, self.changes = self.changes, []
        return changes

    def _indexes_of(self, message: Message) -> list[tuple[str, str]]:
        if not (message.cut_from or message.is_mirror or message.queue in self._own_slicings):
            return [(message.queue, ""), *message.keys.items()]  # The usual case, which is spared a call.
        indexes = [(message.queue, ""), *self.slices_of(message)]
        if message.is_mirror or message.queue in self._originals:
            indexes.append((message.queue, message.id))
        return indexes

    def _load(self, seqno: int) -> Message:
        message = self.find(seqno)
        assert message is not None, "an index lists only stored messages"
        return message

    def _write(self, message: Message) -> None:
        record = self._store.overlay[RowKind.MESSAGE + ordered(message.seqno)] = self._codec.encode(message)
        self.changes.append((message, record))

    def _remember(self, message: Message) -> None:
        self._message_bytes += len(message.body) + _MESSAGE_OVERHEAD_BYTES
        if self._message_bytes > _CACHED_MESSAGE_BYTES:
            self._forget_messages()
        self._messages[message.seqno] = message

    def _forget_messages(self) -> None:
        self._messages.clear()
        self._message_bytes = 0

    def _changing(self, name: str, key: str) -> SeqnoList:
        self._lists.unsaved.add(seqnos := self._index(name, key))
        if name in self._summaries.names:
            self._summaries.changed(name, key)
        return seqnos

    def _discard(self, name: str, key: str, message: Message) -> None:
        seqnos = self._changing(name, key)
        size = seqnos.size
        seqnos.discard(message.seqno)
        if seqnos.memos and seqnos.size < size:
            self._summaries.take_out(seqnos, message)


def _without_bodies(message: Message) -> Message:
    if failed := message.failed:
        message = with_failed_message(message, replace(failed, body=b""))
    return replace(message, body=b"")


class Messages(Sequence[Message]):
    """A slice or a queue, oldest first, read as it is used. Valid until the history changes."""

    __slots__ = ("_all", "_index", "_load")

    def __init__(self, index: SeqnoList, load: Callable[[int], Message]) -> None:
        self._index = index
        self._load = load
        self._all: list[int] | None = None

    def __len__(self) -> int:
        return self._index.size

    def __iter__(self) -> Iterator[Message]:
        return map(self._load, self._index)

    def since(self, seqno: int) -> Iterator[Message]:
        """Those with this seqno or a higher one."""
        return map(self._load, self._index.after(seqno - 1))

    def seqnos_below(self, bound: int | None) -> list[int]:
        return list(self._index if bound is None else takewhile(bound.__gt__, self._index))

    @overload
    def __getitem__(self, at: int) -> Message: ...
    @overload
    def __getitem__(self, at: slice) -> list[Message]: ...
    def __getitem__(self, at: int | slice) -> Message | list[Message]:
        size = self._index.size
        if isinstance(at, slice):
            wanted = range(size)[at]
            if wanted.step == 1 and wanted.stop == size:
                return list(map(self._load, self._index.newest(len(wanted))))
            return [self[place] for place in wanted]
        place = range(size)[at]
        if place == 0:
            return self._load(self._index.first())
        if size - place <= _NEAR_THE_END:
            return self._load(self._index.newest(size - place)[0])
        if self._all is None:
            self._all = list(self._index)
        return self._load(self._all[place])
