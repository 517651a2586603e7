"""An incoming `file` queue: each finished file in a folder is enqueued, and then removed or archived.

Files are first moved into a claim, which fixes their messages' ids; see `topology.formats.claims`. Whoever finds a
claim after a crash, this gateway or another, enqueues its files again without doubling any message.
"""

import asyncio
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple, TypeVar

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.ingress import Ingress, Unavailable
from demaq.gateways.core.telemetry import log
from demaq.gateways.file.contents import FileContents, FileRefusal
from demaq.gateways.file.finished_files import STILL_SECONDS, FinishedFiles
from demaq.gateways.file.folders.base import BadFileName, ClaimedFile, FileTooLarge, Folder
from topology.files import claims
from topology.formats.messages import derived_id
from topology.interfaces.options.files import FileInOptions
from topology.interfaces.registry import FILE_IN
from topology.messages.failures import printable
from topology.messages.validator import Checked
from topology.units import MEBIBYTE

ORPHAN_SECONDS = 6.0
"""How long the claim of an unknown queue must last, before it counts as left behind by a queue that has gone."""
REMOTE_POLL_SECONDS = 5.0
_REMOTE_RECHECK_SECONDS = 1.0
_TROUBLE_SECONDS = 5.0
_BATCH_FILES = 500
_BATCH_BYTES = 32 * MEBIBYTE

_Item = TypeVar("_Item")


class _Taken(NamedTuple):
    file: ClaimedFile
    aside: str | None
    """The path that the file moves to, if it has to be kept."""


