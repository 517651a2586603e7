"""Seeded changes to relations. The peers' environment imports this module, so it needs only the standard library.

Rows hold strings and integers, which every engine has: an amount is in cents, and a time in seconds since 1970.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

APPS = Path(__file__).with_name("apps")

_CLOSED, _BID_TIME, _OPEN = 1_000_000_000, 2_000_000_000, 4_000_000_000
"""An auction ends long ago or far ahead, so a bid has the same fate whichever clock gives it its time."""
_LOADING_BATCH = 2_000
_USERS = 10_000
_INCREMENT_CENTS = 50


class Item(NamedTuple):
    """An item is a row of `Items`."""

    id: str
    name: str
    ends: int


class Bid(NamedTuple):
    """A bid is a row of `Bids`."""

    user: str
    item: str
    amount: int
    at: int
    id: str


class Edge(NamedTuple):
    """An edge is a row of `Edges`."""

    source: int
    target: int


class Change(NamedTuple):
    """A change adds a row, removes one, or replaces one by another with the same key."""

    old: Any
    new: Any


Batch = dict[str, list[Change]]
"""The changes of one step by relation, with at most one for each key."""


def size_of(batches: list[Batch]) -> int:
    return sum(len(changes) for batch in batches for changes in batch.values())


class Relation:
    """A relation holds rows by key, and collects their net changes."""

    def __init__(self) -> None:
        self.rows: dict[Hashable, Any] = {}
        self._before: dict[Hashable, Any] = {}

    def put(self, key: Hashable, row: tuple) -> None:
        self._before.setdefault(key, self.rows.get(key))
        self.rows[key] = row

    def remove(self, key: Hashable) -> None:
        self._before.setdefault(key, self.rows.pop(key))

    def take_changes(self) -> list[Change]:
        before, self._before = self._before, {}
        return [Change(old, new) for key, old in before.items() if old != (new := self.rows.get(key))]


class TableWorkload(ABC):
    """A workload of tables makes the initial rows, and then batches of changes to them."""

    name: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]
    """The views that are compared."""

    def __init__(self, **relations: Relation) -> None:
        self._random = random.Random(1)
        self._relations = relations

    def initial_batches(self) -> Iterator[Batch]:
        for count, _ in enumerate(self._load(), 1):
            if count % _LOADING_BATCH == 0:
                yield self._take_batch()
        if batch := self._take_batch():
            yield batch

    def batches(self, count: int, size: int) -> list[Batch]:
        """Changes to one key merge, so a batch may hold a few less than `size`."""
        batches = []
        for _ in range(count):
            for _ in range(size):
                self._change()
            batches.append(self._take_batch())
        return [batch for batch in batches if batch]

    def _take_batch(self) -> Batch:
        return {name: changes for name, relation in self._relations.items() if (changes := relation.take_changes())}

    def _pop_any(self, keys: list[Any]) -> Any:
        place = self._random.randrange(len(keys))
        keys[place], keys[-1] = keys[-1], keys[place]
        return keys.pop()

    @abstractmethod
    def _load(self) -> Iterator[None]:
        """Adds the initial rows, and yields after each."""

    @abstractmethod
    def _change(self) -> None: ...


class Auction(TableWorkload):
    """The auction has random ids, and each change concerns a random item.

    Of 100 changes, 5 add, replace or remove an item, 10 withdraw a bid if that is allowed, and the others are bids.
    Half of the bids raise the item's price, and a sixth tie with it. A tenth of the auctions have closed.
    """

    name = "auction"
    outputs = ("Winners", "Unsold")

    def __init__(self, items: int, bids: int, *, withdraws: bool = True) -> None:
        self._items, self._bids = Relation(), Relation()
        super().__init__(Items=self._items, Bids=self._bids)
        self.item_ids = [self._new_id() for _ in range(items)]
        self._prices = dict.fromkeys(self.item_ids, 10 * _INCREMENT_CENTS)
        self._bid_ids: list[str] = []
        self._initial_bids = bids
        self._withdraws = withdraws

    @classmethod
    def of_rows(cls, rows: int) -> "Auction":
        """An auction that starts with this many rows, a tenth of them items."""
        items = max(1, rows // 10)
        return cls(items, rows - items)

    def views(self) -> dict[str, set[tuple]]:
        """Computes the outputs from scratch."""
        items, highest = self._items.rows, {}
        valid = [bid for bid in self._bids.rows.values() if bid.item in items and bid.at < items[bid.item].ends]
        for bid in valid:
            highest[bid.item] = max(bid.amount, highest.get(bid.item, 0))
        return {
            "Winners": {(bid.user, bid.item, bid.amount) for bid in valid if bid.amount == highest[bid.item]},
            "Unsold": {(item.id, item.name) for item in items.values() if item.id not in highest},
        }

    def _load(self) -> Iterator[None]:
        for id in self.item_ids:
            yield self._offer(id)
        for _ in range(self._initial_bids):
            yield self._bid()

    def _change(self) -> None:
        draw = self._random.random()
        if draw < 0.05:
            id = self._random.choice(self.item_ids)
            if id in self._items.rows and draw < 0.015:
                self._items.remove(id)
            else:
                self._offer(id)
        elif draw < 0.15 and self._withdraws and self._bid_ids:
            self._bids.remove(self._pop_any(self._bid_ids))
        else:
            self._bid()

    def _offer(self, id: str) -> None:
        ends = (_CLOSED if self._random.random() < 0.1 else _OPEN) + self._random.randrange(1_000_000)
        self._items.put(id, Item(id, f"Lot {id[:6]}", ends))

    def _bid(self) -> None:
        id, item, user = self._new_id(), self._random.choice(self.item_ids), f"user{self._random.randrange(_USERS)}"
        amount = self._prices[item] + self._random.randint(-2, 3) * _INCREMENT_CENTS
        self._prices[item] = max(amount, self._prices[item])
        self._bids.put(id, Bid(user, item, amount, _BID_TIME + self._random.randrange(1_000_000), id))
        self._bid_ids.append(id)

    def _new_id(self) -> str:
        return f"{self._random.getrandbits(64):016x}"


class Closure(TableWorkload):
    """The closure's graph has clusters of 25 nodes with about 30 random edges each, so that many have cycles.

    Half of the changes remove an edge, and half add one.
    """

    name = "closure"
    outputs = ("Paths",)

    _CLUSTER_NODES, _CLUSTER_EDGES = 25, 30

    def __init__(self, edges: int) -> None:
        self._edges = Relation()
        super().__init__(Edges=self._edges)
        self._size = edges
        self._clusters = max(1, edges // self._CLUSTER_EDGES)
        self._present: list[Edge] = []

    def _load(self) -> Iterator[None]:
        for _ in range(self._size):
            yield self._connect()

    def _change(self) -> None:
        if len(self._present) < self._size:
            self._connect()
        else:
            self._edges.remove(self._pop_any(self._present))

    def _connect(self) -> None:
        first = self._random.randrange(self._clusters) * self._CLUSTER_NODES
        nodes = range(first, first + self._CLUSTER_NODES)
        while (edge := Edge(*self._random.sample(nodes, 2))) in self._edges.rows:
            pass
        self._edges.put(edge, edge)
        self._present.append(edge)
