"""Tells the finished files in a watched folder from those that are still being written."""

import math
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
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
"""The same for one that seems open for writing, as every file does on some network file systems."""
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

    @property
    def is_waiting(self) -> bool:
        """Whether a later scan may find a file finished that the last one has seen."""
        return bool(self._sightings.keys() - self._refused)

    def matches(self, name: str) -> bool:
        return not (name.startswith(".") or name.lower().endswith(_UNFINISHED)) and self._contents.matches(name)

    def scan(self) -> Iterator[FileEntry]:
        """Yields the finished files in name order. Each is examined only when it is asked for."""
        now = monotonic()
        self._sightings = {each.name: self._sight(each, now) for each in sorted(self._folder.entries(self.matches))}
        self._refused &= self._sightings.keys()
        oldest_passed_over = math.inf
        for sighting in list(self._sightings.values()):
            entry, still_seconds = sighting.entry, now - sighting.since
            if still_seconds < STILL_SECONDS:
                oldest_passed_over = min(oldest_passed_over, entry.changed)
            # A listing can miss a file and yet show a younger one, which must not overtake it.
            elif entry.changed < oldest_passed_over and now > sighting.refused_until:
                try:
                    # The listing may be old by now, and the name another file's.
                    if not (self._is_finished(sighting, still_seconds) and self._folder.entry(entry.name) == entry):
                        continue
                except ConnectionError:
                    raise
                except OSError as error:
                    self.leave(entry.name, error)
                else:
                    yield entry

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

    def _is_finished(self, sighting: _Sighting, still_seconds: float) -> bool:
        name = sighting.entry.name
        if self._settle_seconds is None and self._contents.shows_its_end and not sighting.is_doubtful:
            with suppress(FileTooLarge):
                if self._contents.is_whole(name, self._folder.read(name, self._contents.max_file_bytes)):
                    return True
            self._sightings[name] = sighting._replace(is_doubtful=True)
            return False
        if still_seconds <= (self._settle_seconds or (REMOTE_SECONDS if self._folder.is_remote else BROKEN_SECONDS)):
            return False
        with suppress(FileTooLarge):  # A file that cannot be read must not get into a claim.
            self._folder.read(name, 0)
        return bool(self._settle_seconds) or still_seconds > _STALLED_SECONDS or not self._folder.is_being_written(name)
