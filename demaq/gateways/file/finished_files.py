"""Tells the finished files in a watched folder from those that are still being written."""

import fcntl
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from demaq.gateways.core.telemetry import log
from dqlang.errors import InvalidMessage
from topology.messages.validator import parse_message

STILL_SECONDS = 0.2
"""How long a well-formed file must stay as it is."""
BROKEN_SECONDS = 6.0
"""How long any other file must, before it counts as broken rather than unfinished."""
_STALLED_SECONDS = 600.0
"""The same for one that seems open for writing, as every file does on some network file systems."""
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")


class _Sighting(NamedTuple):
    changed: int
    size: int
    since: float
    is_broken: bool = False


class FinishedFiles:
    """Scans a folder, and remembers for how long each file has stayed unchanged."""

    def __init__(self, queue: str, folder: Path, pattern: str, max_bytes: int) -> None:
        self._queue = queue
        self._folder = folder
        self._pattern = pattern
        self._max_bytes = max_bytes
        self._sightings: dict[str, _Sighting] = {}
        self._unreadable: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        """Whether a later scan may find a file finished that the last one has seen."""
        return bool(self._sightings.keys() - self._unreadable)

    def matches(self, name: str) -> bool:
        return not (name.startswith(".") or name.lower().endswith(_UNFINISHED)) and fnmatchcase(name, self._pattern)

    def scan(self) -> Iterator[tuple[Path, int]]:
        """Yields the finished files with their sizes, in name order. Each is examined only when it is asked for."""
        now = monotonic()
        self._sightings = dict(self._sight(now))
        self._unreadable &= self._sightings.keys()
        oldest_passed_over = math.inf
        for name, sighting in list(self._sightings.items()):
            if now - sighting.since < STILL_SECONDS:
                oldest_passed_over = min(oldest_passed_over, sighting.changed)
            # A listing can miss a file and yet show a younger one, which must not overtake it.
            elif sighting.changed < oldest_passed_over and self._is_finished(name, now - sighting.since):
                yield self._folder / name, self._sightings.pop(name).size

    def _sight(self, now: float) -> Iterator[tuple[str, _Sighting]]:
        for entry in sorted(os.scandir(self._folder), key=lambda entry: entry.name):
            with suppress(FileNotFoundError):
                if self.matches(entry.name) and entry.is_file(follow_symlinks=False):
                    status, known = entry.stat(), self._sightings.get(entry.name)
                    seen = _Sighting(status.st_ctime_ns, status.st_size, now)
                    yield entry.name, known if known and known[:2] == seen[:2] else seen

    def _is_finished(self, name: str, still_seconds: float) -> bool:
        """A document that is well-formed has its last end tag, and so cannot be half of one."""
        sighting, path = self._sightings[name], self._folder / name
        try:
            if sighting.is_broken:
                has_given_up = still_seconds > BROKEN_SECONDS and not _is_being_written(path)
                return has_given_up or still_seconds > _STALLED_SECONDS
            if sighting.size <= self._max_bytes and is_well_formed(read_start(path, self._max_bytes)):
                return True
            self._sightings[name] = sighting._replace(is_broken=True)
        except OSError as error:
            if name not in self._unreadable and not isinstance(error, FileNotFoundError):
                log.warning("%s leaves %s where it is: %s", self._queue, path, error.strerror)
            self._unreadable.add(name)
        return False


def read_start(path: Path, limit: int) -> bytes:
    """At most `limit` bytes of the file, however it grows."""
    with path.open("rb") as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def is_well_formed(body: bytes) -> bool:
    try:
        parse_message(body)
    except InvalidMessage:
        return False
    return True


def _is_being_written(path: Path) -> bool:
    """Linux refuses a lease on a file that is open for writing, if it is the file's owner who asks."""
    with path.open("rb") as file:
        if sys.platform == "linux":
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # By default, a broken lease would end the process.
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except OSError as error:
                return isinstance(error, BlockingIOError)
    return False
