"""The checked application: its queues, slicings and rules, and what each rule reads and writes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from dqlang import ast
from dqlang.ast import QueueKind
from dqlang.errors import Error, suggestion
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.symbols import SymbolTable
from dqlang.semantics.tables import Table, ViewGroup
from topology.formats.messages import DYNAMIC
from topology.interfaces.description import Interface, Options
from topology.interfaces.registry import interface_of
from topology.model.limits import Limits

ERRORS = "errors"


@dataclass(frozen=True)
class Rule:
    """A checked rule, with the queues that trigger it and those that it reads and writes."""

    declaration: ast.RuleDecl
    queues: tuple[str, ...]
    """The queues whose messages can trigger it."""
    slicing: str | None
    queue_class: str | None
    slicings_read: frozenset[str]
    queues_read: frozenset[str]
    """Every queue whose history it reads, whole, through a slicing or under a table. Like `slicings_read`, without
    `at_hand`."""
    queues_fed: frozenset[str]
    deletes: bool
    at_hand: frozenset[str] = frozenset()
    """The slicings and queues that it can read in any task: packed into its trigger, or broadcast for it."""
    mirrors_read: frozenset[str] = frozenset()
    """The queues that are broadcast for it."""
    tables_read: frozenset[str] = frozenset()
    """The relations and views that it names in `qs:rows`, or all of them if it computes a name."""

    @cached_property
    def name(self) -> str:
        return self.declaration.name

    @property
    def reads_dynamic_queues(self) -> bool:
        return DYNAMIC in self.queues_read

    @property
    def writes_dynamic_queues(self) -> bool:
        """Whether it creates or destroys a dynamic queue, or enqueues into one."""
        return DYNAMIC in self.queues_fed


@dataclass(frozen=True)
class Slicing:
    """A slicing partitions the messages of its queues into slices, by a key."""

    declaration: ast.SlicingDecl
    queues: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.declaration.name


@dataclass(frozen=True)
class Queue:
    """A checked queue, with its slicings, its rules and its copies."""

    declaration: ast.QueueDecl
    slicings: tuple[str, ...]
    rules: tuple[Rule, ...]
    """The rules for the queue, its class and its slicings, in source order."""
    is_read: bool
    """Whether some rule, `require` or relation reads its history, or that of a copy."""
    is_accessed: bool
    """Whether a rule, a `require` or a relation reads its history or takes messages out of it."""
    original: str | None = None
    """The queue that it is a copy of."""
    copies: tuple[str, ...] = ()
    copy_slicings: tuple[str, ...] = ()
    """The slicings of its copies. A message has keys in them, and stays for as long as its copy is in such a slice."""
    is_broadcast: bool = False

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def kind(self) -> QueueKind:
        return self.declaration.kind

    @property
    def is_dynamic(self) -> bool:
        """Whether this is the hidden queue that holds the messages of all dynamic queues."""
        return self.declaration.name == DYNAMIC

    @property
    def is_built_in(self) -> bool:
        """Whether it needs no declaration, as `errors` and the hidden queue do."""
        return self.name == ERRORS or self.is_dynamic

    @cached_property
    def interface(self) -> Interface[Options]:
        return interface_of(self.declaration)

    @property
    def response(self) -> str | None:
        return self.declaration.response.name if self.declaration.response else None

    @property
    def attachments(self) -> str | None:
        return self.declaration.attachments.name if self.declaration.attachments else None

    @property
    def keeps_history(self) -> bool:
        return self.declaration.persistent or self.is_read

    @property
    def has_plain_topic(self) -> bool:
        return self.interface.has_topic

    @property
    def has_outbox(self) -> bool:
        """Whether its messages leave through a gateway, outside the transaction that made them."""
        return self.interface.has_outbox


@dataclass(frozen=True)
class Broadcast:
    """A broadcast keeps its queues in one home task, and mirrors them for its readers in the group's other tasks."""

    queues: tuple[str, ...]
    readers: tuple[str, ...]


@dataclass(frozen=True)
class Service:
    """A service offers relations and views to HTTP clients."""

    declaration: ast.ServiceDecl
    reads: tuple[str, ...]
    """The tables behind `read`."""
    writes: tuple[str, ...]
    """The relations behind `write`."""

    @property
    def name(self) -> str:
        return self.declaration.name