class FolderWatcher:
    """A folder watcher enqueues each finished file of a folder exactly once, in the order of the names."""

    def __init__(
        self,
        queue: str,
        options: FileInOptions,
        folder: Folder,
        archive: Folder | None,
        contents: FileContents,
        ingress: Ingress,
    ) -> None:
        self.idle_at = -math.inf
        self._queue = queue
        self._folder, self._archive = folder, archive
        self._contents = contents
        self._ingress = ingress
        self._idle_pause = options.every or (REMOTE_POLL_SECONDS if folder.is_remote else STILL_SECONDS)
        self._busy_pause = min(self._idle_pause, _REMOTE_RECHECK_SECONDS if folder.is_remote else STILL_SECONDS)
        names_of = ingress.client.catalog.fingerprint.renames.names_of
        watching = (queue.name for queue in ingress.client.application.queues.values() if queue.interface is FILE_IN)
        self._own_names, self._known_names = names_of(queue), [name for each in watching for name in names_of(each)]
        self._finished = FinishedFiles(queue, folder, contents, options.settle)
        self._orphans: dict[str, float] = {}
        """The claims of unknown queues, with the time at which each was first seen."""
        self._trouble: str | None = None

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(await self._poll_and_pause())
        finally:
            self._folder.disconnect()

    async def _poll_and_pause(self) -> float:
        """Polls once, and returns the pause until the next time."""
        began = monotonic()
        if self.idle_at == math.inf:
            self.idle_at = -math.inf
        try:
            await self._poll()
        except Unavailable:
            return self._busy_pause
        except (OSError, BadFileName, FileTooLarge) as error:
            self._report(error.strerror if isinstance(error, ConnectionError) else str(error))
            self.idle_at = math.inf
            return _TROUBLE_SECONDS
        self._report(None)
        if self._finished.is_waiting or self._orphans:
            self.idle_at = -math.inf
            return self._busy_pause
        self.idle_at = math.inf if self._idle_pause > self._busy_pause else began  # No run waits for a rare poll.
        return self._idle_pause

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s cannot take files from %s: %s", self._queue, self._folder, trouble)
        elif self._trouble and not trouble:
            log.info("%s takes files from %s again", self._queue, self._folder)
        self._trouble = trouble

    async def _poll(self) -> None:
        """Takes the files that are claimed already, and then the finished ones. An orderly stop finishes a claim."""
        self._ingress.require_room()
        await self._folder.finishing(self._take([]))
        batches = _batches(self._finished.scan(), lambda entry: entry.size)
        while batch := await self._folder.finishing(in_thread(_next, batches)):
            self._ingress.require_room()
            await self._folder.finishing(self._take([entry.name for entry in batch]))

    async def _take(self, names: list[str]) -> None:
        if not (files := await in_thread(self._claim, names)):
            return
        batches, has_begun = _batches(self._read_all(files), _size_of), False
        while batch := await in_thread(_next, batches):
            if messages := [each.idempotent() for each in batch if isinstance(each, Checked)]:
                while has_begun and self._ingress.obstacle:  # Starting over might never get through a large archive.
                    await asyncio.sleep(STILL_SECONDS)
                await self._ingress.admit(messages)
                has_begun = True
            if taken := [each for each in batch if isinstance(each, _Taken)]:
                await in_thread(self._remove, taken)

    def _claim(self, names: list[str]) -> list[ClaimedFile]:
        """Returns the files to enqueue. To keep the order, they include any that another gateway has claimed."""
        claimed = self._folder.claim(self._queue, names, self._finished.leave) if names else []
        for file in claimed:
            self._finished.forget(file.name)
        listed = self._claimed_files()
        if {file.claim for file in listed} - {file.claim for file in claimed}:
            # A listing can miss a file that is being claimed, and yet show the next. A second one has both.
            last = max(file.name for file in listed)
            listed = [file for file in self._claimed_files() if file.name <= last]
        return sorted({(file.claim, file.name): file for file in (*claimed, *listed)}.values())

    def _claimed_files(self) -> list[ClaimedFile]:
        """The files in this queue's claims, and those that it adopts from a queue that was removed."""
        files, orphans, now = [], {}, monotonic()
        for file in self._folder.claimed_files():
            if claims.is_claim_of(Path(file.claim), *self._own_names):
                files.append(file)
            elif not claims.is_claim_of(Path(file.claim), *self._known_names) and self._finished.matches(file.name):
                orphans[file.claim] = self._orphans.get(file.claim, now)
                files += [file] if now - orphans[file.claim] > ORPHAN_SECONDS else []
        self._orphans = orphans
        return files

    def _read_all(self, files: list[ClaimedFile]) -> Iterator[Checked | _Taken]:
        """Yields the messages of each file, and then the file."""
        self._folder.sync({file.claim for file in files})  # A file that a power cut unclaimed would get a second id.
        for file in files:
            with suppress(FileNotFoundError):  # Another gateway has enqueued it.
                aside = yield from self._read(file)
                yield _Taken(file, aside)

    def _read(self, file: ClaimedFile) -> Generator[Checked, None, str | None]:
        limit, id = self._contents.max_file_bytes, _id_of(file)
        try:
            data = self._folder.read(self._folder.path_of(file), limit)
            outcome = yield from self._contents.messages(file.name, data, id)
        except FileTooLarge as large:
            outcome = self._contents.too_large(large.size, limit)
        subfolder = outcome.aside if isinstance(outcome, FileRefusal) else outcome
        aside = subfolder and self._folder.place_aside(file, subfolder)
        if isinstance(outcome, FileRefusal):
            name = printable(file.name)
            origin = f"file {name}, moved to {aside}" if aside else f"file {name}"
            yield self._contents.error(outcome, {"filename": name}, id, origin)
        return aside

    def _remove(self, taken: list[_Taken]) -> None:
        for file, aside in taken:
            with suppress(FileNotFoundError):
                if aside:
                    self._folder.set_aside(file, aside)
                elif self._archive:
                    self._move(file, self._archive)
                else:
                    self._folder.remove(file)
        finished = {each.file.claim for each in taken}
        self._folder.remove_empty(finished)
        self._folder.sync(finished)

    def _move(self, file: ClaimedFile, archive: Folder) -> None:
        try:
            self._folder.move(file, archive, _id_of(file), self._contents.max_file_bytes)
        except (ConnectionError, FileNotFoundError):
            raise
        except OSError as error:
            raise OSError(f"a file cannot be moved to the archive {archive}: {error.strerror}") from None


def _id_of(file: ClaimedFile) -> str:
    return derived_id(f"{file.claim} {file.name!a}")


def _size_of(item: Checked | _Taken) -> int | None:
    return len(item.message.body) if isinstance(item, Checked) else None


def _batches(items: Iterable[_Item], size_of: Callable[[_Item], int | None]) -> Iterator[list[_Item]]:
    """An item without a size does not count."""
    batch: list[_Item] = []
    count = total = 0
    for item in items:
        batch.append(item)
        if (size := size_of(item)) is not None:
            count, total = count + 1, total + size
        if count == _BATCH_FILES or total > _BATCH_BYTES:
            yield batch
            batch, count, total = [], 0, 0
    if batch:
        yield batch


def _next(batches: Iterator[list[_Item]]) -> list[_Item]:
    return next(batches, [])
