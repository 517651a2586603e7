"""Reads all that a data folder holds, and removes from it what an erasure names. No rule runs here."""

from collections.abc import Iterator

from demaq.client.embedded.shared_runtime import SharedRuntime
from topology.erasure.holdings import Holding, Place, Removal
from topology.erasure.redaction import Redaction


class FolderStorage:
    """The storage of an embedded runtime. A removal overtakes all that waits, between two of its transactions."""

    purge_seconds = 0.0

    def __init__(self, shared: SharedRuntime) -> None:
        self._shared = shared

    def holdings(self) -> Iterator[Holding]:
        with self._shared.between_steps() as runtime, runtime.reading() as folder:
            return folder.holdings()

    def require_workers(self) -> None:
        pass  # This process is the worker.

    def remove(self, removal: Removal, redaction: Redaction) -> None:
        with self._shared.between_steps() as runtime:
            runtime.erase(removal)
            self._shared.withdrawn.update(each.number for each in removal.removed if each.place is Place.OUTBOX)

    def settle(self) -> None:
        """Applies the steps that wait, since they hold rows, and those in which erased rows leave the relations."""
        with self._shared.between_steps() as runtime:
            if not runtime.context.plan.home:
                return
            position = runtime.home_progress.end
        while runtime.home_progress.version.position < position or runtime.home_progress.is_filling:
            with self._shared.between_steps():
                runtime.step_tables(position)
