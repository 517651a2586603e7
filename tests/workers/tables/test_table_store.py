"""The table store, against a dict, with a cache that holds a few rows."""

import random
from contextlib import closing
from itertools import islice

import pytest
from msgspec import msgpack

from dqlang.tables.schema import TableKind
from topology.formats.tables import CATALOG, VERSION, TableEntry, TableStatus, Version
from workers.store.database import Database
from workers.tables import cursor
from workers.tables.store import TableStore

ID = "T/1"
CELLS = ["\x01", "a", "a b", "ab", "b", "é", "\U0010ffff"]
ACCESSES = [((), None), ((0,), None), ((1,), None), ((2, 0), None), ((1, 0), None), ((0, 1, 2), None), ((2, 1), None)]
ACCESSES += [((), 2), ((0,), 1), ((1,), 2), ((1,), 0), ((2,), 1)]


def matches(rows, where):
    return sorted(row for row in rows if all(row[column] == cell for column, cell in where.items()))


class Model:
    """A model runs random operations on a home's store and on a replica's, and compares both with dicts."""

    def __init__(self, folder, seed):
        self.random, self.folder = random.Random(seed), folder
        self.cache_bytes = self.random.choice([3_000, 200_000, 10**8])
        self.rows, self.saved, self.committed, self.log, self.held = {}, {}, {}, [], []
        self.database = Database(folder)
        self.open()
        self.home.table(CATALOG).insert(("T",), TableEntry(ID, TableKind.CLIENT, (), "", TableStatus.READY))
        self.home.table(VERSION).insert(("",), Version())
        self.home.table(ID + "0").insert(("a", "a", "a"), 1)
        self.commit()

    def open(self):
        self.stores = [self.database.store(name) for name in ("home", "replica")]
        self.home, self.replica = (TableStore(store, self.cache_bytes) for store in self.stores)
        self.table, self.indexes = self.home.table(ID), {}

    def reopen(self):
        self.database.close()
        self.database, self.held = Database(self.folder), []
        self.rows, self.saved, self.log = dict(self.committed), dict(self.committed), []
        self.open()

    def row(self):
        return tuple(self.random.choices(CELLS, k=3))

    def where(self):
        row = self.row()
        return {column: row[column] for column in self.random.sample(range(3), self.random.randint(0, 3))}

    def write(self):
        keeps = self.random.choice([0.1, 0.5, 0.9])
        for _ in range(self.random.choice([1, 5, 150])):
            row, value = self.row(), self.random.choice([1, 2, 1000, [1, 2]])
            assert self.random.random() < 0.5 or self.table.get(row) == self.rows.get(row)
            if self.random.random() < keeps:
                (self.table.update if row in self.rows else self.table.insert)(row, value)
                self.rows[row] = value
            elif self.rows.pop(row, None):
                self.table.delete(row)
        assert self.table.size == len(self.rows)

    def save(self):
        changes = self.home.save()
        found = {tuple(key.decode().split("\0")[1:]): value for key, value in changes if key.startswith(b"T/1\0")}
        differing = (row for row in self.rows | self.saved if self.rows.get(row) != self.saved.get(row))
        assert found == {row: msgpack.encode(self.rows[row]) if row in self.rows else None for row in differing}
        self.saved = dict(self.rows)
        self.log += changes

    def commit(self):
        self.save()
        for change in self.log:
            self.replica.restore(*change)
        self.replica.save()
        self.database.commit(self.stores)
        self.committed, self.log = dict(self.rows), []

    def ask(self):
        columns, by = access = self.random.choice(ACCESSES)
        self.indexes[access] = self.table.index(columns) if by is None else self.table.ordered(columns, by)

    def retire(self):
        self.home.retire_unused_indexes()

    def build(self):
        self.random.choice([self.home, self.replica]).build_indexes(self.random.choice([1, 30, 1000]))

    def look_up(self):
        for (columns, by), index in self.indexes.items():
            key, count = self.row()[: len(columns)], self.random.choice([1, 20, 1000])
            expected = matches(self.rows, dict(zip(columns, key, strict=True)))
            if by is None:
                outer = iter(index.rows(key))
                first = list(islice(outer, count))
                assert count == 1 or sorted(index.rows(key)) == sorted([*first, *outer]) == expected
                assert set(first) <= set(expected) and bool(first) == bool(expected)
                continue
            after, reverse = self.random.choice([None, None, *CELLS[:2]]), self.random.random() < 0.5
            found = list(islice(index.rows(key, after, reverse), count))
            cells = sorted((row[by] for row in expected if after is None or row[by] > after), reverse=reverse)
            assert [row[by] for row in found] == cells[:count] and len(set(found) & set(expected)) == len(found)

    def scan(self):
        after, where = self.random.choice([None, self.row()]), self.where()
        assert list(self.table.scan(after)) == sorted(item for item in self.rows.items() if item[0] > (after or ()))
        assert sorted(self.table.matching(where)) == matches(self.rows, where)

    def read_snapshots(self):
        self.held = [*self.held[-2:], (self.random.choice([self.home, self.replica]).snapshot(), self.committed)]
        for snapshot, rows in self.held:
            where, row = self.where(), self.row()
            after = self.random.choice([None, row, row[:1]])
            assert list(snapshot.rows("T", where, after)) == [r for r in matches(rows, where) if r > (after or ())]
            assert snapshot.count("T") == len(rows) and snapshot.contains("T", row) == (row in rows)

    def drop(self):
        while not self.home.drop(ID, 40):
            if self.random.random() < 0.5:
                self.log += self.home.save()
        self.log += self.home.save()
        self.rows, self.saved, self.indexes = {}, {}, {}
        self.commit()
        assert self.home.ids() == [CATALOG, VERSION, ID + "0"]
        assert not [key for key, _ in self.stores[0].scan(b"") if key[1:].split(b"\0")[0] == ID.encode()]


@pytest.mark.parametrize("seed", range(12))
def test_the_store_agrees_with_a_dict(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(cursor, "_RECENT_KEYS", 8)
    model = Model(tmp_path, seed)
    weights = {"write": 30, "look_up": 30, "save": 5, "commit": 10, "ask": 8, "build": 12, "scan": 4}
    weights |= {"read_snapshots": 8, "retire": 1, "reopen": 1, "drop": 0.3}
    try:
        for operation in model.random.choices(list(weights), list(weights.values()), k=400):
            getattr(model, operation)()
    finally:
        model.database.close()


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def test_the_version_is_saved_last(database):
    tables = TableStore(database.store(None))
    tables.table(VERSION).insert(("",), Version(1, 2))
    tables.table(ID).insert((), 7)
    assert tables.save() == [(b"T/1", b"\x07"), (b"/version\0", b"\x92\x01\x02")]
    assert list(tables.table(ID).scan()) == [((), 7)] and tables.save() == []
