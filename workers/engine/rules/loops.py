"""Stops chains of messages that come back to a queue too often, or make too much on their way."""

from collections.abc import Collection

from dqlang.errors import Position, XQueryError
from topology.formats.commands import Command, Enqueue
from topology.formats.messages import Message
from topology.model.limits import Limits

ENDLESS_CHAIN = "DQLM0004"
_TRACKED_RUNS = 10_000

_Run = tuple[str, int]
"""A message's `cause` and `sent`: all that follows from an external message, or from one of its timers or answers."""


class LoopGuard:
    """A loop guard enforces the limits on loops in one task. It stores nothing, so a restart renews each allowance."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._totals: dict[_Run, tuple[int, int]] = {}
        """How many messages have looped, and the bytes that the loop has made."""
        self._stopped: set[_Run] = set()

    def admit(self, message: Message, position: Position | None) -> None:
        """Counts a message that comes back to a queue of its chain. Raises if the loop has passed a limit."""
        self._add(message, 1, _size(message))
        if message.lineage.loop_count > self._limits.max_chain_length:
            problem = f"a chain of messages has looped {self._limits.max_chain_length:,} times (qs:max-chain-length)"
            raise XQueryError(ENDLESS_CHAIN, problem, position)
        if excess := self._excess(message):
            raise XQueryError(ENDLESS_CHAIN, f"one message has led to {excess}", position)

    def count_side_output(self, trigger: Message, output: Collection[Command]) -> None:
        """If the trigger's output goes on with a loop, the rest of that output counts for the loop too."""
        count = trigger.lineage.loop_count
        side = [each for each in output if not (isinstance(each, Enqueue) and each.message.lineage.loop_count > count)]
        if 0 < len(side) < len(output):
            self._add(trigger, 0, sum(_size(each.message) if isinstance(each, Enqueue) else each.size for each in side))

    def should_report(self, code: str, trigger: Message) -> bool:
        """A loop that branches is stopped in many places at once, and reported in the first."""
        if code != ENDLESS_CHAIN or trigger.is_error or not self._excess(trigger):
            return True
        is_first = _run_of(trigger) not in self._stopped
        self._stopped.add(_run_of(trigger))
        return is_first

    def _add(self, message: Message, count: int, size: int) -> None:
        run = _run_of(message)
        count_before, size_before = self._totals.pop(run, (0, 0))
        self._totals[run] = count_before + count, size_before + size
        if len(self._totals) > _TRACKED_RUNS:
            self._totals = dict(list(self._totals.items())[_TRACKED_RUNS // 2 :])
            self._stopped &= self._totals.keys()

    def _excess(self, message: Message) -> str | None:
        """The limit that the loops of the message's run have passed."""
        count, size = self._totals.get(_run_of(message), (0, 0))
        if count > self._limits.max_loop_messages:
            return f"{self._limits.max_loop_messages:,} looping messages (qs:max-loop-messages)"
        if size > self._limits.max_loop_bytes:
            return f"{self._limits.max_loop_bytes:,} bytes of messages in a loop (qs:max-loop-bytes)"
        return None


def _run_of(message: Message) -> _Run:
    return message.cause, message.sent


def _size(message: Message) -> int:
    return len(message.body) + sum(map(len, message.properties.values()))
