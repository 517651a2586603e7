"""The dependency graph of the paper's section 4.1: where messages flow, and whose history they need."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.model.application import DYNAMIC, ERRORS, Application, Queue, Rule

OUTSIDE = ""
"""The source of the messages that no other message of the application has caused."""


class MessageFlow(NamedTuple):
    source: str
    target: str
    rule: str = ""
    """Empty for a message from outside, a copy and a partner's answer."""


class Access(NamedTuple):
    """Processing a message of `source` needs the history of `target` in the same task."""

    source: str
    target: str


def flows(application: Application) -> Iterator[MessageFlow]:
    """Without those of errors."""
    for queue in application.queues.values():
        if queue.kind == "incoming":
            yield MessageFlow(OUTSIDE, queue.name)
        elif queue.response:
            yield MessageFlow(queue.name, queue.response)
        yield from (MessageFlow(queue.name, copy) for copy in queue.copies)
        for rule in queue.rules:
            yield from (MessageFlow(queue.name, target, rule.name) for target in sorted(rule.queues_fed))


def error_queue(queue: Queue, rule: Rule | None = None) -> str:
    chosen = (rule and rule.declaration.errorqueue) or queue.declaration.errorqueue
    return chosen.name if chosen else ERRORS


def error_queues(application: Application) -> set[str]:
    return {error_queue(queue, rule) for queue in application.queues.values() for rule in (None, *queue.rules)}


def accesses(application: Application) -> Iterator[Access]:
    """`delete` adds none: it can only name the trigger and what its rule has read."""
    for queue in application.queues.values():
        targets = set[str]().union(*(rule.queues_read for rule in queue.rules))
        for slicing in (application.slicings[name] for name in queue.slicings):
            if slicing.declaration.require:
                targets.update(slicing.queues)
        if not application.classes and any(DYNAMIC in rule.queues_fed for rule in queue.rules):
            targets.add(DYNAMIC)  # With no class, only such a rule gives a host program the hidden queue.
        yield from (Access(queue.name, target) for target in sorted(targets))
    for home, *others in (broadcast.queues for broadcast in application.broadcasts):
        yield from (Access(home, other) for other in others)
