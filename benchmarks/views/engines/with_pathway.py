"""Pathway, in memory and with one worker thread. A subscriber keeps the output views, so that they can be read."""

import os
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import pathway as pw

from benchmarks.views.engines.serving import Engine, serve
from benchmarks.views.workloads import Batch

_END = "end"
"""The relation of a row that ends each batch. Pathway reports the end of a commit only if an output has changed."""


class Input(pw.Schema):
    """An input holds the rows of all relations, since a commit is atomic only within one connector."""

    relation: str = pw.column_definition(primary_key=True)
    step: int = pw.column_definition(default_value=0)


class AuctionInput(Input):
    """The auction's input has the columns of `Items` and of `Bids`."""

    key: str = pw.column_definition(primary_key=True, default_value="")
    name: str = pw.column_definition(default_value="")
    ends: int = pw.column_definition(default_value=0)
    user: str = pw.column_definition(default_value="")
    item: str = pw.column_definition(default_value="")
    amount: int = pw.column_definition(default_value=0)
    at: int = pw.column_definition(default_value=0)


class ClosureInput(Input):
    """The closure's input has the columns of `Edges`."""

    source: int = pw.column_definition(primary_key=True, default_value=0)
    target: int = pw.column_definition(primary_key=True, default_value=0)


def auction(rows: pw.Table) -> dict[str, pw.Table]:
    items = rows.filter(pw.this.relation == "Items").select(item=pw.this.key, name=pw.this.name, ends=pw.this.ends)
    bids = rows.filter(pw.this.relation == "Bids").select(pw.this.user, pw.this.item, pw.this.amount, pw.this.at)
    valid = (
        bids.join(items, pw.left.item == pw.right.item, id=pw.left.id)
        .select(pw.left.user, pw.left.item, pw.left.amount, is_in_time=pw.left.at < pw.right.ends)
        .filter(pw.this.is_in_time)
    )
    highest = valid.groupby(pw.this.item).reduce(pw.this.item, amount=pw.reducers.max(pw.this.amount))
    leading = valid.join(highest, pw.left.item == pw.right.item, pw.left.amount == pw.right.amount)
    unsold = items.with_id_from(pw.this.item).difference(highest)
    return {
        "Winners": _distinct(leading.select(pw.left.user, pw.left.item, pw.left.amount)),
        "Unsold": unsold.select(pw.this.item, pw.this.name),
    }


def closure(rows: pw.Table) -> dict[str, pw.Table]:
    def extend(paths: pw.Table, edges: pw.Table) -> dict[str, pw.Table]:
        longer = paths.join(edges, pw.left.target == pw.right.source).select(pw.left.source, pw.right.target)
        return {"paths": _distinct(edges.concat_reindex(longer))}

    edges = rows.filter(pw.this.relation == "Edges").select(pw.this.source, pw.this.target)
    return {"Paths": pw.iterate(extend, paths=pw.iterate_universe(_distinct(edges)), edges=edges).paths}


def _distinct(table: pw.Table) -> pw.Table:
    return table.groupby(*table).reduce(*table)


_PROGRAMS = {"auction": (AuctionInput, auction), "closure": (ClosureInput, closure)}


class _Connector(pw.io.python.ConnectorSubject):
    """The connector is fed by the engine's caller, so its own thread only keeps it open."""

    def run(self) -> None:
        threading.Event().wait()


class PathwayEngine(Engine):
    """The Pathway engine commits each batch, and waits until every output has reached the batch's time."""

    def __init__(self, workload: str, _: Path) -> None:
        os.environ["PATHWAY_THREADS"] = "1"
        pw.set_license_key(None)  # Without a key and a monitoring server, Pathway sends no telemetry.
        pw.set_monitoring_config(server_endpoint=None)
        schema, program = _PROGRAMS[workload]
        self._connector = _Connector(session_type="upsert")
        rows = pw.io.python.read(self._connector, schema=schema, autocommit_duration_ms=None)
        outputs = program(rows) | {_END: rows.filter(pw.this.relation == _END).select(pw.this.step)}
        tagged = [_tagged(name, table) for name, table in outputs.items()]
        self._views: dict[str, Counter[tuple]] = defaultdict(Counter)
        self._ended: SimpleQueue[int] = SimpleQueue()
        self._step = 0
        pw.io.subscribe(pw.Table.concat_reindex(*tagged), self._on_change, on_time_end=self._on_time_end)
        threading.Thread(target=_run, daemon=True).start()

    def prepare(self, batch: Batch) -> list[tuple[bool, dict[str, Any]]]:
        """An upsert replaces the row that has its key. The column `id` is renamed, since Pathway reserves that name."""
        prepared = []
        for name, changes in batch.items():
            for old, new in changes:
                values = {
                    "key" if column == "id" else column: value for column, value in (new or old)._asdict().items()
                }
                prepared.append((new is not None, values | {"relation": name}))
        return prepared

    def apply(self, prepared: list[tuple[bool, dict[str, Any]]]) -> None:
        upsert, delete = self._connector.next, self._connector.delete
        for is_upsert, values in prepared:
            (upsert if is_upsert else delete)(**values)
        self._step += 1
        upsert(relation=_END, step=self._step)
        self._connector.commit()
        while self._ended.get() < self._step:
            pass

    def rows(self, view: str) -> Iterable[tuple]:
        return self._views[view].elements()

    def _on_change(self, key: pw.Pointer, row: dict[str, Any], time: int, is_addition: bool) -> None:
        counts, values = self._views[row["view"]], row["values"]
        counts[values] += 1 if is_addition else -1
        if not counts[values]:
            del counts[values]

    def _on_time_end(self, time: int) -> None:
        self._ended.put(max((step for (step,) in self._views[_END]), default=0))


def _tagged(name: str, table: pw.Table) -> pw.Table:
    return table.select(view=name, values=pw.declare_type(tuple, pw.make_tuple(*table)))


def _run() -> None:
    """Ends the process if Pathway fails, since the caller would wait for ever."""
    try:
        pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
    except Exception:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    serve(PathwayEngine)
