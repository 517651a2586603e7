"""Makes a folder that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from dqlang.errors import Error
from topology.files.syncing import make_folder, sync_folder


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Gives a private folder to fill. It becomes `out` if the block succeeds, and is deleted otherwise.

    `out` may exist if it is empty. It may be a mount point, which cannot be replaced, so the content is then moved in.
    """
    try:
        if (exists := os.path.lexists(out)) and (not out.is_dir() or any(out.iterdir())):
            raise Error(f"{out} exists and is not an empty folder; choose another")
        make_folder(home := out if exists else out.parent)
        staging = Path(mkdtemp(prefix=".demaq-unfinished-", dir=home))
        try:
            yield staging
            if exists:
                for entry in sorted(staging.iterdir()):
                    entry.rename(out / entry.name)
            else:
                sync_folder(staging)
                staging.rename(out)
            sync_folder(home)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise Error(f"cannot write {out}: {error.strerror or error}") from None
