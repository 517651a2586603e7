"""The checked application: its queues, slicings and rules, and what each rule reads and writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dqlang import ast
from dqlang.errors import Error, suggestion
from topology.model.limits import Limits

ERRORS = "errors"
DYNAMIC = "demaq.dynamic"
"""The hidden queue that holds every dynamic queue, and the key under which its messages name theirs."""


@dataclass(frozen=True)
class Rule:
    declaration: ast.RuleDecl
    queues: tuple[str, ...]
    """The queues whose messages can trigger it."""
    slicing: str | None
    queue_class: str | None
    slicings_read: frozenset[str]
    queues_read: frozenset[str]
    """Every queue whose history it reads, whole or through a slicing. Like `slicings_read`, without `at_hand`."""
    queues_fed: frozenset[str]
    deletes: bool
    at_hand: frozenset[str] = frozenset()
    """The slicings and queues that it can read in any task: packed into its trigger, or broadcast for it."""
    mirrors_read: frozenset[str] = frozenset()
    """The queues that are broadcast for it."""

    @cached_property
    def name(self) -> str:
        return self.declaration.name


@dataclass(frozen=True)
class Slicing:
    declaration: ast.SlicingDecl
    queues: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.declaration.name


@dataclass(frozen=True)
class Queue:
    declaration: ast.QueueDecl
    slicings: tuple[str, ...]
    rules: tuple[Rule, ...]
    """The rules for the queue, its class and its slicings, in source order."""
    is_read: bool
    """Whether some rule or `require` reads its history, or that of a copy."""
    is_accessed: bool
    """Whether a rule or a `require` reads its history or takes messages out of it."""
    original: str | None = None
    """The queue that it is a copy of."""
    copies: tuple[str, ...] = ()
    copy_slicings: tuple[str, ...] = ()
    """Those of its copies. A message has keys in them, and stays for as long as its copy is in one of these slices."""
    is_broadcast: bool = False

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def kind(self) -> str:
        return self.declaration.kind

    @property
    def interface(self) -> str | None:
        return self.declaration.interface

    @property
    def response(self) -> str | None:
        return self.declaration.response.name if self.declaration.response else None

    @property
    def keeps_history(self) -> bool:
        return self.declaration.persistent or self.is_read

    @property
    def has_foreign_topic(self) -> bool:
        return self.kind in ("incoming", "outgoing") and self.interface in (None, "kafka")

    @property
    def has_outbox(self) -> bool:
        """Whether its messages leave through a gateway, outside the transaction that made them."""
        return self.kind == "outgoing" and self.interface in ("http", "soap", "smtp", "file")


@dataclass(frozen=True)
class Broadcast:
    """One home task holds the queues, and every other task of its group a mirror, which the readers use."""

    queues: tuple[str, ...]
    readers: tuple[str, ...]


@dataclass(frozen=True)
class Application:
    program: ast.Program
    queues: Mapping[str, Queue]
    """With `errors`, and with the hidden queue if there is a class or a dynamic queue."""
    slicings: Mapping[str, Slicing]
    classes: Mapping[str, ast.ClassDecl]
    rules: Mapping[str, Rule]
    limits: Limits
    broadcasts: tuple[Broadcast, ...] = ()

    @property
    def name(self) -> str:
        return self.program.name

    @cached_property
    def reply_queues(self) -> frozenset[str]:
        """The queues whose messages a caller may be waiting for."""
        replies = {queue.response for queue in self.queues.values() if queue.kind == "incoming" and queue.response}
        return frozenset(replies | {ERRORS} if replies else ())

    def queue(self, name: str) -> Queue:
        """The queue that a user named."""
        if name not in self.queues:
            raise Error(f"{self.name} has no queue {name}{suggestion(name, self.queues)}")
        return self.queues[name]
