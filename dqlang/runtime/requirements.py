"""Finds how many of a slice's newest messages its `require` condition keeps."""

from collections.abc import Callable, Sequence

from dqlang import host
from dqlang.context import Evaluation
from dqlang.runtime.summaries import Last, State, Summary, Total, history_of
from dqlang.xdm.atomic import Atomic

Condition = Callable[[Evaluation, Sequence[host.HostMessage]], bool]
Keeper = Callable[[Evaluation, Sequence[host.HostMessage]], int]


def shortest_suffix(holds: Condition, ev: Evaluation, messages: Sequence[host.HostMessage]) -> int:
    """Tries ever longer suffixes. If no shorter one satisfies the condition, the whole slice stays."""
    suffix: list[host.HostMessage] = []
    while len(suffix) < len(messages) - 1:
        suffix.insert(0, messages[-len(suffix) - 1])
        if holds(ev, suffix):
            return len(suffix)
    return len(messages)


def suffix_state(ev: Evaluation, summary: Summary) -> State:
    """Extends a summary, to which order means nothing, by the message that this suffix has more than the last."""
    assert ev.suffix, "a condition is running"
    length, state = ev.suffix_states.get(summary) or (0, summary.empty)
    for message in ev.suffix[: len(ev.suffix) - length]:
        ev.root_of(message)
        state = summary.added(state, message, ev)
    ev.suffix_states[summary] = len(ev.suffix), state
    return state


def suffix_total(ev: Evaluation, total: Total) -> Atomic | None:
    """Doubles are added up anew for each suffix, since their order matters."""
    state = suffix_state(ev, total)
    return total.result(state if total.is_exact(state) else total.over(ev.suffix or (), ev))


def fixed_length(length: int, _ev: Evaluation, messages: Sequence[host.HostMessage]) -> int:
    return min(length, len(messages))


def back_to_last_match(holds: Condition, last: Last, ev: Evaluation, messages: Sequence[host.HostMessage]) -> int:
    """Finds the suffix for a condition that asks whether some message has an item."""
    assert ev.message, "a condition runs when a message joins the history"
    seqnos = history_of(ev).summary(last, ev.message.keys[last.name], ev)
    if not seqnos or seqnos[-1] == messages[0].seqno:
        return len(messages)
    length = next(length for length in range(1, len(messages)) if messages[-length].seqno == seqnos[-1])
    holds(ev, [messages[-length]])  # If its part failed, this raises the error.
    return length
