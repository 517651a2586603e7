"""Reads the relations and views of an application that runs in this process."""

import math
import threading
from time import monotonic

from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.tables.reader import READ_SECONDS, TablesBehind
from demaq.client.tables.versions import UnknownVersion
from topology.formats.tables import TableStatus, Version
from workers.embedded.runtime import Embedded
from workers.embedded.tasks import HomeProgress
from workers.tables.snapshot import TableSnapshot


class EmbeddedTableReader:
    """A reader of the home's own store. It takes the runtime's lock only to apply steps that wait, and runs no rule."""

    is_loaded = True
    lag = 0

    def __init__(self, runtime: Embedded, shared: SharedRuntime, *, completes_fills: bool) -> None:
        """If it `completes_fills`, reads build the indexes that look-ups ask for, and fresh ones fill the views."""
        self._runtime = runtime
        self._shared = shared
        self._completes_fills = completes_fills
        self._application = runtime.context.application.name
        self._committed = threading.Condition()
        self._stop_observing = shared.observe(self._wake)

    def snapshot(
        self, *, stale: bool = False, at_least: Version | None = None, timeout: float | None = None
    ) -> TableSnapshot:
        if timeout is None:
            timeout = math.inf if self._completes_fills else READ_SECONDS
        progress, deadline = self._runtime.home_progress, monotonic() + timeout
        if at_least and at_least.position > progress.end:
            raise UnknownVersion.ahead(self._application)
        position = _needed_position(progress, stale, at_least)
        while not self._will_do(progress, position, stale):
            with self._shared.between_steps() as runtime:
                has_worked = runtime.step_tables(position)
            progress = self._runtime.home_progress
            if not (self._will_do(progress, position, stale) or (has_worked and monotonic() < deadline)):
                raise TablesBehind(f"the tables cannot be read after {timeout:g} s: {self._obstacle()}")
        while self._completes_fills and self._runtime.has_index_work and monotonic() < deadline:
            with self._shared.between_steps() as runtime:
                runtime.step_tables()
        snapshot = self._runtime.snapshot()  # It may be one commit ahead of the progress, and so may `at_least`.
        if at_least and not snapshot.version.covers(at_least):
            raise UnknownVersion.ahead(self._application)
        return snapshot

    def snapshot_at_once(self, *, stale: bool = False, at_least: Version | None = None) -> TableSnapshot | None:
        progress = self._runtime.home_progress
        if at_least and not progress.version.covers(at_least):
            return None
        will_do = self._will_do(progress, _needed_position(progress, stale, at_least), stale)
        return self._runtime.snapshot() if will_do else None

    def wait_for_change(self, seen: Version, timeout: float) -> bool:
        with self._committed:
            return self._committed.wait_for(lambda: self._runtime.home_progress.version != seen, timeout)

    def close(self) -> None:
        self._stop_observing()

    def _will_do(self, progress: HomeProgress, position: int, stale: bool) -> bool:
        awaits_fills = progress.is_filling and self._completes_fills and not stale
        return progress.has_started and progress.version.position >= position and not awaits_fills

    def _obstacle(self) -> str:
        with self._runtime.snapshot() as snapshot:
            filling = [name for name, entry in snapshot.catalog().items() if entry.status is TableStatus.FILLING]
        return f"the fill of {', '.join(filling)} is not complete" if filling else "earlier steps are still waiting"

    def _wake(self, *_: object) -> None:
        with self._committed:
            self._committed.notify_all()


def _needed_position(progress: HomeProgress, stale: bool, at_least: Version | None) -> int:
    return max(0 if stale else progress.fresh_from, at_least.position if at_least else 0)
