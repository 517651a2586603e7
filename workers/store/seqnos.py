"""The index of one slice or queue: the seqnos of its messages, in order."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from topology.formats.rows import IndexRow, decode_index_head, encode_index_head
from topology.formats.state import ordered
from workers.store.database import Store

PAGE_SIZE = 128

if TYPE_CHECKING:
    Run = array[int]
else:
    Run = array


class SeqnoList:
    """A seqno list is a sorted set whose size and ends are a few point reads away, however large it is.

    The head row holds the size, the newest seqnos, which for most slices is all of them, and the memos of summaries.
    Older seqnos stand in pages, each named by a bound: a page holds the seqnos above the previous page's bound, up to
    its own. A directory row lists the bounds. No page is empty.
    """

    __slots__ = ("_bounds", "_bounds_changed", "_changed_pages", "_name", "_store", "_tail", "memos", "size")

    def __init__(self, store: Store, name: bytes) -> None:
        self._store = store
        self._name = name
        head = store.get(IndexRow.HEAD + name)
        self.size, tail, self.memos = decode_index_head(head) if head else (0, b"", {})
        self._tail = array("q", tail)
        self._bounds: Run | None = None
        self._bounds_changed = False
        self._changed_pages: dict[int, Run] = {}

    def __iter__(self) -> Iterator[int]:
        for bound in self._directory():
            yield from self._page(bound)
        yield from self._tail

    def after(self, seqno: int) -> Iterable[int]:
        """The seqnos above one, which need not be in the list."""
        tail = self._tail
        at = bisect_right(tail, seqno)
        if at or self.size == len(tail):
            return tail[at:]
        bounds = self._directory()
        pages = map(self._page, bounds[bisect_right(bounds, seqno) :])
        return chain(chain.from_iterable(page[bisect_right(page, seqno) :] for page in pages), tail)

    def is_last_but_one(self, seqno: int) -> bool:
        """Whether exactly one seqno is above this one, which need not be in the list."""
        tail = self._tail
        if len(tail) > 1:
            return tail[-2] <= seqno < tail[-1]
        return sum(later > seqno for later in self.newest(2)) == 1

    def first(self) -> int:
        bounds = self._directory()
        return self._page(bounds[0])[0] if bounds else self._tail[0]

    def oldest(self, count: int) -> list[int]:
        return [seqno for _, seqno in zip(range(count), self, strict=False)]

    def newest(self, count: int) -> list[int]:
        """The last `count` seqnos, oldest first."""
        runs = [self._tail]
        missing = count - len(self._tail)
        for bound in reversed(self._directory() if missing > 0 else ()):
            runs.append(self._page(bound))
            missing -= len(runs[-1])
            if missing <= 0:
                break
        return [seqno for run in reversed(runs) for seqno in run][max(0, -missing) :]

    def append(self, seqno: int) -> None:
        """Adds a seqno above all that the list has ever held."""
        self._tail.append(seqno)
        self.size += 1
        if len(self._tail) >= 2 * PAGE_SIZE:
            self._split(self._tail)

    def add(self, seqno: int) -> None:
        run = self._run_for(seqno)
        if not _holds(run, seqno):
            insort(run, seqno)
            self.size += 1
            if len(run) >= 2 * PAGE_SIZE:
                self._split(run)

    def discard(self, seqno: int) -> None:
        run = self._run_for(seqno)
        if _holds(run, seqno):
            del run[bisect_left(run, seqno)]
            self.size -= 1
            if not self.size:
                self.memos = {}
            if not run and run is not self._tail:
                bounds = self._directory()
                del bounds[bisect_left(bounds, seqno)]
                self._bounds_changed = True

    def save(self) -> None:
        """Puts the changes into the store's overlay."""
        overlay = self._store.overlay
        head = encode_index_head((self.size, self._tail.tobytes(), self.memos)) if self.size or self.memos else None
        overlay[IndexRow.HEAD + self._name] = head
        if self._changed_pages:
            for bound, page in self._changed_pages.items():
                overlay[self._page_key(bound)] = page.tobytes() or None
            self._changed_pages.clear()
        if self._bounds_changed:
            overlay[IndexRow.DIRECTORY + self._name] = self._directory().tobytes() or None
            self._bounds_changed = False

    def delete(self) -> None:
        """Removes all its rows in the store's overlay."""
        pages = map(self._page_key, self._directory())
        self._store.overlay.update(dict.fromkeys([*pages, IndexRow.DIRECTORY + self._name, IndexRow.HEAD + self._name]))

    def _run_for(self, seqno: int) -> Run:
        """The page or the tail where the seqno belongs, to be changed."""
        bounds = self._directory()
        if not bounds or seqno > bounds[-1]:
            return self._tail
        bound = bounds[bisect_left(bounds, seqno)]
        return self._changed_pages.setdefault(bound, self._page(bound))

    def _split(self, run: Run) -> None:
        bounds, page = self._directory(), run[:PAGE_SIZE]
        del run[:PAGE_SIZE]
        self._changed_pages[page[-1]] = page
        insort(bounds, page[-1])
        self._bounds_changed = True

    def _directory(self) -> Run:
        if self._bounds is None:
            has_pages = self.size > len(self._tail)
            self._bounds = array("q", (has_pages and self._store.get(IndexRow.DIRECTORY + self._name)) or b"")
        return self._bounds

    def _page(self, bound: int) -> Run:
        if bound in self._changed_pages:
            return self._changed_pages[bound]
        return array("q", self._store.get(self._page_key(bound)) or b"")

    def _page_key(self, bound: int) -> bytes:
        return IndexRow.PAGE + ordered(bound) + self._name


def list_name(name: str, key: str) -> bytes:
    return f"{name}\0{key}".encode("utf-8", "surrogatepass")


def names_from(store: Store, first: bytes) -> Iterator[bytes]:
    """The names of the stored lists, in order."""
    return (name for name, _ in store.scan(IndexRow.HEAD, first))


def _holds(run: Run, seqno: int) -> bool:
    at = bisect_left(run, seqno)
    return at < len(run) and run[at] == seqno


class Lists:
    """The seqno lists of a task. Each is read from the store when it is first used."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded: defaultdict[str, dict[str, SeqnoList]] = defaultdict(dict)
        self.unsaved: set[SeqnoList] = set()

    def get(self, name: str, key: str) -> SeqnoList:
        """Queues and slicings share one set of names, and no slice has the key "", so a queue's list takes that."""
        seqnos = self._loaded[name].get(key)
        if seqnos is None:
            seqnos = self._loaded[name][key] = SeqnoList(self._store, list_name(name, key))
        return seqnos

    def save(self, room: int) -> None:
        """Keeps at most `room` lists at hand. The slicing that has the most is dropped first, and spares the others."""
        for seqnos in self.unsaved:
            seqnos.save()
        self.unsaved.clear()
        while sum(map(len, self._loaded.values())) > room:
            max(self._loaded.values(), key=len).clear()
