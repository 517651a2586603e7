"""What stored messages depend on in their application. It is stored with them, so a change needs no old source."""

from collections.abc import Mapping

import msgspec

from dqlang import ast
from topology.fingerprints.keys import key_definitions, printed_with_definitions
from topology.fingerprints.meanings import digest_of
from topology.model.application import Application, Queue
from topology.model.reach import Reach
from topology.model.retention import Retention


class QueueOutline(msgspec.Struct, frozen=True, omit_defaults=True):
    persistent: bool = False
    has_timers: bool = False
    has_outbox: bool = False
    original: str | None = None
    """The queue that it is a copy of."""
    copy_rules: tuple[str, ...] = ()
    """The rules that a copy triggers in its original's stead."""
    is_broadcast: bool = False
    unpacks: tuple[str, ...] = ()


class Terms(msgspec.Struct, frozen=True):
    """What the application means with the values of its variables, and where it takes messages from."""

    keys: dict[str, str]
    """A digest for each slicing and each route."""
    cuts: dict[str, str]
    """A digest of each slicing's `require`."""
    variables: dict[str, str]
    """A digest of each value that shapes a key, a `require` or a `retain`, and is not its variable's default."""
    retentions: dict[str, Retention]
    classes: tuple[str, ...]
    error_queues: tuple[str, ...]
    inputs: dict[str, str]
    """The foreign topic of each incoming queue that has one."""
    outputs: tuple[str, ...]
    """The outgoing queues that have a foreign topic."""
    folders: dict[str, str]
    """The `folder` of each incoming queue that has one, as it is written."""


class Outline(msgspec.Struct, frozen=True, omit_defaults=True):
    queues: dict[str, QueueOutline]
    slicings: dict[str, str]
    """For each, a digest of the text of its keys and its `require`."""
    terms: Terms | None = None
    """A plan has none, since it holds no values. Stored outlines may lack them too."""


def outline_of(application: Application, configuration: Mapping[str, object] | None = None) -> Outline:
    """With the values of the external variables, it also tells apart the slicings that these make differ."""
    queues = {name: queue_outline(queue) for name, queue in sorted(application.queues.items())}
    keys, reach = key_definitions(application), Reach(application.program)
    slicings = {}
    for name, slicing in sorted(application.slicings.items()):
        parts = [
            {queue: keys[f"{name} {queue}"] for queue in slicing.queues},
            _condition(slicing.declaration.require, reach),
            _settings(slicing.declaration, reach, configuration or {}),
        ]
        slicings[name] = digest_of(*parts)
    return Outline(queues, slicings)


def queue_outline(queue: Queue) -> QueueOutline:
    return QueueOutline(
        persistent=queue.declaration.persistent,
        has_timers=queue.kind == "echo",
        has_outbox=queue.has_outbox,
        original=queue.original,
        copy_rules=tuple(sorted(rule.name for rule in queue.rules)) if queue.original else (),
        is_broadcast=queue.is_broadcast,
        unpacks=tuple(sorted(slicing.name for slicing in queue.declaration.unpacks)),
    )


def _condition(require: ast.Expr | None, reach: Reach) -> list[str]:
    return [] if require is None else printed_with_definitions(require, reach)


def _settings(slicing: ast.SlicingDecl, reach: Reach, configuration: Mapping[str, object]) -> dict[str, str]:
    used = {found.name.local for found in reach.definitions(slicing) if isinstance(found, ast.VariableDecl)}
    return {name: str(value) for name, value in configuration.items() if name in used}
