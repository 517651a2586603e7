"""The interface between a task and its components."""

from topology.units import MEBIBYTE
from workers.engine.effects import TaskEffects

PUNCTUATION_BYTES = 4 * MEBIBYTE
"""How much of the due timers, of the expired messages or of a destroyed queue is taken at once."""


class Component:
    """A component is a part of a task that has work at certain times, or at the end of a transaction, or both.

    It writes through the task's stores only, so a new task on those stores goes on from the last commit.
    The task calls it once a transaction, and never for each message.
    """

    next_due: int | None = None
    """When `punctuate` next has work, in microseconds since 1970."""

    def punctuate(self, now: int) -> None:
        """Does a bounded share of the work that is due, and updates `next_due`."""

    def flush(self, effects: TaskEffects) -> None:
        """Ends a transaction: saves what is only in memory, and adds to the effects. Their `history` is complete."""
