"""Tells the finished files in a watched folder from those that are still being written."""

import errno
import math
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, time
from typing import NamedTuple

from demaq.gateways.core.telemetry import log
from demaq.gateways.file.contents import FileContents
from demaq.gateways.file.folders.base import FileEntry, FileTooLarge, Folder

STILL_SECONDS = 0.2
"""How long a file must stay as it is, if its content shows that it is whole."""
BROKEN_SECONDS = 6.0
"""How long any other file must, before it counts as finished."""
REMOTE_SECONDS = 10.0
"""The same on a server, where uploads stall for longer and an open file cannot be told from a closed one."""
_STALLED_SECONDS = 600.0
"""How long a file may seem open for writing, as all do on some network file systems, before that is reported."""
_REFUSED_SECONDS = 60.0
"""How long a file that could not be read or moved is left alone, unless it changes."""
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")


class _Sighting(NamedTuple):
    entry: FileEntry
    since: float
    is_doubtful: bool = False
    """Whether it has been read, and its content does not show that it is whole."""
    refused_until: float = -math.inf


class FinishedFiles:
    """Scans a folder, and remembers for how long each file has stayed unchanged."""

    def __init__(self, queue: str, folder: Folder, contents: FileContents, settle_seconds: float | None) -> None:
        """With `settle_seconds`, a file is finished when it has stayed unchanged for that long, and only then."""
        self._queue = queue
        self._folder = folder
        self._contents = contents
        self._settle_seconds = settle_seconds
        self._sightings: dict[str, _Sighting] = {}
        self._refused: set[str] = set()
        self._first_scan = math.inf

    @property
    def is_waiting(self) -> bool:
        """Whether a later scan may find a file finished that the last one has seen."""
        return bool(self._sightings.keys() - self._refused)

    def matches(self, name: str) -> bool:
        return not (name.startswith(".") or name.lower().endswith(_UNFINISHED)) and self._contents.matches(name)

    def scan(self) -> Iterator[FileEntry]:
        """Yields the finished files in name order. Each is examined only when it is asked for."""
        now = monotonic()
        self._first_scan = min(self._first_scan, now)
        self._sightings = {each.name: self._sight(each, now) for each in sorted(self._folder.entries(self.matches))}
        self._refused &= self._sightings.keys()
        oldest_passed_over, is_next = math.inf, True
        for sighting in list(self._sightings.values()):
            entry, still_seconds = sighting.entry, now - sighting.since
            # A listing can miss a file and yet show a younger one, which must not overtake it.
            may_go = entry.changed < oldest_passed_over and now > sighting.refused_until
            if still_seconds < STILL_SECONDS:
                oldest_passed_over = min(oldest_passed_over, entry.changed)
            elif may_go and self._is_finished(sighting, still_seconds, is_next):
                yield entry
                continue
            is_next = is_next and entry.name in self._refused

    def forget(self, name: str) -> None:
        """A file that takes the name of a claimed one is new, even with the same size and time."""
        self._sightings.pop(name, None)

    def leave(self, name: str, error: OSError) -> None:
        """Passes over a file that cannot be read or moved, so that it holds up no other."""
        if isinstance(error, FileNotFoundError):  # Another gateway has taken it.
            self.forget(name)
            return
        if name not in self._refused:
            log.warning("%s leaves %r in %s: %s", self._queue, name, self._folder, error.strerror)
        self._refused.add(name)
        self._sightings[name] = self._sightings[name]._replace(refused_until=monotonic() + _REFUSED_SECONDS)

    def _sight(self, entry: FileEntry, now: float) -> _Sighting:
        known = self._sightings.get(entry.name)
        return known if known and known.entry == entry else _Sighting(entry, now)

    def _is_finished(self, sighting: _Sighting, still_seconds: float, is_next: bool) -> bool:
        """`is_next` says that no file before it waits, so that taking it early keeps the order."""
        entry = sighting.entry
        try:
            if not self._is_whole(sighting, is_next):
                if not self._has_waited(sighting, still_seconds, is_next):
                    return False
                with suppress(FileTooLarge):  # A file that cannot be read must not get into a claim.
                    self._folder.read(entry.name, 0)
            return self._folder.entry(entry.name) == entry  # The listing may be old, and the name another file's.
        except ConnectionError:
            raise
        except OSError as error:
            self.leave(entry.name, error)
            return False

    def _is_whole(self, sighting: _Sighting, is_next: bool) -> bool:
        """Whether the content shows that the file is finished."""
        name, contents = sighting.entry.name, self._contents
        can_show = contents.has_syntax or (is_next and contents.has_archive_name(name))
        if self._settle_seconds or sighting.is_doubtful or not can_show:
            return False
        with suppress(FileTooLarge):
            if contents.is_whole(name, self._folder.read(name, contents.max_file_bytes)):
                return True
        self._sightings[name] = sighting._replace(is_doubtful=True)
        return False

    def _has_waited(self, sighting: _Sighting, still_seconds: float, is_next: bool) -> bool:
        if self._settle_seconds:
            return still_seconds > self._settle_seconds
        name = sighting.entry.name
        half_looks_whole = not (self._contents.has_syntax or self._contents.has_archive_name(name))
        if half_looks_whole and is_next and self._writer_has_left(sighting):
            return True
        if still_seconds <= (REMOTE_SECONDS if self._folder.is_remote else BROKEN_SECONDS):
            return False
        if not self._folder.is_being_written(name):
            return True
        if half_looks_whole and still_seconds > _STALLED_SECONDS:
            raise OSError(errno.EBUSY, "it is still open for writing; where every file seems so, set `settle`")
        return still_seconds > _STALLED_SECONDS  # It becomes an error and is kept, so nothing is lost.

    def _writer_has_left(self, sighting: _Sighting) -> bool:
        """Whether a rename brought the file, or it is closed and has done its waiting before the first scan."""
        name = sighting.entry.name
        if self._folder.came_by_rename(name):
            return not self._folder.is_being_written(name)
        is_old = sighting.since == self._first_scan and time() - sighting.entry.changed / 1e9 > BROKEN_SECONDS
        return is_old and self._folder.is_being_written(name) is False
