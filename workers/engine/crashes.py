"""Finds the message whose rules kill the process, so that it becomes an error and blocks nothing.

A file in the data folder exists while a process runs messages. The next process finds it after an unclean end, and
notes in it which rule it is about to run for which message. The kernel keeps what was written however a process dies.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

import msgspec

from dqlang.errors import ProcessorUnavailable, XQueryError
from topology.formats.crashes import CrashRecord
from topology.formats.messages import Message, derived_id
from topology.formats.plan import Address
from workers.store.database import StorageError

KILLS_THE_WORKER = "DQLM0005"
DEATHS = 3
SINGLE_COMMITS = 200
"""After an unclean end, each task commits this many commands one by one."""
MARKED_COMMANDS = 20_000
"""A task marks the steps of this many, which is more than the lost transaction can have held."""
_SUSPECT_SECONDS = 300
_MAX_SUSPECTS = 16
_FILE = "running"

REQUIRE_STEP, ROWS_STEP, SUMMARY_STEP = "(require)", "(rows)", "(summaries)"
"""The steps that run the application's code for a message before its rules."""

_log = logging.getLogger("demaq.worker")


class CrashMarks:
    """Crash marks note on disk which step runs for which message, and blame a step that has killed several processes.

    The tasks of a process share them, and only one of those runs rules at a time. Nothing is written until one does.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._file: int | None = None
        self._read()

    @property
    def has_suspects(self) -> bool:
        """While this holds, no task should commit or restore beside another's rules, so that a death has one cause."""
        return bool(self._marks.deaths) and monotonic() < self._suspect_until

    def count_command(self, task: Address) -> int | None:
        """The number of the task's next command since the unclean end; `None` if it and all later ones need no mark."""
        if self._file is None:
            self._write()
        if not self._is_after_crash or self._counts[task] == MARKED_COMMANDS:
            return None
        if not self._counts:
            _log.warning("the last run did not end cleanly, so the first messages run one at a time")
        self._counts[task] += 1
        return self._counts[task] - 1

    def mark(self, message: Message, step: str) -> None:
        """Notes that the step is about to run. Raises its error instead if it has killed enough processes."""
        key = _key(message)
        steps = self._marks.deaths.get(key, [])
        if len(steps) >= DEATHS and step in steps:
            problem = f"the worker died {len(steps)} times running while it ran the rules for this message"
            raise XQueryError(KILLS_THE_WORKER, f"{problem}; it may have run out of memory")
        self._marks.running = key, step
        self._write()

    @contextmanager
    def watching(self, message: Message) -> Iterator[None]:
        """Encloses the steps for a message. A death after it is one in a commit, and an interrupt is nobody's fault."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit, ProcessorUnavailable):
            self._clear(message)
            raise
        self._clear(message)

    def abandon(self) -> None:
        """Ends uncleanly, as an unforeseen exception does. If the process goes on, it does so as after a crash."""
        if self._file is not None:
            os.close(self._file)
            self._file = None
            self._read()
            self._marks.has_failed = True

    def close(self) -> None:
        """Ends cleanly."""
        if self._file is not None:
            os.close(self._file)
            self._file = None
            if not self._marks.has_failed:
                with suppress(OSError):  # A file that stays costs the next run some time, and nothing else.
                    self._path.unlink()

    def _clear(self, message: Message) -> None:
        if self._marks.deaths.pop(_key(message), None) or self._marks.running:
            self._marks.running = None
            self._write()

    def _read(self) -> None:
        self._is_after_crash = self._path.exists()
        self._counts: Counter[Address] = Counter()
        self._suspect_until = monotonic() + _SUSPECT_SECONDS
        self._marks = CrashRecord()
        with suppress(OSError, msgspec.DecodeError):  # After a power cut, the file may hold anything.
            found = msgspec.json.decode(self._path.read_bytes().partition(b"\n")[0], type=CrashRecord)
            if found.running:
                key, step = found.running
                found.deaths[key] = [*found.deaths.pop(key, ()), step]
            if found.running or found.has_failed:  # A death anywhere else breaks the series.
                self._marks.deaths = dict(list(found.deaths.items())[-_MAX_SUSPECTS:])

    def _write(self) -> None:
        """One system call replaces the first line, so no death finds it half written."""
        try:
            if self._file is None:
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            os.pwrite(self._file, msgspec.json.encode(self._marks) + b"\n", 0)
        except OSError as error:
            raise StorageError(f"cannot write to the data folder {self._path.parent}: {error.strerror}") from None


def _key(message: Message) -> str:
    """A copy has the id of its original, and a retry that of the message that failed."""
    return derived_id(f"{message.id} {message.queue} {message.retry}")
