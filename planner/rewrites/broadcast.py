"""Broadcasts reference data: one task keeps a queue, and every other task of its group a mirror of it."""

from collections.abc import Iterator

from dqlang import ast
from planner.rewrites.editing import Editor
from planner.rewrites.forecast import Forecast
from planner.rewrites.safety import Safety, require_named_reads
from planner.rewrites.sites import Refused, Rewrite, queue_at
from topology.model.application import Application
from topology.model.graph import accessed_queues


def _places(application: Application) -> Iterator[tuple[str, str]]:
    covered, accessed = set[str](), accessed_queues(application)
    for queue in application.queues.values():
        if queue.is_read and queue.name in accessed and not queue.is_dynamic and queue.name not in covered:
            covered.update(_sliced_with(application, queue.name))
            yield queue.name, queue.name


def _sliced_with(application: Application, name: str) -> list[str]:
    """The queue, and all that share a slice with one of these."""
    queues = [name]
    for queue in queues:
        for slicing in application.queues[queue].slicings:
            queues += [member for member in application.slicings[slicing].queues if member not in queues]
    return queues


def _apply(application: Application, place: str, forecast: Forecast) -> ast.Program:
    if queue_at(application, place).is_broadcast:
        raise Refused(f"{place} is already broadcast")
    queues = _sliced_with(application, place)
    readers, reasons, safety = [], [], Safety(application)
    for rule in application.rules.values():
        if rule.queues_read.intersection(queues):
            try:
                require_named_reads(application, rule)
                safety.require_may_lag(rule, queues)
                readers.append(rule)
            except Refused as refusal:
                reasons.append(str(refusal))  # It goes on reading the original, in the home task.
    if not readers:
        raise Refused("; ".join(reasons) or f"no rule reads {place}")
    editor = Editor(application)
    names = tuple(ast.Ref(rule.name) for rule in readers)
    editor.insert(readers[0].declaration, ast.BroadcastDecl(tuple(map(ast.Ref, queues)), names))
    return editor.program()


BROADCAST = Rewrite(
    "broadcast",
    "a queue that a rule reads",
    "Rules that only read the queue see a mirror that lags behind: they may miss a change that was acknowledged before "
    "their trigger was sent. No longer tied to one task, they may take their triggers in another order.",
    _places,
    _apply,
)
