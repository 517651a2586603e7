"""An incoming `file` queue: each finished file in a folder becomes one message, and is then removed.

Files are first moved into a claim, which fixes their messages' ids; see `topology.files.claims`. Whoever finds a claim
after a crash, this gateway or another, enqueues its files again without doubling any.
"""

import asyncio
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.ingress import Ingress, Unavailable
from demaq.gateways.core.telemetry import log
from demaq.gateways.file.finished_files import STILL_SECONDS, FinishedFiles, is_well_formed, read_start
from dqlang.errors import InvalidMessage
from topology.files import claims
from topology.files.syncing import sync_folder
from topology.formats.messages import derived_id
from topology.interfaces.registry import FILE_IN
from topology.messages.failures import printable, refused
from topology.messages.validator import TOO_LARGE, Checked, from_outside
from topology.units import MEBIBYTE

TOO_LARGE_FOLDER = "too-large"
MALFORMED_FOLDER = "not-well-formed"
ORPHAN_SECONDS = 6.0
"""How long the claim of an unknown queue must last, before it counts as left behind by a queue that has gone."""
_TROUBLE_SECONDS = 5.0
_BATCH_FILES = 500
_BATCH_BYTES = 32 * MEBIBYTE


class _Taken(NamedTuple):
    file: Path
    checked: Checked
    aside: str | None
    """The subfolder that the file moves to, if it is not to be removed."""


class FolderWatcher:
    """A folder watcher enqueues each finished file of a folder exactly once, in the order of the names."""

    def __init__(self, queue: str, folder: Path, pattern: str, ingress: Ingress) -> None:
        self.idle_at = -math.inf
        self._queue = queue
        self._folder = folder
        self._ingress = ingress
        application = ingress.client.application
        self._max_bytes = application.limits.max_message_bytes
        names_of = ingress.client.catalog.fingerprint.renames.names_of
        watching = (queue.name for queue in application.queues.values() if queue.interface is FILE_IN)
        self._own_names, self._known_names = names_of(queue), [name for each in watching for name in names_of(each)]
        self._finished = FinishedFiles(self._queue, self._folder, pattern, self._max_bytes)
        self._orphans: dict[Path, float] = {}
        """The claims of unknown queues, with the time at which each was first seen."""

    async def run(self) -> None:
        while True:
            began = monotonic()
            try:
                await self._poll()
                if not (self._finished.is_waiting or self._orphans):
                    self.idle_at = began
            except Unavailable:
                pass
            except OSError as error:
                log.warning("%s cannot take files from %s: %s", self._queue, self._folder, error)
                self.idle_at = math.inf
                await asyncio.sleep(_TROUBLE_SECONDS)
            await asyncio.sleep(STILL_SECONDS)

    async def _poll(self) -> None:
        """Takes the files that are claimed already, and then the finished ones."""
        self._ingress.require_room()
        await self._enqueue(await in_thread(self._claimed_files))
        batches = _batches(self._finished.scan())
        while batch := await in_thread(lambda: next(batches, None)):
            self._ingress.require_room()
            taking = asyncio.create_task(self._take(batch))
            try:
                await asyncio.shield(taking)
            except asyncio.CancelledError:  # An orderly stop leaves no file hidden in a claim.
                await asyncio.gather(taking, return_exceptions=True)
                raise

    async def _take(self, batch: list[Path]) -> None:
        await self._enqueue(await in_thread(self._claim, batch))

    def _claim(self, batch: list[Path]) -> list[Path]:
        """Returns the files to enqueue. To keep the order, they include any that another gateway has claimed."""
        claim, files = claims.new_claim(self._folder, self._queue), []
        for file in batch:
            try:
                files.append(file.rename(claim / file.name))
            except FileNotFoundError:
                if not claim.exists():  # Another gateway found it empty. The files behind must not go on without these.
                    return [*files, *self._claim(batch[batch.index(file) :])]
        return files if len(files) == len(batch) else self._claimed_files()

    def _claimed_files(self) -> list[Path]:
        """The files in this queue's claims, and those that it adopts from a queue that was removed."""
        files, orphans, now = [], {}, monotonic()
        for claim in claims.all_claims(self._folder):
            if claims.is_claim_of(claim, *self._own_names):
                files += claims.files_in(claim)
                _remove_if_empty(claim)
            elif not claims.is_claim_of(claim, *self._known_names) and (
                matching := [file for file in claims.files_in(claim) if self._finished.matches(file.name)]
            ):
                orphans[claim] = self._orphans.get(claim, now)
                files += matching if now - orphans[claim] > ORPHAN_SECONDS else []
        self._orphans = orphans
        return files

    async def _enqueue(self, files: list[Path]) -> None:
        for batch in await in_thread(lambda: list(_batches(_in_order(files)))) if files else ():
            taken = await in_thread(self._read_all, batch)
            await self._ingress.admit([each.checked.idempotent() for each in taken])
            await in_thread(self._remove, taken)

    def _read_all(self, files: list[Path]) -> list[_Taken]:
        """The claims are synced first. A file that a power cut took out of its claim would get a second id."""
        self._sync(files)
        taken = []
        for file in files:
            with suppress(FileNotFoundError):  # Another gateway has enqueued it.
                taken.append(self._read(file))
        return taken

    def _read(self, file: Path) -> _Taken:
        client, name, size = self._ingress.client, printable(file.name), file.stat().st_size
        id = derived_id(f"{file.parent.name} {file.name!a}")
        is_too_large = size > self._max_bytes
        body = b"" if is_too_large else read_start(file, self._max_bytes)
        message = from_outside(self._queue, body, self._ingress.now(), {"filename": name}, id)
        try:
            if is_too_large:
                raise InvalidMessage(TOO_LARGE, f"the file has {size:,} bytes, but the limit is {self._max_bytes:,}")
            client.validator.check(message, trusted=False)
            return _Taken(file, Checked(message, None), None)  # Without its tree, which takes many times its bytes.
        except InvalidMessage as refusal:
            # An error message holds any other file whole. The writer of one of these may only have stalled.
            aside = TOO_LARGE_FOLDER if is_too_large else None if is_well_formed(body) else MALFORMED_FOLDER
            origin = f"file {name}, moved to {claims.place_aside(file, aside)}" if aside else f"file {name}"
            return _Taken(file, refused(client, message, refusal, origin), aside)

    def _remove(self, taken: list[_Taken]) -> None:
        for file, _, aside in taken:
            with suppress(FileNotFoundError):
                if aside:
                    sync_folder(claims.set_aside(file, aside).parent)
                else:
                    file.unlink()
        for claim in {each.file.parent for each in taken}:
            _remove_if_empty(claim)
        self._sync(each.file for each in taken)

    def _sync(self, files: Iterable[Path]) -> None:
        for claim in {file.parent for file in files}:
            with suppress(FileNotFoundError):
                sync_folder(claim)
        sync_folder(self._folder)


def _in_order(files: list[Path]) -> list[tuple[Path, int]]:
    """The files that are still there, with their sizes: by name, and namesakes by age."""
    found = []
    for file in files:
        with suppress(FileNotFoundError):
            found.append((file, file.stat()))
    found.sort(key=lambda pair: (pair[0].name, pair[1].st_mtime_ns))
    return [(file, status.st_size) for file, status in found]


def _batches(sized_files: Iterable[tuple[Path, int]]) -> Iterator[list[Path]]:
    batch, total = [], 0
    for file, size in sized_files:
        batch.append(file)
        total += size
        if len(batch) == _BATCH_FILES or total > _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _remove_if_empty(claim: Path) -> None:
    with suppress(OSError):
        claim.rmdir()
