"""Runs the compiled views of a program on a table store, without an engine."""

from collections import Counter
from contextlib import closing, contextmanager
from functools import partial

from msgspec import msgpack

from dqlang.tables.cells import column_converter
from dqlang.tables.schema import TableKind
from dqlang.views.interface import FILL_START
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from workers.store.database import Database
from workers.tables.store import TableStore


def compiled(source, folder, **options):
    (file := folder / "app.dq").write_text(source, encoding="utf-8")
    return CompiledApplication(load_application(file), **options)


@contextmanager
def opened(source, folder, max_rows=100_000, is_filled=True, **options):
    with closing(Database(folder / "data")) as database:
        views = Views(compiled(source, folder, **options), database, max_rows)
        while is_filled and not views.fill(100):
            pass
        yield views


class Views:
    """Rows are tuples of Python values. Only the strata up to the one that is being filled follow the steps."""

    def __init__(self, application, database, max_rows):
        self.tables, self.strata = application.application.tables, application.code.strata
        self.errors, self.maintainers = [], []
        self._database, self._max_rows = database, max_rows
        self._open([FILL_START] * len(self.strata))

    def _open(self, cursors):
        self._rows = self._database.store("home")
        self.store = TableStore(self._rows)
        self.maintainers = [
            stratum.open(self.table, lambda view, error: self.errors.append((view, error)), self._max_rows, cursor)
            for stratum, cursor in zip(self.strata, cursors, strict=True)
        ]

    def table(self, name, part=""):
        return self.store.table(f"{name}/1/{part}")

    def commit(self):
        saved = self.store.save()
        self._database.commit([self._rows])
        return saved

    def restart(self):
        self.commit()
        self._open(msgpack.decode(msgpack.encode([maintainer.cursor for maintainer in self.maintainers])))

    def fill(self, max_rows):
        filling = [maintainer for maintainer in self.maintainers if maintainer.cursor is not None]
        return not filling or (filling[0].fill(max_rows) and len(filling) == 1)

    def add(self, name, *rows):
        return self.step({name: Counter(rows)})

    def remove(self, name, *rows):
        return self.step({name: dict.fromkeys(rows, -1)})

    def step(self, weights):
        """Gives the changes of all tables."""
        changes = {name: self._write(name, rows) for name, rows in weights.items()}
        for maintainer in self.maintainers:
            maintainer.apply(changes)
            if maintainer.cursor is not None:
                break
        return {name: {self._values(name, row): n for row, n in rows.items()} for name, rows in changes.items()}

    def rows(self, name):
        return set(map(partial(self._values, name), dict(self.table(name).scan())))

    def codes(self):
        """The codes of the errors since the last call."""
        errors, self.errors = self.errors, []
        return [error.code for _, error in errors]

    def _write(self, name, weights):
        table, changes = self.table(name), {}
        converters = [column_converter(column).from_python for column in self.tables[name].columns]
        for values, weight in weights.items():
            row = tuple(convert(value) for convert, value in zip(converters, values, strict=True))
            is_counted, known = self.tables[name].kind is TableKind.HISTORY, table.get(row)
            if known is None:
                table.insert(row, weight if is_counted else 77)
            elif is_counted and known + weight:
                table.update(row, known + weight)
            else:
                table.delete(row)
            changes[row] = weight
        return changes

    def _values(self, name, row):
        columns = self.tables[name].columns
        return tuple(column_converter(column).to_python(cell) for column, cell in zip(columns, row, strict=True))
