"""Reads all that a data folder holds, and removes from it what an erasure names."""

from collections.abc import Iterator

from demaq.client.embedded.shared_runtime import SharedRuntime
from topology.erasure.holdings import Holding, Removal, StoreKind
from topology.erasure.redaction import Redactor
from topology.formats.plan import Address
from topology.formats.state import Progress

_TURNS = 4


class FolderStorage:
    """The storage of an embedded runtime. A removal overtakes all that waits, between two of its transactions."""

    purge_seconds = 0.0

    def __init__(self, shared: SharedRuntime, *, runs_rules: bool) -> None:
        self._shared = shared
        self._runs_rules = runs_rules
        with shared.between_steps() as runtime:
            self.has_output_topics = runtime.has_topics

    def holdings(self) -> Iterator[Holding]:
        with self._shared.between_steps() as runtime, runtime.reading() as folder:
            return folder.holdings()

    def require_workers(self) -> None:
        pass  # This process is the worker.

    def remove(self, removal: Removal, redactor: Redactor) -> None:
        self.settle()  # A row that is missing from a refilled table would be announced by a message that stays.
        with self._shared.between_steps() as runtime:
            runtime.erase(removal)
            self._shared.withdrawn.update(each.number for each in removal.removed if each.kind is StoreKind.OUTBOX)

    def settle(self) -> None:
        """Applies the steps that wait, since they hold rows, and those in which erased rows leave the relations."""
        with self._shared.between_steps() as runtime:
            if not runtime.context.plan.home:
                return
            position = runtime.home_progress.end
        while runtime.home_progress.version.position < position or runtime.home_progress.is_filling:
            with self._shared.between_steps():
                runtime.step_tables(position)

    def catch_up(self) -> bool:
        """A task takes an erasure from its inbox, also an empty one, only when it has no pending commands."""
        for _ in range(_TURNS if self._runs_rules else 0):
            with self._shared.between_steps() as runtime:
                runtime.submit(Removal().commands(runtime.context.plan.addresses()))
            ends = {task: progress.inbox + backlog for task, (progress, backlog) in self._progress().items()}
            while self._shared.step() and any(
                progress.inbox < ends[task] + bool(progress.waiting) for task, (progress, _) in self._progress().items()
            ):
                pass
        return self._runs_rules

    def _progress(self) -> dict[Address, tuple[Progress, int]]:
        with self._shared.between_steps() as runtime:
            return runtime.progress()
