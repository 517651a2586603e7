"""Learns from Linux's inotify which files a rename has brought into a folder. File times cannot show that."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MODIFY, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _OVERFLOW = 0x2, 0x40, 0x80, 0x100, 0x200, 0x4000
_EVENT = struct.Struct("iIII")
"""The watch, the kind, a cookie, and the length of the name that follows."""


class Renames:
    """Holds the names whose last event was a rename into the folder. Without inotify, it stays empty."""

    def __init__(self, folder: Path) -> None:
        self._names: set[str] = set()
        self._descriptor = -1
        if sys.platform == "linux":
            libc, kinds = ctypes.CDLL(None), _MODIFY | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
            self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            libc.inotify_add_watch(self._descriptor, os.fsencode(folder), kinds)

    def __contains__(self, name: str) -> bool:
        self.update()
        return name in self._names

    def update(self) -> None:
        for kind, name in self._events():
            if kind & _OVERFLOW:
                self._names.clear()
            elif kind == _MOVED_TO:
                self._names.add(name)
            else:
                self._names.discard(name)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _events(self) -> Iterator[tuple[int, str]]:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                data, end = os.read(self._descriptor, 65536), 0
                while end < len(data):
                    _, kind, _, length = _EVENT.unpack_from(data, end)
                    end += _EVENT.size + length
                    yield kind, os.fsdecode(data[end - length : end].rstrip(b"\0"))
