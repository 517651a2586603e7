"""Breaks a chain of history accesses (the paper's 5.1.1): a rule moves from its queue to a copy that keeps nothing."""

import dataclasses
from collections.abc import Collection, Iterator

from dqlang import ast
from planner.rewrites.editing import Editor
from planner.rewrites.forecast import Forecast
from planner.rewrites.safety import Safety
from planner.rewrites.sites import Refused, Rewrite, rule_at
from topology.model.application import Application, Rule
from topology.model.graph import accessed_queues


def _places(application: Application) -> Iterator[tuple[str, str]]:
    accessed = accessed_queues(application)
    movable = (rule for rule in application.rules.values() if not _obstacle(application, rule, accessed))
    return ((rule.name, rule.queues[0]) for rule in movable)


def _obstacle(application: Application, rule: Rule, accessed: Collection[str]) -> str | None:
    queue = application.queues.get(rule.declaration.target.name)
    if queue is None:
        return f"{rule.name} is not for a single queue"
    if not (rule.queues_read or rule.tables_read):
        return f"{rule.name} reads no history"
    if any(queue.name in application.tables[name].queues for name in rule.tables_read):
        return f"{rule.name} reads rows that its own queue makes, and must see its trigger in them"
    if queue.name in rule.queues_read:
        return f"{rule.name} reads its own queue, which takes the rewrite `pack`"
    if queue.original or queue.declaration.unpacks:
        return f"{rule.name} has already been moved"
    if queue.name not in accessed and not any(other.queues_read - rule.queues_read for other in queue.rules):
        return f"nothing but {rule.name} ties {queue.name} to a history"
    return None


def _apply(application: Application, place: str, forecast: Forecast) -> ast.Program:
    rule = rule_at(application, place)
    if obstacle := _obstacle(application, rule, accessed_queues(application)):
        raise Refused(obstacle)
    Safety(application).require_may_wait(rule)
    editor, original = Editor(application), application.queues[rule.queues[0]].declaration
    name = editor.fresh(original.name, rule.name)
    copy = ast.QueueDecl(
        name, ast.QueueKind.BASIC, False, errorqueue=original.errorqueue, original=ast.Ref(original.name)
    )
    editor.insert(rule.declaration, copy)
    editor.replace(rule.declaration, dataclasses.replace(rule.declaration, target=ast.Ref(name)))
    forecast.copy(original.name, name)
    forecast.move(rule.name, original.name, name)
    return editor.program()


CHAIN = Rewrite(
    "chain",
    "a rule that reads other history than what else ties its queue to a fragment",
    "The rule no longer runs with its trigger's other rules: it runs later, and sees the history of that moment.",
    _places,
    _apply,
)
