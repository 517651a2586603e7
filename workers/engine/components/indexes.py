"""Deletes the indexes that no rule uses."""

from workers.engine.components.base import Component
from workers.store.summaries import FormerIndexes

_LISTS_AT_ONCE = 2000


class IndexCleaner(Component):
    """An index cleaner removes former indexes bit by bit, and is due for as long as any are left."""

    def __init__(self, former: FormerIndexes) -> None:
        self._former = former
        self.next_due = 0 if former else None

    def punctuate(self, now: int) -> None:
        self._former.remove(_LISTS_AT_ONCE)
        self.next_due = 0 if self._former else None
