"""Copies a data folder as it was at one moment, also while another process writes to it."""

from contextlib import closing
from pathlib import Path
from time import sleep

from dqlang.errors import Error
from topology.files.new_folder import new_folder
from workers.embedded.manifest import read_manifest
from workers.store.database import Database, StorageError

_ATTEMPTS = 20
_PAUSE_SECONDS = 0.1


def back_up(application: str, data: Path, out: Path) -> None:
    """The copy holds the rows and not the files, so it has nothing that has been deleted."""
    if not Database.exists_in(data):
        raise Error(f"{data} is no data folder of `demaq run`")
    if out.resolve().is_relative_to(data.resolve()):
        raise Error(f"{out} lies inside {data}; choose another folder")
    with closing(_opened(data)) as original:
        if read_manifest(original, application) is None:
            raise Error(f"{data} is no data folder of `demaq run`; that of a worker only mirrors what Kafka holds")
        with new_folder(out) as folder, closing(Database(folder)) as copy:
            original.copy_to(copy)


def _opened(data: Path) -> Database:
    """Opening fails if the writer replaces a file meanwhile. Once open, the files stay readable."""
    for _ in range(_ATTEMPTS):
        try:
            return Database(data, read_only=True)
        except StorageError:
            sleep(_PAUSE_SECONDS)
    return Database(data, read_only=True)
