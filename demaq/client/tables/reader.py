"""The reader of an application's relations and views."""

from collections.abc import Collection
from time import monotonic
from typing import Protocol

from dqlang.errors import Error
from topology.formats.tables import Version
from workers.tables.snapshot import TableFailed, TableNotReady, TableSnapshot

READ_SECONDS = 60.0
"""The time for which a read waits, unless its caller says otherwise."""
START_SECONDS = 10.0
"""The time for which a new reader's fresh reads wait for a table that is being filled, as all are at a first start."""


class TablesBehind(Error, TimeoutError):
    """The tables have not reached the version that a read needs, in the time that it had."""


class TableReader(Protocol):
    """A table reader takes snapshots of the tables that it was opened for. Any number of threads may call it at once.

    The caller closes each snapshot. One that is read after its reader or client has been closed may raise an `Error`.
    """

    @property
    def is_loaded(self) -> bool:
        """Whether it can serve a stale read at once. A replica that has just started cannot."""

    @property
    def lag(self) -> int:
        """The number of records that its replica has yet to apply."""

    def snapshot(
        self, *, stale: bool = False, at_least: Version | None = None, timeout: float | None = None
    ) -> TableSnapshot:
        """A snapshot that covers `at_least` and, unless it may be `stale`, all steps acknowledged before the call.

        Raises `UnknownVersion` if `at_least` lies beyond all that the application has taken, and `TablesBehind` after
        `timeout` seconds, which default to `READ_SECONDS`.
        """

    def snapshot_at_once(self, *, stale: bool = False, at_least: Version | None = None) -> TableSnapshot | None:
        """The same for an event loop. It never waits, and gives `None` if `snapshot` would have to."""

    def wait_for_change(self, seen: Version, timeout: float) -> bool:
        """Waits until a stale snapshot would have another version than `seen`, and tells whether that happened."""

    def close(self) -> None: ...


def await_fills(reader: TableReader, snapshot: TableSnapshot, names: Collection[str], seconds: float) -> TableSnapshot:
    """Exchanges a snapshot for later ones while one of these tables is being filled, for at most that long."""
    deadline = monotonic() + seconds
    while any(_is_filling(snapshot, name) for name in names) and monotonic() < deadline:
        if reader.wait_for_change(snapshot.version, max(deadline - monotonic(), 0)):
            snapshot.close()
            snapshot = reader.snapshot(stale=True, at_least=snapshot.version)
    return snapshot


def _is_filling(snapshot: TableSnapshot, name: str) -> bool:
    try:
        snapshot.entry(name)
    except (TableNotReady, TableFailed) as error:
        return isinstance(error, TableNotReady)
    return False
