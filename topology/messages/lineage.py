"""Finds the parents of messages that are in no history.

A child's id is derived from its parent's id, the rule's name and the update's index (`workers.engine.rules`). So the
ids that the known messages can have led to are computed, generation by generation, until the wanted ones turn up.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from dqlang.ast import QueueKind
from topology.formats.messages import DYNAMIC, derived_id
from topology.model.application import Application, Queue, Rule

_UPDATES_TRIED = (4, 32, 1024)
"""The updates tried for each run of a rule. Few reach across many generations, and many across a wide one."""


class Guess(NamedTuple):
    """A message that may have existed, with the rule and the parent that would have given it its id."""

    id: str
    queue: str
    rule: str = ""
    parent: "Guess | None" = None


def find_parents(
    application: Application,
    known: Mapping[str, str],
    wanted: Collection[str],
    through: Collection[str],
    guesses_each_time: int = 200_000,
) -> dict[str, Guess]:
    """`known` gives the queue of each known id, and `through` the queues that the way to a wanted one can pass."""
    found: dict[str, Guess] = {}
    for updates in (*_UPDATES_TRIED, *([2 * len(wanted)] if 2 * len(wanted) > _UPDATES_TRIED[-1] else [])):
        for guess in islice(_guesses(application, known, through, updates), guesses_each_time):
            if len(found) == len(wanted):
                return found
            if guess.id in wanted:
                found[guess.id] = guess
    return found


def _guesses(
    application: Application, known: Mapping[str, str], through: Collection[str], updates: int
) -> Iterator[Guess]:
    parents = deque(Guess(id, queue if queue in application.queues else DYNAMIC) for id, queue in known.items())
    while parents:
        parent = parents.popleft()
        for origin, queue, rule in _steps(application, parent.queue, through, updates):
            child = Guess(derived_id(f"{parent.id} {origin}"), queue, rule, parent)
            yield child
            if child.id not in known:
                parents.append(child)


def _steps(
    application: Application, name: str, through: Collection[str], updates: int
) -> Iterator[tuple[str, str, str]]:
    """The possible children of a message of the queue: the text that derives each one's id, its queue, and the rule."""
    if (queue := application.queues.get(name)) is None:
        return
    for rule in _rules_for(application, queue):
        for fed in sorted(rule.queues_fed.intersection(through)):
            yield from ((f"{rule.name} {index}", fed, rule.name) for index in range(updates))
    if queue.response and queue.response in through and queue.kind is not QueueKind.INCOMING:
        yield " 0" if queue.kind is QueueKind.ECHO else "answer", queue.response, ""


def _rules_for(application: Application, queue: Queue) -> Iterator[Rule]:
    """A message keeps its id in a copy and in a package, and so is the parent of what the rules for these make."""
    yield from queue.rules
    for name in queue.copies:
        yield from _rules_for(application, application.queues[name])
    if any(rule.name.rstrip("_").endswith(("-pack", "-fork")) for rule in queue.rules):
        yield from (rule for other in application.queues.values() if other.declaration.unpacks for rule in other.rules)
