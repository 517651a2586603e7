"""DuckDB, in memory and on one thread. It computes every view anew after each batch."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow

from benchmarks.views.engines.serving import Engine, serve
from benchmarks.views.workloads import Batch


class Program(NamedTuple):
    """A program has the columns of the relations, the columns that identify a row, and the queries of the views."""

    relations: dict[str, str]
    key: tuple[str, ...]
    views: dict[str, str]


_PROGRAMS = {
    "auction": Program(
        {
            "Items": "id VARCHAR, name VARCHAR, ends BIGINT",
            "Bids": 'user VARCHAR, item VARCHAR, amount BIGINT, "at" BIGINT, id VARCHAR',
        },
        ("id",),
        {
            "Valid": 'SELECT Bids.id, user, item, amount FROM Bids JOIN Items ON item = Items.id WHERE "at" < ends',
            "Highest": "SELECT item, max(amount) AS amount FROM Valid GROUP BY item",
            "Winners": "SELECT DISTINCT user, item, amount FROM Valid JOIN Highest USING (item, amount)",
            "Unsold": "SELECT id, name FROM Items ANTI JOIN Highest ON item = id",
        },
    ),
    "closure": Program(
        {"Edges": "source BIGINT, target BIGINT"},
        ("source", "target"),
        {
            "Paths": """
                WITH RECURSIVE found(source, target) AS (
                    SELECT source, target FROM Edges
                    UNION SELECT found.source, Edges.target FROM found JOIN Edges ON found.target = Edges.source)
                SELECT source, target FROM found"""
        },
    ),
}


class DuckDbEngine(Engine):
    """The DuckDB engine passes rows as Arrow tables, which is far faster than `executemany`."""

    def __init__(self, workload: str, _: Path) -> None:
        self._program = _PROGRAMS[workload]
        self._database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        for name, columns in self._program.relations.items():
            self._database.execute(f"CREATE TABLE {name}({columns})")

    def prepare(self, batch: Batch) -> dict[str, tuple[list[dict], list[dict]]]:
        return {
            name: ([old._asdict() for old, _ in changes if old], [new._asdict() for _, new in changes if new])
            for name, changes in batch.items()
        }

    def apply(self, prepared: dict[str, tuple[list[dict], list[dict]]]) -> None:
        database = self._database
        database.begin()
        for name, (removed, added) in prepared.items():
            if removed:
                matches = " AND ".join(f"{name}.{column} = removed.{column}" for column in self._program.key)
                database.register("removed", pyarrow.Table.from_pylist(removed))
                database.execute(f"DELETE FROM {name} USING removed WHERE {matches}")
            if added:
                database.from_arrow(pyarrow.Table.from_pylist(added)).insert_into(name)
        database.commit()
        for name, query in self._program.views.items():
            database.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")

    def rows(self, view: str) -> Iterable[tuple]:
        return self._database.table(view).fetchall()


if __name__ == "__main__":
    serve(DuckDbEngine)
