"""Creates, lists and releases the claims of `file` queues; `topology.formats.claims` says what these are."""

import os
from pathlib import Path

from topology.files.syncing import make_folder, sync_folder
from topology.formats.claims import CLAIM_NAME, claim_id, claim_prefix
from topology.formats.messages import new_id

RELEASED_FOLDER = "dropped"


def new_claim(folder: Path, queue: str) -> Path:
    claim = folder / f"{claim_prefix(queue)}{new_id()}"
    claim.mkdir()
    return claim


def all_claims(folder: Path) -> list[Path]:
    """The claims of every queue."""
    return [folder / name for name in _names(folder) if CLAIM_NAME.fullmatch(name)]


def is_claim_of(claim: Path, *names: str) -> bool:
    """Whether a queue has made the claim, under any of the names that it has had."""
    return claim.name.startswith(tuple(map(claim_prefix, names)))


def files_in(claim: Path) -> list[Path]:
    """Lists a claim's files. There are none if another gateway has finished it."""
    return [claim / name for name in _names(claim)]


def claimed_files(folder: Path, *names: str) -> list[Path]:
    """The files that the queue has claimed and not yet removed, in name order. Some may be enqueued already."""
    files = (file for claim in all_claims(folder) if is_claim_of(claim, *names) for file in files_in(claim))
    return sorted(files, key=lambda file: file.name)


def release_claims(folder: Path, *names: str) -> list[Path]:
    """Moves the queue's claimed files to the visible subfolder `dropped`, and returns their new paths.

    They do not go back into the folder itself, where a file that is enqueued already would be taken a second time.
    """
    released = [set_aside(file, RELEASED_FOLDER) for file in claimed_files(folder, *names)]
    for place in {file.parent for file in released}:
        sync_folder(place)
    for claim in all_claims(folder):
        if is_claim_of(claim, *names):
            claim.rmdir()
            sync_folder(folder)
    return released


def place_aside(file: Path, subfolder: str) -> Path:
    """The path, within the queue's folder, to which `set_aside` moves a file. The id keeps equal names apart."""
    return Path(subfolder, claim_id(file.parent.name), file.name)


def set_aside(file: Path, subfolder: str) -> Path:
    """Moves a claimed file to a visible subfolder, and returns its new path."""
    target = file.parent.parent / place_aside(file, subfolder)
    make_folder(target.parent)
    return file.rename(target)


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
