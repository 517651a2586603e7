"""Finds the parents of messages that are in no history.

A child's id is derived from its parent's id, the rule's name and the update's index (`workers.engine.rules`). So the
ids that the known messages can have led to are computed, generation by generation, until the wanted ones turn up.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from dqlang.ast import QueueKind
from topology.formats.messages import derived_id
from topology.model.application import Application, Queue

_UPDATES_TRIED = (4, 32, 1024)
"""The updates tried for each run of a rule. Few reach across many generations, and many across a wide one."""
_GUESSES_EACH_TIME = 200_000


class Guess(NamedTuple):
    """A message that may have existed, with the rule and the parent that would have given it its id."""

    id: str
    queue: str
    rule: str = ""
    parent: "Guess | None" = None


def find_parents(
    application: Application, known: Mapping[str, str], wanted: Collection[str], through: Collection[str]
) -> dict[str, Guess]:
    """`known` gives the queue of each known id, and `through` the queues that the way to a wanted one can pass."""
    found: dict[str, Guess] = {}
    for updates in _UPDATES_TRIED:
        for guess in islice(_guesses(application, known, through, updates), _GUESSES_EACH_TIME):
            if len(found) == len(wanted):
                return found
            if guess.id in wanted:
                found[guess.id] = guess
    return found


def _guesses(
    application: Application, known: Mapping[str, str], through: Collection[str], updates: int
) -> Iterator[Guess]:
    parents = deque(Guess(id, queue) for id, queue in known.items() if queue in application.queues)
    while parents:
        parent = parents.popleft()
        for origin, queue, rule in _steps(application.queues[parent.queue], through, updates):
            child = Guess(derived_id(f"{parent.id} {origin}"), queue, rule, parent)
            yield child
            if child.id not in known:
                parents.append(child)


def _steps(queue: Queue, through: Collection[str], updates: int) -> Iterator[tuple[str, str, str]]:
    """The possible children of a message of the queue: the text that derives each one's id, its queue, and the rule."""
    for rule in queue.rules:
        for fed in sorted(rule.queues_fed.intersection(through)):
            yield from ((f"{rule.name} {index}", fed, rule.name) for index in range(updates))
    if queue.response and queue.response in through and queue.kind is not QueueKind.INCOMING:
        yield " 0" if queue.kind is QueueKind.ECHO else "answer", queue.response, ""
