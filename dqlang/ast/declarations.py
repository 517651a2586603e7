"""The prolog, the `create` statements, and whole files."""

import enum
from dataclasses import field
from typing import ClassVar

from dqlang.ast.base import Annotation, Expr, Name, Node, node
from dqlang.ast.expressions import Literal, Variable
from dqlang.ast.types import ItemType, SequenceType
from dqlang.ast.updates import Option, Ref
from dqlang.errors.allowances import Allowance

ATTACHMENTS = "attachments"
"""The one option whose value is the name of a queue."""


@node
class Declaration(Node):
    """The base class of everything that stands at the top level of a file."""


@node
class NamespaceDecl(Declaration):
    """A namespace declaration, `declare namespace prefix = "uri"`."""

    prefix: str
    uri: str


@node
class DefaultNamespaceDecl(Declaration):
    """A declaration of the default namespace of elements or of functions."""

    kind: str
    """`element` or `function`."""
    uri: str


@node
class Setter(Declaration):
    """A setter changes one setting of a file's static context, such as `declare ordering unordered`."""

    name: str
    """`boundary-space`, `default collation`, `base-uri`, `construction`, `ordering`, `default order` or
    `copy-namespaces`."""
    values: tuple[str, ...]
    """The URI or the keywords, such as `("preserve", "inherit")`; for `default order`, `greatest` or `least` alone."""


@node
class DecimalFormatDecl(Declaration):
    """A declaration of a decimal format for `fn:format-number`. The default format has no name."""

    name: Name | None
    properties: tuple[tuple[str, str], ...]


@node
class OptionDecl(Declaration):
    """An option declaration, `declare option name "value"`."""

    name: Name
    value: str


@node
class ContextItemDecl(Declaration):
    """A declaration of a query's context item."""

    type: ItemType | None
    value: Expr | None
    external: bool = False


@node
class VariableDecl(Declaration):
    """A declaration of a global variable. The value of an external one is its default."""

    name: Name
    type: SequenceType | None
    value: Expr | None
    external: bool = False
    annotations: tuple[Annotation, ...] = ()


@node
class FunctionDecl(Declaration):
    """A function declaration."""

    name: Name
    parameters: tuple[Variable, ...]
    returns: SequenceType | None
    body: Expr | None
    """`None` for `external`."""
    updating: bool = False
    annotations: tuple[Annotation, ...] = ()


@node
class Import(Declaration):
    """An import of another `.dq` file, by its path relative to the importing file."""

    path: str


@node
class InvalidDecl(Declaration):
    """A stand-in for source text that has a syntax error, so that what it declares is not reported as unknown.

    A tree that holds one is checked for further errors, and never run.
    """

    kind: str | None
    """The keyword, such as `queue` or `function`. `None` stands for any kind."""
    name: str | None
    """The name without its prefix. `None` stands for any name."""


@node
class Statement(Declaration):
    """The base class of the `create` statements."""

    keyword: ClassVar[str]
    """The word behind `create`."""


@node
class NamedStatement(Statement):
    """The base class of the statements that declare a name."""

    name: str


class QueueKind(enum.StrEnum):
    """The kind of a queue says where its messages come from and where they go."""

    BASIC = "basic"
    INCOMING = "incoming"
    OUTGOING = "outgoing"
    ECHO = "echo"


@node
class QueueDecl(NamedStatement):
    """A `create queue` statement."""

    keyword = "queue"
    kind: QueueKind
    persistent: bool
    queue_class: Ref | None = None
    schemas: tuple[Expr, ...] = ()
    retain: Expr | None = None
    errorqueue: Ref | None = None
    response: Ref | None = None
    interface: str | None = None
    options: tuple[Option, ...] = ()
    original: Ref | None = None
    """`copy of QUEUE`."""
    unpacks: tuple[Ref, ...] = ()
    """`unpack SLICING, …`: it takes packages, each a message with slices of these."""
    changes_of: Ref | None = None
    """`changes of TABLE`: it receives the rows that steps remove from a relation or a view, and add to it."""
    rule_sets: tuple[Expr, ...] = ()
    """`schematron FILE`, for each such clause."""
    formerly: tuple[Ref, ...] = ()
    """`formerly NAME, …`: it takes over what is stored under an earlier name."""

    @property
    def is_validated(self) -> bool:
        return bool(self.schemas or self.rule_sets)

    @property
    def attachments(self) -> Ref | None:
        """The queue that takes the attachments of this queue's mails."""
        for option in self.options:
            if option.name == ATTACHMENTS and isinstance(option.value, Literal):
                return Ref(str(option.value.value), position=option.value.position)
        return None


@node
class SlicingMember(Node):
    """A member of a slicing is a queue, with the expression that gives its messages their key."""

    queue: Ref
    value: Expr


@node
class SlicingDecl(NamedStatement):
    """A `create slicing` statement."""

    keyword = "slicing"
    members: tuple[SlicingMember, ...]
    require: Expr | None = None

    @property
    def queues(self) -> tuple[str, ...]:
        return tuple(member.queue.name for member in self.members)


@node
class RuleDecl(NamedStatement):
    """A rule, written with `create rule` or with `on message`."""

    keyword = "rule"
    target: Ref
    errorqueue: Ref | None
    body: Expr


@node
class ClassDecl(NamedStatement):
    """A `create class` statement, which declares a class of queues."""

    keyword = "class"
    persistent: bool
    formerly: tuple[Ref, ...] = ()


@node
class ScheduleDecl(NamedStatement):
    """A statement `create schedule NAME cron PATTERN [zone ZONE] into QUEUE`."""

    keyword = "schedule"
    cron: Expr
    zone: Expr | None
    queue: Ref


@node
class RouteDecl(Statement):
    """A statement `create route for QUEUE value EXPR`, which gives the key that partitions the queue."""

    keyword = "route"
    queue: Ref
    value: Expr


@node
class BroadcastDecl(Statement):
    """A statement `create broadcast of QUEUE, … for RULE, …`, whose rules read mirrors of the queues."""

    keyword = "broadcast"
    queues: tuple[Ref, ...]
    readers: tuple[Ref, ...]


@node
class Module(Node):
    """A module is the content of one file, or the prolog of a query."""

    file: str = field(compare=False)
    declarations: tuple[Declaration, ...]
    allowances: tuple[Allowance, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    """Its `allow` comments. Like positions, they are part of no fingerprint."""


@node
class Program(Node):
    """A program is an application's main file together with all that it imports."""

    name: str
    modules: tuple[Module, ...]
    """The main module, then those that it imports."""
    _invalid: frozenset[tuple[str | None, str | None]] | None = field(
        default=None, init=False, compare=False, repr=False
    )

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """The declarations of all modules, in their order."""
        return tuple(declaration for module in self.modules for declaration in module.declarations)

    def may_declare(self, kind: str, name: str) -> bool:
        """Whether text that could not be read or parsed may declare this local name, which then is not unknown."""
        if (invalid := self._invalid) is None:
            invalid = frozenset((one.kind, one.name) for one in self.declarations if isinstance(one, InvalidDecl))
            object.__setattr__(self, "_invalid", invalid)
        return not invalid.isdisjoint([(kind, name), (kind, None), (None, name), (None, None)])


@node
class Query(Node):
    """A query is a prolog and one expression."""

    prolog: Module
    body: Expr
    libraries: tuple[Module, ...] = ()
    """The library modules that it imports, directly or not."""

    @property
    def modules(self) -> tuple[Module, ...]:
        return self.prolog, *self.libraries

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        return tuple(declaration for module in self.modules for declaration in module.declarations)
