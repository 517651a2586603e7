"""Rows in a temporary file, for a gateway's copy of the request ledger."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from dqlang.errors import Error

_SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16384;
CREATE TABLE rows (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;
"""


class TemporaryRows:
    """A key-value table for one thread at a time. SQLite unlinks its file as soon as it has opened it."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SETUP)

    def get(self, key: bytes) -> bytes | None:
        return next((value for (value,) in self._run("SELECT value FROM rows WHERE key = ?", key)), None)

    def set(self, key: bytes, value: bytes | None) -> None:
        if value is None:
            self._run("DELETE FROM rows WHERE key = ?", key)
        else:
            self._run("REPLACE INTO rows VALUES (?, ?)", key, value)

    def keys(self, prefix: bytes, start: bytes) -> Iterator[bytes]:
        end = prefix[:-1] + bytes([prefix[-1] + 1])
        found = self._run("SELECT key FROM rows WHERE key >= ? AND key < ? ORDER BY key", prefix + start, end)
        return (key[len(prefix) :] for (key,) in found)

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: bytes) -> Iterator[Any]:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise Error(f"cannot keep idempotency keys in a temporary file: {error}; TMPDIR needs room") from None
