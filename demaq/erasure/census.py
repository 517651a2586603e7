"""Keeps the facts about the holdings in a scratch database, so that an erasure needs little memory."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator

from demaq.erasure.facts import Fact, Inspector, Role
from topology.erasure.holdings import Holding, Location, StoreKind
from topology.formats.messages import Message
from topology.formats.plan import Address

_TABLES = f"""
DROP TABLE IF EXISTS holdings;
DROP TABLE IF EXISTS facts;
CREATE TABLE holdings (serial INTEGER PRIMARY KEY, store INTEGER, key BLOB, number INTEGER, UNIQUE (store, key));
CREATE TABLE facts (holding INTEGER, {", ".join(Fact._fields)});
"""
_INDEXES = """
DELETE FROM facts WHERE holding NOT IN (SELECT serial FROM holdings);
CREATE INDEX facts_by_id ON facts (id);
CREATE INDEX facts_by_parent ON facts (parent);
CREATE INDEX facts_by_cause ON facts (cause);
CREATE INDEX facts_by_about ON facts (about);
"""
_ADD_FACT = f"INSERT INTO facts VALUES (?{', ?' * len(Fact._fields)})"
_ADD_LEADS = f"""
WITH linked AS (SELECT id FROM facts WHERE has_key OR cause IN leads)
INSERT OR IGNORE INTO leads
SELECT cause FROM facts
WHERE cause != '' AND (id IN linked OR parent IN linked OR id IN (SELECT id FROM facts WHERE about IN linked))
UNION SELECT id FROM facts WHERE has_key AND role = {Role.PACKED}
"""
_FIND_OTHER_KEYS = """
UPDATE facts SET has_other_key = 1
WHERE other_values != '[]' AND EXISTS (SELECT 1 FROM json_each(other_values) WHERE value IN keys)
"""
_AT_ONCE = 2000
_MAX_LEADS = 200_000
"""A slice with more causes has all messages inspected, so that the leads need not be in memory."""

_Store = tuple[StoreKind, Address | None, str]


class Census:
    """A census fills the table `facts`, whose rows have the fields of a `Fact` and the number of their `holding`.

    Most of a history has nothing to do with the slice, and is passed over. A message inherits its cause, so all that
    can stem from the slice has one of a few *leads*: the causes of the messages with the key, and the ids of packed
    ones. A pass that finds new leads may have missed something, and is repeated.
    """

    def __init__(self, scratch: sqlite3.Connection, inspector: Inspector, slicing: str) -> None:
        self._scratch = scratch
        self._inspector = inspector
        self._slicing = slicing
        self._stores: dict[_Store, int] = {}
        scratch.execute("CREATE TABLE leads (id TEXT PRIMARY KEY) WITHOUT ROWID")
        scratch.execute("CREATE TABLE keys (hash INTEGER PRIMARY KEY)")

    def take(self, holdings: Callable[[], Iterable[Holding]]) -> None:
        """Replaces the last census. A third pass passes over nothing, since a busy slice gives new leads each time."""
        if not any(self._read(holdings(), self._leads()) for _ in range(2)):
            self._read(holdings(), None)
        self._scratch.execute(_FIND_OTHER_KEYS)

    def locations(self, holdings: Iterable[int]) -> Iterator[Location]:
        stores, query = list(self._stores), "SELECT store, key, number FROM holdings WHERE serial = ?"
        for serial in holdings:
            store, key, number = self._scratch.execute(query, (serial,)).fetchone()
            place, task, queue = stores[store]
            yield Location(place, task, queue, key, number)

    def _leads(self) -> set[str] | None:
        leads = {id for (id,) in self._scratch.execute("SELECT id FROM leads LIMIT ?", [_MAX_LEADS])}
        return leads if len(leads) < _MAX_LEADS else None

    def _read(self, holdings: Iterable[Holding], leads: set[str] | None) -> bool:
        """Makes one pass, and tells whether it is complete."""
        self._scratch.executescript(_TABLES)
        inspector, stores = self._inspector, self._stores
        located, facts = list[tuple[object, ...]](), list[tuple[object, ...]]()
        for serial, (location, item) in enumerate(self._noting_keys(holdings)):
            is_stored = location.kind is StoreKind.HISTORY
            if leads is not None and is_stored and isinstance(item, Message) and inspector.is_unrelated(item, leads):
                continue
            located.append((serial, stores.setdefault(location[:3], len(stores)), location.key, location.number))
            if item is not None:
                facts += ((serial, *fact) for fact in inspector.facts(location.kind, item))
            if len(located) + len(facts) > _AT_ONCE:
                self._insert(located, facts)
        self._insert(located, facts)
        self._scratch.executescript(_INDEXES)
        changes = self._scratch.total_changes
        self._scratch.execute(_ADD_LEADS)
        return leads is None or self._scratch.total_changes == changes

    def _noting_keys(self, holdings: Iterable[Holding]) -> Iterator[Holding]:
        """Adds the hashes of the keys in the slicing to the table `keys`."""
        slicing, keys = self._slicing, set[str]()
        for holding in holdings:
            if isinstance(item := holding[1], Message) and slicing in item.keys:
                keys.add(item.keys[slicing])
                if len(keys) > _AT_ONCE:
                    self._insert_keys(keys)
            yield holding
        self._insert_keys(keys)

    def _insert_keys(self, keys: set[str]) -> None:
        self._scratch.executemany("INSERT OR IGNORE INTO keys VALUES (?)", zip(map(hash, keys)))
        keys.clear()

    def _insert(self, located: list[tuple[object, ...]], facts: list[tuple[object, ...]]) -> None:
        self._scratch.executemany("REPLACE INTO holdings VALUES (?, ?, ?, ?)", located)
        self._scratch.executemany(_ADD_FACT, facts)
        located.clear()
        facts.clear()
