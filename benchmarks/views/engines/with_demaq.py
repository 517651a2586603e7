"""Demaq, embedded. Each batch is on disk before `change` returns."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import demaq
from benchmarks.views.engines.serving import Engine, serve
from benchmarks.views.workloads import APPS, Batch


class DemaqEngine(Engine):
    """The Demaq engine runs the workload's application through the Python API."""

    def __init__(self, workload: str, folder: Path) -> None:
        self._app = demaq.open(APPS / f"{workload}.dq", folder)
        self._app.drain()  # A view is maintained only once it has been filled.

    def prepare(self, batch: Batch) -> dict[str, Any]:
        return change_arguments(batch)

    def apply(self, prepared: dict[str, Any]) -> None:
        self._app.change(**prepared)

    def rows(self, view: str) -> Iterable[tuple]:
        return map(plain_row, self._app.rows(view))


def change_arguments(batch: Batch) -> dict[str, Any]:
    """The arguments of `App.change`. A row to remove is named by its id, if it has one."""
    return {
        "remove": {name: [_key(old) for old, _ in changes if old] for name, changes in batch.items()},
        "add": {name: [_typed(new) for _, new in changes if new] for name, changes in batch.items()},
    }


def plain_row(row: Mapping[str, Any]) -> tuple:
    """A row of an output view, as the workloads have it."""
    return tuple(int(Decimal(value) * 100) if column == "amount" else value for column, value in row.items())


def _key(row: Any) -> dict[str, Any]:
    return {"id": row.id} if "id" in row._fields else row._asdict()


def _typed(row: Any) -> dict[str, Any]:
    values = row._asdict()
    for column in values.keys() & {"at", "ends"}:
        values[column] = datetime.fromtimestamp(values[column], UTC)
    if "amount" in values:
        values["amount"] = Decimal(values["amount"]).scaleb(-2)
    return values


if __name__ == "__main__":
    serve(DemaqEngine)
