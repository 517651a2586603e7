"""The temporary folder of a replica."""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from workers.store.database import StorageError

_PREFIX = "demaq-replica-"
_YOUNG_SECONDS = 60
"""A folder below this age may be about to get its lock."""


def replica_folder(resources: ExitStack) -> Path:
    """Makes a folder that is locked, and removed with the `resources`. First removes those of killed processes."""
    try:
        for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            _remove_if_abandoned(folder)
        made = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)))
        _lock(made, resources)
    except OSError as error:
        raise StorageError(f"cannot make a folder for a replica of the tables: {error}; set TMPDIR") from None
    return made


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError), ExitStack() as resources:
        found = folder.lstat()
        if found.st_uid == os.getuid() and time.time() - found.st_mtime > _YOUNG_SECONDS:
            _lock(folder, resources)
            shutil.rmtree(folder)


def _lock(folder: Path, resources: ExitStack) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    resources.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
