"""Separates two slicings of one queue (the paper's 5.3.1): one of them moves to a copy of the queue."""

import dataclasses
from collections.abc import Iterator

from dqlang import ast
from planner.rewrites.editing import Editor
from planner.rewrites.forecast import Forecast
from planner.rewrites.safety import Safety, require_named_reads, require_no_tables
from planner.rewrites.sites import Refused, Rewrite, listed, queue_at
from topology.model.application import Application, Queue, Rule, Slicing


def _places(application: Application) -> Iterator[tuple[str, str]]:
    for queue in application.queues.values():
        if len(slicings := _accessed_slicings(application, queue)) > 1:
            yield from ((f"{queue.name}/{slicing}", queue.name) for slicing in slicings)


def _accessed_slicings(application: Application, queue: Queue) -> list[str]:
    read = set[str]().union(*(rule.slicings_read for rule in application.rules.values()))
    return [name for name in queue.slicings if name in read or application.slicings[name].declaration.require]


def _apply(application: Application, place: str, forecast: Forecast) -> ast.Program:
    queue, slicing = _site(application, place)
    _require_same_steps(application, slicing)
    readers = [rule for rule in application.rules.values() if queue.name in rule.queues_read]
    for rule in (*readers, *queue.rules):
        if rule.deletes:
            raise Refused(f"{rule.name} may delete from {queue.name}")
    moved = [rule for rule in queue.rules if slicing.name in (rule.slicing, *rule.slicings_read)]
    safety = Safety(application)
    for rule in moved:
        _require_movable(application, safety, rule, queue, slicing)
    for rule in readers:
        if rule not in moved:
            _require_passive(application, safety, rule, queue, slicing)
    safety.require_may_join_late(queue.name, slicing.name)

    editor, original = Editor(application), queue.declaration
    name = editor.fresh(queue.name, slicing.name)
    copy = ast.QueueDecl(
        name, ast.QueueKind.BASIC, original.persistent, retain=original.retain, errorqueue=original.errorqueue
    )
    # A `retain` may use variables, which are written with the prefixes of the queue's module.
    neighbour = original if original.retain else slicing.declaration
    editor.insert(neighbour, dataclasses.replace(copy, original=ast.Ref(queue.name)))
    if queue.is_read:  # Its host program may now have no reader, and would keep no history of a transient queue.
        editor.replace(original, dataclasses.replace(original, persistent=True))
    members = tuple(
        dataclasses.replace(member, queue=ast.Ref(name)) if member.queue.name == queue.name else member
        for member in slicing.declaration.members
    )
    editor.replace(slicing.declaration, dataclasses.replace(slicing.declaration, members=members))
    forecast.copy(queue.name, name, reports_back=slicing.declaration.require is not None)
    for rule in moved:
        if not rule.slicing:
            editor.replace(rule.declaration, dataclasses.replace(rule.declaration, target=ast.Ref(name)))
        forecast.move(rule.name, queue.name, name, forecast.share(queue.name, rule.queues))
    return editor.program()


def _site(application: Application, place: str) -> tuple[Queue, Slicing]:
    name, _, slicing = place.partition("/")
    queue = queue_at(application, name)
    accessed = _accessed_slicings(application, queue)
    if len(accessed) < 2:
        raise Refused(f"{name} has no two slicings in use that could be separated")
    if slicing not in accessed:
        raise Refused(f"the slicings in use on {name} are {listed(accessed)}: name one, as in {name}/{accessed[-1]}")
    if queue.original:
        raise Refused(f"{name} is itself a copy")
    return queue, application.slicings[slicing]


def _require_same_steps(application: Application, slicing: Slicing) -> None:
    """Checks that no relation would change in the copy's turn, which is another step than the original's."""
    for table in application.tables.values():
        if table.source == slicing.name:
            raise Refused(f"the relation {table.name} follows {slicing.name}, and would lag behind its messages")
        if table.source in slicing.queues and slicing.declaration.require:
            raise Refused(
                f"the relation {table.name} follows {table.source}, and would lose what the require of {slicing.name} "
                "cuts in a later step"
            )


def _require_movable(application: Application, safety: Safety, rule: Rule, queue: Queue, slicing: Slicing) -> None:
    """Checks that the copy can trigger the rule in place of the original."""
    if rule.slicing not in (None, slicing.name):
        raise Refused(f"{rule.name} is for {rule.slicing}, but reads {slicing.name}")
    require_no_tables(rule)
    _require_one_side(application, rule, queue, slicing)
    safety.require_may_wait(rule, settled=[queue.name])


def _require_passive(application: Application, safety: Safety, rule: Rule, queue: Queue, slicing: Slicing) -> None:
    """Checks a rule that stays. It may read the copy, or an original that the copy's `require` shortens."""
    if slicing.name in rule.slicings_read:
        require_named_reads(application, rule)
        _require_one_side(application, rule, queue, slicing)
        safety.require_may_lag(rule, [queue.name])
    elif slicing.declaration.require and _reads_whole(application, rule, queue):
        safety.require_may_lag(rule, [queue.name])


def _require_one_side(application: Application, rule: Rule, queue: Queue, slicing: Slicing) -> None:
    """Checks that the rule does not read both the copy and the original, whose messages are different nodes."""
    if others := rule.slicings_read.intersection(queue.slicings) - {slicing.name}:
        raise Refused(f"{rule.name} needs both {slicing.name} and {listed(others)}")
    if _reads_whole(application, rule, queue):
        raise Refused(f"{rule.name} needs both {slicing.name} and all of {queue.name}")


def _reads_whole(application: Application, rule: Rule, queue: Queue) -> bool:
    return queue.name in application.effects.of(rule.declaration).queues_read


REPLICATE = Rewrite(
    "replicate",
    "a queue with two slicings in use",
    "The slicing lags behind the queue: a lookup may miss a message that was acknowledged before it, and messages "
    "that the queue keeps in different partitions may enter a slice in another order.",
    _places,
    _apply,
)