@dataclass(frozen=True)
class Application:
    """An application is a program that has been checked, with its declarations resolved by name."""

    program: ast.Program
    effects: EffectAnalysis = field(compare=False)
    """The one analysis of the program, whose results the checks, the compiler and the planner share."""
    queues: Mapping[str, Queue]
    """Includes `errors`, and the hidden queue if there is a class or a dynamic queue."""
    slicings: Mapping[str, Slicing]
    classes: Mapping[str, ast.ClassDecl]
    rules: Mapping[str, Rule]
    limits: Limits
    broadcasts: tuple[Broadcast, ...] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    """The relations and views."""
    strata: tuple[ViewGroup, ...] = ()
    """The views, each group after those that it reads."""
    services: Mapping[str, Service] = field(default_factory=dict)
    schedules: Mapping[str, ast.ScheduleDecl] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert self.effects.symbols.tree is self.program, "use with_program to edit the program"

    @property
    def name(self) -> str:
        return self.program.name

    @cached_property
    def reply_queues(self) -> frozenset[str]:
        """The queues whose messages a caller may be waiting for."""
        incoming = (queue for queue in self.queues.values() if queue.kind is QueueKind.INCOMING)
        replies = {queue.response for queue in incoming if queue.response}
        return frozenset(replies | {ERRORS} if replies else ())

    @cached_property
    def changes_queues(self) -> dict[str, str]:
        """The queues with `changes of`, each with its table."""
        return {name: table.name for name, queue in self.queues.items() if (table := queue.declaration.changes_of)}

    @cached_property
    def former_names(self) -> dict[str, str]:
        """The names in `formerly` clauses, each with the queue or the class that has the clause."""
        renamable: list[ast.QueueDecl | ast.ClassDecl]
        renamable = [*(queue.declaration for queue in self.queues.values()), *self.classes.values()]
        return {former.name: declaration.name for declaration in renamable for former in declaration.formerly}

    @cached_property
    def scheduled_queues(self) -> frozenset[str]:
        """The queues that schedules feed."""
        return frozenset(schedule.queue.name for schedule in self.schedules.values())

    @cached_property
    def attachment_queues(self) -> frozenset[str]:
        """The queues that take the attachments of mails."""
        return frozenset(queue.attachments for queue in self.queues.values() if queue.attachments)

    @property
    def symbols(self) -> SymbolTable:
        return self.effects.symbols

    @property
    def has_dynamic_queues(self) -> bool:
        return DYNAMIC in self.queues

    def with_program(self, program: ast.Program) -> "Application":
        """The same queues, slicings and rules over an edited program, which gets an analysis of its own."""
        return replace(self, program=program, effects=EffectAnalysis(SymbolTable(program)))

    def queue(self, name: str) -> Queue:
        """The declared queue that a user named."""
        if name not in self.queues:
            raise no_such_queue(self.name, name, self.queues, self.former_names)
        return self.queues[name]

    def table(self, name: str) -> Table:
        """The relation or the view that a user named."""
        if name not in self.tables:
            raise Error(f"{self.name} has no relation or view {name}{suggestion(name, self.tables)}")
        return self.tables[name]

    def holder_of(self, name: str) -> Queue:
        """The queue that holds the messages of the declared or dynamic queue that a user named."""
        return self.queues[holder_of(name, self.queues, self.name, self.former_names)]


def holder_of(name: str, queues: Collection[str], application: str, former_names: Mapping[str, str]) -> str:
    """Resolves a name among an application's `queues`. If it has dynamic queues, any other name may be one of them."""
    if name in queues:
        return name
    if DYNAMIC in queues:
        return DYNAMIC
    raise no_such_queue(application, name, queues, former_names)


def describe_queue(name: str) -> str:
    """Names a queue in a sentence for users, who never see the hidden queue."""
    return "a dynamic queue" if name == DYNAMIC else name


def no_such_queue(application: str, name: str, queues: Collection[str], former_names: Mapping[str, str]) -> Error:
    if name in former_names:
        return Error(f"{application} has no queue {name}; it has been renamed to {former_names[name]}")
    return Error(f"{application} has no queue {name}{suggestion(name, queues)}")
