"""The tree of messages that led to a message and followed from it.

All messages of a tree name the same cause, and each names its parent. A message that is in no history is still known
by its children, which give its id and queue, or in full by an error about it. The root of what a client's batch, an
expiry or a fill has led to is that step, which is no message.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from demaq.client.interface import ApplicationClient, MessageFilter
from demaq.operations.errors import closed_among
from demaq.operations.ids import check_prefix, only_match
from demaq.operations.messages import message_view
from demaq.operations.protocol import TraceRequest, TraceStep
from dqlang.ast import QueueKind
from dqlang.errors import Error
from topology.formats.messages import Message
from topology.messages.lineage import find_parents
from topology.messages.retries import failed_message
from topology.model.application import Application

_STEP = "(step)"
"""Stands for the queue of a root that is a step."""


@dataclass
class _Node:
    id: str
    queue: str
    time: int
    parent: str
    """The parent or, where that is not known, the root. Empty for the root."""
    rule: str = ""
    message: Message | None = None
    is_direct: bool = True


def trace(client: ApplicationClient, request: TraceRequest) -> Iterator[TraceStep]:
    id, cause = _resolve(client, check_prefix(request.id))
    family = _everywhere(client, lambda message: message.cause == cause)
    closed = closed_among(client, family)
    nodes = _nodes(family, cause)
    if not all(node.is_direct for node in nodes.values()):
        _bridge_gaps(nodes, client.application)
    for depth, node in _walk(nodes, cause, id):
        yield TraceStep(
            depth=depth,
            id=node.id,
            queue=node.message.shown_queue if node.message else node.queue,
            rule=node.rule or None,
            is_direct=node.is_direct,
            is_asked=node.id == id,
            message=message_view(node.message, closed) if node.message else None,
        )


def _everywhere(client: ApplicationClient, condition: MessageFilter) -> list[Message]:
    return [
        message
        for queue in client.catalog.original_histories
        for message in client.messages(queue, condition=condition)
    ]


def _resolve(client: ApplicationClient, prefix: str) -> tuple[str, str]:
    """The whole id that starts with the prefix, and the id of its cause."""

    def named_by(message: Message) -> list[str]:
        return [id for id in (message.id, message.lineage.parent, message.cause) if id.startswith(prefix)]

    mentions = _everywhere(client, lambda message: bool(named_by(message)))
    causes = {id: message.cause for message in mentions for id in named_by(message)}
    if not causes:
        raise Error(f"no history holds the message {prefix} or anything that it led to")
    id = only_match(prefix, causes)
    return id, causes[id]


def _nodes(family: list[Message], cause: str) -> dict[str, _Node]:
    nodes: dict[str, _Node] = {}
    for message in (*family, *filter(None, map(failed_message, family))):
        node = _Node(
            message.id,
            message.queue,
            message.time or message.sent,
            message.lineage.parent or ("" if message.id == cause else cause),
            message.lineage.rule,
            message,
        )
        nodes.setdefault(message.id, node)
    for child in sorted(nodes.values(), key=lambda node: node.time):
        if child.message and child.parent not in nodes and child.parent not in ("", cause):
            nodes[child.parent] = _Node(child.parent, child.message.lineage.source, child.time, cause, is_direct=False)
    first_queue = next((message.lineage.visited_queues[0] for message in family if message.lineage.visited_queues), "?")
    is_step = any(message.id != cause and not message.lineage.parent for message in family)
    nodes.setdefault(cause, _Node(cause, _STEP if is_step else first_queue, 0, ""))
    return nodes


def _bridge_gaps(nodes: dict[str, _Node], application: Application) -> None:
    loose = {node.id for node in nodes.values() if not node.is_direct}
    through = {
        queue
        for node in nodes.values()
        if node.message and node.parent in loose
        for queue in node.message.lineage.visited_queues
    }
    if any(queue.kind is QueueKind.ECHO and queue.response in through for queue in application.queues.values()):
        through = set(application.queues)  # A timer resets the visited queues.
    known = {node.id: node.queue for node in nodes.values()}
    for guess in find_parents(application, known, loose, through).values():
        time = nodes[guess.id].time
        while guess.parent:
            node = nodes.setdefault(guess.id, _Node(guess.id, guess.queue, time, ""))
            node.parent, node.rule, node.is_direct = guess.parent.id, guess.rule, True
            guess = guess.parent


def _walk(nodes: Mapping[str, _Node], root: str, asked: str) -> Iterator[tuple[int, _Node]]:
    """The ancestors of `asked` and its descendants."""
    children = defaultdict(list)
    for node in sorted(nodes.values(), key=lambda node: node.time, reverse=True):
        children[node.parent].append(node)
    ancestors, at = set(), asked
    while at:
        ancestors.add(at)
        at = nodes[at].parent
    stack = [(0, nodes[root], False)]
    while stack:  # Chains are deeper than Python's stack.
        depth, node, is_below = stack.pop()
        yield depth, node
        is_below |= node.id == asked
        stack += ((depth + 1, child, is_below) for child in children[node.id] if is_below or child.id in ancestors)
