"""Indexes a table by values that are computed from its rows.

In `Payments($id, $at), Rates(xs:date($at), $rate)`, a new rate has to find the payments of its day. A private *key
table* holds each payment behind a hash of `xs:date($at)`. A delta rule still tests each row that it finds there.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import chain

from dqlang.errors import XQueryError
from dqlang.tables.keys import NO_CELL
from dqlang.tables.schema import Row
from dqlang.tables.storage import HostTable

_FAILED = "failed"
"""The hash of a row whose key cannot be computed. Each look-up finds it, since its matches have to fail."""


class KeyTable:
    """A key table has a row `(hash, *row)` for each row of its source that can be part of a match."""

    def __init__(self, source: HostTable, own: HostTable, keyed: Callable[[Iterable[Row]], Iterable[Row]]) -> None:
        """`keyed` puts the hashes before rows of the source, and leaves out those that match nothing."""
        self.source = source
        self._own = own
        self._keyed = keyed

    def update(self, rows: Iterable[Row]) -> list[Row]:
        """Brings some rows in line with the source. Returns its own changes, which `toggle` takes back."""
        source, own = self.source, self._own
        changed = [row for row in self._keyed(rows) if (source.get(row[1:]) is None) != (own.get(row) is None)]
        self.toggle(changed)
        return changed

    def toggle(self, rows: list[Row]) -> None:
        for row in rows:
            if self._own.get(row) is None:
                self._own.insert(row, 1)
            else:
                self._own.delete(row)

    def reader(self, columns: tuple[int, ...]) -> Callable[[Row], Iterator[Row]]:
        """Finds rows of the source by a hash, and by the cells of these columns."""
        index = self._own.index((0, *(column + 1 for column in columns)))
        return lambda key: (row[1:] for row in index.rows(key))

    def hash_of(self, row: Row) -> str:
        return next((found[0] for found in self._keyed([row])), NO_CELL)


def key_hash(*keys: str | XQueryError) -> str:
    cells = [key for key in keys if isinstance(key, str)]
    return blake2b("\0".join(cells).encode(), digest_size=8).hexdigest() if len(cells) == len(keys) else _FAILED


def rows_by_hash(read: Callable[[Row], Iterable[Row]], hashed: str, cells: Row) -> Iterator[Row]:
    return chain(read((hashed, *cells)), read((_FAILED, *cells)))
