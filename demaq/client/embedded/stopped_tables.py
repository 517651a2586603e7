"""Reads the relations and views of a data folder on which nothing runs."""

from pathlib import Path

from demaq.client.tables.reader import TablesBehind
from demaq.client.tables.versions import UnknownVersion
from dqlang.errors import Error
from topology.formats.tables import Version
from workers.embedded.folder_reader import FolderReader
from workers.tables.snapshot import TableSnapshot


class StoppedTableReader:
    """A reader of what a folder has committed. It changes no file, and has nothing to wait for."""

    is_loaded = True
    lag = 0

    def __init__(self, folder: FolderReader, path: Path) -> None:
        self._folder = folder
        self._path = path

    def snapshot(
        self, *, stale: bool = False, at_least: Version | None = None, timeout: float | None = None
    ) -> TableSnapshot:
        snapshot = self._folder.tables()
        is_covered = at_least is None or snapshot.version.covers(at_least)
        if not (stale and is_covered) and self._folder.has_waiting_steps():
            advice = "start it" if stale else "start it, or read the rows as they are with --stale"
            raise TablesBehind(f"{self._path} holds changes that wait for `demaq run`; {advice}")
        if not is_covered:
            raise UnknownVersion.ahead(self._folder.catalog.application)
        return snapshot

    def snapshot_at_once(self, *, stale: bool = False, at_least: Version | None = None) -> TableSnapshot | None:
        return self.snapshot(stale=stale, at_least=at_least)

    def wait_for_change(self, seen: Version, timeout: float) -> bool:
        with self._folder.tables() as snapshot:
            if snapshot.version == seen:
                raise Error(f"nothing fills or changes the tables, since no `demaq run` uses {self._path}")
        return True

    def close(self) -> None:
        pass
