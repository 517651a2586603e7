"""Keeps the facts about all holdings in a scratch database, so that an erasure needs little memory."""

import sqlite3
from collections.abc import Iterable, Iterator

from demaq.erasure.facts import Fact, Inspector
from topology.erasure.holdings import Holding, Location, StoreKind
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
_AT_ONCE = 2000

_Store = tuple[StoreKind, Address | None, str]


class Census:
    """A census fills the table `facts`, whose rows have the fields of a `Fact` and the number of their `holding`."""

    def __init__(self, scratch: sqlite3.Connection, inspector: Inspector) -> None:
        self._scratch = scratch
        self._inspector = inspector
        self._stores: dict[_Store, int] = {}

    def take(self, holdings: Iterable[Holding]) -> None:
        """Replaces the last census."""
        self._scratch.executescript(_TABLES)
        stores, located, facts = self._stores, list[tuple[object, ...]](), list[tuple[object, ...]]()
        for serial, (location, item) in enumerate(holdings):
            located.append((serial, stores.setdefault(location[:3], len(stores)), location.key, location.number))
            if item is not None:
                facts += ((serial, *fact) for fact in self._inspector.facts(location.kind, item))
            if len(located) + len(facts) > _AT_ONCE:
                self._insert(located, facts)
        self._insert(located, facts)
        self._scratch.executescript(_INDEXES)

    def locations(self, holdings: Iterable[int]) -> Iterator[Location]:
        stores, query = list(self._stores), "SELECT store, key, number FROM holdings WHERE serial = ?"
        for serial in holdings:
            store, key, number = self._scratch.execute(query, (serial,)).fetchone()
            place, task, queue = stores[store]
            yield Location(place, task, queue, key, number)

    def _insert(self, located: list[tuple[object, ...]], facts: list[tuple[object, ...]]) -> None:
        self._scratch.executemany("REPLACE INTO holdings VALUES (?, ?, ?, ?)", located)
        self._scratch.executemany(_ADD_FACT, facts)
        located.clear()
        facts.clear()
