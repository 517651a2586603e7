"""Tests look into folders with these functions."""

import glob
from contextlib import suppress


def files_in(folder):
    """The content and the time of change of each file, by path."""
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def live_files(folder, pattern):
    """The matches in a folder that a running program changes. `Path.glob` fails if a subfolder goes meanwhile."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)]


def live_files_holding(folder, pattern, *contents):
    """The matches that hold any of these bytes. A file that goes before it is read holds nothing."""
    found = []
    for file in live_files(folder, pattern):
        with suppress(FileNotFoundError, IsADirectoryError):
            data = file.read_bytes()
            if any(content in data for content in contents):
                found.append(file)
    return found
