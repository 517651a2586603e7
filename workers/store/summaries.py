"""Keeps the summaries and the indexes that compiled rules ask for. All are caches of what the messages hold."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.runtime.summaries import Derived, Index, State, Summary
from topology.formats.messages import Message
from workers.store.database import Store
from workers.store.seqnos import Lists, SeqnoList, list_name, names_from


class SummaryStore:
    """A summary store keeps each state with its list of seqnos, as a memo of the last seqno that it covers.

    An append only needs catching up, which may wait. A removal must be applied at once, or drop the memo.
    """

    def __init__(self, lists: Lists, load: Callable[[int], Message], derived: Iterable[Derived]) -> None:
        self._lists = lists
        self._load = load
        self._by_digest = {each.digest: each for each in derived if isinstance(each, Summary)}
        self._by_name: defaultdict[str, list[Summary]] = defaultdict(list)
        for summary in self._by_digest.values():
            self._by_name[summary.name].append(summary)
        self.names = frozenset(self._by_name)
        self._current: dict[int, dict[str, State]] = {digest: {} for digest in self._by_digest}
        """The states that are up to date, by the summary's digest and the slice's key."""
        self.cached_bytes = 0

    def state(self, summary: Summary, key: str, ev: Evaluation) -> State:
        state = self._current[summary.digest].get(key)
        return self._caught_up(summary, key, self._lists.get(summary.name, key), ev) if state is None else state

    def changed(self, name: str, key: str) -> None:
        for summary in self._by_name[name]:
            self._current[summary.digest].pop(key, None)

    def refresh(self, name: str, key: str, ev: Evaluation) -> None:
        """Adds the trigger to each summary while its tree is at hand.

        An error, or a longer way to catch up, is left to the rule that asks for the summary.
        """
        seqnos = self._lists.get(name, key)
        for summary in self._by_name[name]:
            if seqnos.size > summary.max_messages or key in self._current[summary.digest]:
                continue
            memo = seqnos.memos.get(summary.digest)
            if seqnos.size == 1 or (memo and seqnos.is_last_but_one(memo[0])):
                try:
                    self._caught_up(summary, key, seqnos, ev)
                except XQueryError:
                    continue

    def take_out(self, seqnos: SeqnoList, message: Message) -> None:
        for digest, memo in list(seqnos.memos.items()):
            if message.seqno <= memo[0]:
                del seqnos.memos[digest]
                summary = self._by_digest.get(digest)
                with suppress(XQueryError):
                    if summary and (kept := summary.removed(memo, message)):
                        seqnos.memos[digest] = kept

    def forget(self) -> None:
        for states in self._current.values():
            states.clear()
        self.cached_bytes = 0

    def _caught_up(self, summary: Summary, key: str, seqnos: SeqnoList, ev: Evaluation) -> State:
        if seqnos.size > summary.max_messages:
            return summary.over(map(self._load, seqnos), ev)
        covered, state = seqnos.memos.get(summary.digest) or (0, summary.empty)
        before = covered
        try:
            for seqno in seqnos.after(covered):
                if summary.is_final(state):
                    break
                state, covered = summary.added(state, self._load(seqno), ev), seqno
        finally:
            weight = summary.weight(state)
            if covered != before and weight is not None:
                self._remember(seqnos, summary, covered, state)
        if weight is not None:
            self._current[summary.digest][key] = state
            self.cached_bytes += weight + len(key)
        return state

    def _remember(self, seqnos: SeqnoList, summary: Summary, covered: int, state: State) -> None:
        if summary.digest not in seqnos.memos:  # Then the application has changed, if there are others.
            seqnos.memos = {digest: memo for digest, memo in seqnos.memos.items() if digest in self._by_digest}
        seqnos.memos[summary.digest] = (covered, state)
        self._lists.unsaved.add(seqnos)


class Indexes:
    """The indexes of a task, each a list of seqnos for each value.

    A list may hold too many, since the rule tests each message.
    """

    def __init__(self, lists: Lists, load: Callable[[int], Message], derived: Iterable[Derived]) -> None:
        self._lists = lists
        self._load = load
        self.by_queue: dict[str, list[Index]] = {}
        for index in derived:
            if isinstance(index, Index):
                self.by_queue.setdefault(index.name, []).append(index)

    def seqnos(self, index: Index, entries: Iterable[str], ev: Evaluation) -> list[int]:
        self.catch_up(index, ev)
        return sorted({seqno for entry in entries for seqno in self._list(index, entry)})

    def catch_up(self, index: Index, ev: Evaluation) -> None:
        progress = self._list(index, "")
        covered, _ = progress.memos.get(index.digest) or (0, None)
        for seqno in self._lists.get(index.name, "").after(covered):
            for entry in index.entries(self._load(seqno), ev):
                self._changing(index, entry).add(seqno)
            self._changing(index, "").memos = {index.digest: (seqno, None)}

    def take_out(self, message: Message) -> None:
        for index in self.by_queue[message.queue]:
            covered, _ = self._list(index, "").memos.get(index.digest) or (0, None)
            for entry in index.entries(message, None) if message.seqno <= covered else ():
                self._changing(index, entry).discard(message.seqno)

    def discard(self, index: Index, entries: Iterable[str], seqnos: Collection[int]) -> None:
        for entry in entries:
            for seqno in seqnos:
                self._changing(index, entry).discard(seqno)

    def _list(self, index: Index, entry: str) -> SeqnoList:
        return self._lists.get(index.name, _key_prefix(index) + entry)

    def _changing(self, index: Index, entry: str) -> SeqnoList:
        self._lists.unsaved.add(seqnos := self._list(index, entry))
        return seqnos


class FormerIndexes:
    """The lists of the indexes that earlier versions of the rules asked for, which are removed bit by bit."""

    def __init__(self, store: Store, queues: Iterable[str], derived: Iterable[Derived]) -> None:
        self._store = store
        current = [list_name(index.name, _key_prefix(index)) for index in derived if isinstance(index, Index)]
        self._gaps: list[tuple[bytes, bytes]] = []
        """The ranges of names that lie between those of the current indexes, and hold a list."""
        for queue in queues:
            start, end = list_name(queue, "\0"), list_name(queue, "\1")
            for prefix in [*sorted(prefix for prefix in current if start < prefix < end), end]:
                if next(names_from(store, start), prefix) < prefix:
                    self._gaps.append((start, prefix))
                start = prefix + b"\xff"

    def __bool__(self) -> bool:
        return bool(self._gaps)

    def remove(self, limit: int) -> None:
        """Removes up to `limit` lists. An index's progress sorts first, so one that comes back is built anew."""
        start, end = self._gaps.pop()
        for count, name in enumerate(names_from(self._store, start)):
            if name >= end:
                return
            if count == limit:
                self._gaps.append((name, end))
                return
            SeqnoList(self._store, name).delete()


def _key_prefix(index: Index) -> str:
    """No slice has a key that starts with NUL."""
    return f"\0#{index.digest:x} "
