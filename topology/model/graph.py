"""The dependency graph of the paper's section 4.1: where messages flow, and whose history they need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dqlang.ast import QueueKind
from topology.formats.messages import DYNAMIC
from topology.model.application import ERRORS, Application, Queue, Rule
from topology.model.home import HOME

OUTSIDE = ""
"""The source of the messages that no other message of the application has caused."""


class MessageFlow(NamedTuple):
    """An edge along which messages of the queue `source` lead to messages of the queue `target`."""

    source: str
    target: str
    rule: str = ""
    """Empty for a message from outside, a tick, a copy, a change of a table and the response of an external service."""


class Access(NamedTuple):
    """An edge which says that processing a message of `source` needs the history of `target` in the same task."""

    source: str
    target: str


def flows(application: Application) -> Iterator[MessageFlow]:
    """All flows but those of error messages. The messages of a `changes of` queue come from `HOME`."""
    fed_from_outside = application.scheduled_queues | application.attachment_queues
    for queue in application.queues.values():
        if queue.kind is QueueKind.INCOMING or queue.name in fed_from_outside:
            yield MessageFlow(OUTSIDE, queue.name)
        if queue.response and queue.kind is not QueueKind.INCOMING:
            yield MessageFlow(queue.name, queue.response)
        if queue.name in application.changes_queues:
            yield MessageFlow(HOME, queue.name)
        yield from (MessageFlow(queue.name, copy) for copy in queue.copies)
        for rule in queue.rules:
            yield from (MessageFlow(queue.name, target, rule.name) for target in sorted(rule.queues_fed))


def error_queue(queue: Queue, rule: Rule | None = None) -> str:
    chosen = (rule and rule.declaration.errorqueue) or queue.declaration.errorqueue
    return chosen.name if chosen else ERRORS


def error_queues(application: Application) -> set[str]:
    return {error_queue(queue, rule) for queue in application.queues.values() for rule in (None, *queue.rules)}


def reachable_queues(application: Application, queues: Iterable[str]) -> set[str]:
    """These queues, and those that their messages can lead to along the `flows`."""
    return _closure(queues, flows(application))


def queues_leading_to(application: Application, queues: Iterable[str]) -> set[str]:
    """These queues, and those whose rules can lead to them with no timer or remote system in between."""
    return _closure(queues, (MessageFlow(flow.target, flow.source) for flow in flows(application) if flow.rule))


def affected_queues(application: Application, queues: Iterable[str]) -> set[str]:
    """Like `reachable_queues`, but also through errors and tables. An undeclared name is that of a dynamic queue."""
    edges = [*flows(application)]
    for queue in application.queues.values():
        edges += (MessageFlow(queue.name, error_queue(queue, rule)) for rule in (None, *queue.rules))
        if queue.is_read:
            edges.append(MessageFlow(queue.name, HOME))
    return _closure((name if name in application.queues else DYNAMIC for name in queues), edges)


def _closure(queues: Iterable[str], edges: Iterable[MessageFlow]) -> set[str]:
    targets = defaultdict(set)
    for edge in edges:
        targets[edge.source].add(edge.target)
    found, open = set[str](), set(queues)
    while open:
        found |= open
        open = set[str]().union(*(targets[name] for name in open)) - found
    return found


def accessed_queues(application: Application) -> set[str]:
    """The queues whose history, or that of a copy, a rule or a `require` reads or shortens. Relations do not count."""
    rules, slicings = application.rules.values(), application.slicings.values()
    found = {name for broadcast in application.broadcasts for name in broadcast.queues}.union(
        *(rule.queues_read for rule in rules),
        *(rule.queues for rule in rules if rule.deletes),
        *(slicing.queues for slicing in slicings if slicing.declaration.require),
    )
    return found.union(filter(None, [application.queues[name].original for name in found]))


def accesses(application: Application) -> Iterator[Access]:
    """All accesses to history. `delete` adds none: it can only name the trigger and what its rule has read."""
    for queue in application.queues.values():
        targets = set[str]().union(*(rule.queues_read for rule in queue.rules))
        for slicing in (application.slicings[name] for name in queue.slicings):
            if slicing.declaration.require:
                targets.update(slicing.queues)
        if not application.classes and any(rule.writes_dynamic_queues for rule in queue.rules):
            targets.add(DYNAMIC)  # With no class, only such a rule gives a host program the hidden queue.
        yield from (Access(queue.name, target) for target in sorted(targets))
    for home, *others in (broadcast.queues for broadcast in application.broadcasts):
        yield from (Access(home, other) for other in others)
