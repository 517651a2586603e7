"""Makes changes to a folder durable. A new name or a rename survives a power cut only once its folder is synced."""

import errno
import os
from itertools import takewhile
from pathlib import Path

_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM, errno.EROFS)
"""The errors of network mounts that sync no folders, and of drop folders that may be written but not read."""


def sync_folder(folder: Path) -> None:
    """Does nothing where the folder cannot be synced. Raises `OSError` if the disk fails."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def make_folder(folder: Path) -> None:
    """Creates the folder and its parents, as far as they are missing."""
    for missing in reversed(list(takewhile(lambda path: not path.is_dir(), (folder, *folder.parents)))):
        missing.mkdir(exist_ok=True)
        sync_folder(missing.parent)
