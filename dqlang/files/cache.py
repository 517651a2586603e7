"""The user's cache, and a folder of private entries in it."""

import hashlib
import logging
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_BYTES = 128 * 1024 * 1024
MAX_ENTRIES = 256
_DIGEST_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("demaq.cache")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "demaq")


class PrivateCache:
    """A private cache holds bytes that may be run as code, so it uses only a folder that no other user can write.

    An entry that is damaged counts as missing, and a folder that cannot be used as empty. Beyond `MAX_BYTES` or
    `MAX_ENTRIES`, the entries that have not been used for the longest go.
    """

    def __init__(self, name: str) -> None:
        self.folder = cache_folder() / name

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), self._opened() as folder:
            with open(os.open(key, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
                _require_private(file.fileno())
                digest, content = file.read(_DIGEST_BYTES), file.read()
                with suppress(OSError):  # The cache may be read-only, as in an image.
                    os.utime(file.fileno())
            return content if digest == _digest(key, content) else None
        return None

    def put(self, key: str, content: bytes) -> None:
        """Readers see the whole entry or none."""
        try:
            if not self.folder.is_absolute():
                raise NotADirectoryError("the user has no home, and XDG_CACHE_HOME is no absolute path")
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with self._opened() as folder:
                draft = f"{key}.{secrets.token_hex(8)}"
                try:
                    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                        file.write(_digest(key, content) + content)
                    os.replace(draft, key, src_dir_fd=folder, dst_dir_fd=folder)
                finally:
                    _remove(draft, folder)
                _trim(folder)
        except OSError as error:
            _log.info("cannot use the cache %s, so the next start compiles again: %s", self.folder, error)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """All access goes through one descriptor, so that nobody can swap the folder after its check."""
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            _require_private(folder)
            yield folder
        finally:
            os.close(folder)


def _require_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("other users can write to it")


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _remove(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _trim(folder: int) -> None:
    entries = []
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):  # Another process has removed it.
            status = os.stat(name, dir_fd=folder)
            entries.append((status.st_mtime_ns, status.st_size, name))
    total = 0
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            _remove(name, folder)
