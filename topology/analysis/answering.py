"""Works out which messages can still lead to the reply that an HTTP caller is waiting for."""

from collections import defaultdict
from collections.abc import Iterable

from dqlang import ast
from topology.formats.messages import DYNAMIC
from topology.model.application import ERRORS, Application
from topology.model.graph import OUTSIDE, error_queue, flows
from topology.model.home import HOME, changes_after_turn, histories_changed, source_queues

KEY_SECONDS = 7 * 86_400
"""How long an idempotency key, and the outcome of its request, are remembered."""


def answering_queues(application: Application) -> frozenset[str]:
    """The queues on the way to a reply: the callers' own, their response queues, and all that can lead to these."""
    asked = [queue for queue in application.queues.values() if queue.kind is ast.QueueKind.INCOMING and queue.response]
    return _leading_to(application, (str(queue.response) for queue in asked)) | {queue.name for queue in asked}


def may_be_answered_by_others(application: Application, response: str) -> bool:
    """Whether a reply can stem from another message than its request, because a rule sets the correlation."""
    leading = _leading_to(application, [response])
    return any(
        (node.target.name if isinstance(node.target, ast.Ref) else DYNAMIC) in leading
        for node in ast.walk(application.program)
        if isinstance(node, ast.EnqueueExpr) and any(option.name == "correlation" for option in node.properties)
    )


def _leading_to(application: Application, targets: Iterable[str]) -> frozenset[str]:
    """The targets, and the queues whose messages, errors or changes to tables can reach them."""
    sources, followed = defaultdict(set), source_queues(application)
    for flow in flows(application):
        sources[flow.target].add(flow.source)
    for queue in application.queues.values():
        for rule in (None, *queue.rules):
            sources[error_queue(queue, rule)].add(queue.name)
        if followed and not followed.isdisjoint(histories_changed(application, queue)):
            for target in (ERRORS, *changes_after_turn(application, queue)):  # A view's errors go to `errors`.
                sources[target].add(queue.name)
    found = list(targets)
    for name in found:
        found += sources.pop(name, ())
    return frozenset(found) - {OUTSIDE, HOME}
