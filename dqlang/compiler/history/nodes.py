"""The nodes that the history pass puts into a tree. Each says how one expression reads a queue or a slice."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from dqlang import ast
from dqlang.ast.base import node
from dqlang.errors import Position
from dqlang.functions.traits import Demand


class Source(NamedTuple):
    """A source is a queue or a slicing, at the place where the program names it."""

    name: str | None
    """`None` if the name is computed at run time."""
    is_queue: bool
    origin: "Position | SourceParameter | None"


class Selection(NamedTuple):
    """A selection is a source with a path of plain steps into each of its messages. The path may be empty."""

    source: Source
    steps: tuple[ast.Step, ...] = ()


@dataclass(frozen=True, eq=False)
class SourceParameter:
    """A parameter through which a specialized function receives a selection, as the key of its source."""

    index: int
    step_count: int


@dataclass(eq=False)
class Specialization:
    """A specialization is a declared function, with its history access chosen for one kind of call."""

    original: ast.FunctionDecl
    slicing: str | None
    """The slicing that `qs:slice()` means in it, if that is known."""
    is_condition: bool
    """Whether it is known to run in a `require` condition."""
    parameters: tuple[Selection | None, ...]
    """The selection that each parameter stands for."""
    demand: Demand
    """The callers' demand on its result."""
    result: Selection | None = None
    """If given, the function returns the key of this selection's source."""
    declaration: ast.FunctionDecl | None = None
    """The function after the pass. It is set once a tree calls the specialization."""


@dataclass(frozen=True)
class PartExpr:
    """A part is an expression whose context item is one message, and which depends on nothing else.

    It is no node, so that analyses of the surrounding tree do not take its focus for theirs.
    """

    expression: ast.Expr


class HistoryEdge(enum.Enum):
    """The oldest or the newest end of a history."""

    FIRST = enum.auto()
    LAST = enum.auto()


@node
class SourceKey(ast.Expr):
    """A call that names a source, reduced to the key of the slice. For a queue, the key is the empty string.

    Variables, arguments and results carry this string in place of the messages.
    """

    source: Source
    value: ast.Expr | None
    """`None` for a queue, and for the trigger's own slice."""


@node
class HistoryAccess(ast.Expr):
    """An access reads the queue or the slice that has the given key."""

    source: Source
    key: ast.Expr


@node
class Scan(HistoryAccess):
    """A scan gives every message."""


@node
class Project(HistoryAccess):
    """A projection gives copies of what plain steps select, from strings that are stored with the messages."""

    steps: PartExpr
    kind: type
    """The class of the nodes."""


@node
class Occurrences(HistoryAccess):
    """Gives a placeholder node for each node that plain steps select or, without steps, for each message."""

    steps: PartExpr | None


@node
class Aggregate(HistoryAccess):
    """An aggregate is the running `count`, `sum`, `avg`, `min` or `max` of a part."""

    function: ast.Name
    part: PartExpr


@node
class EdgeLookup(HistoryAccess):
    """Gives the first or the last message. With a part, it gives the few that decide the first or the last item."""

    edge: HistoryEdge
    part: PartExpr | None


@node
class IndexLookup(HistoryAccess):
    """Gives at least those messages of a queue whose part equals one of the values."""

    part: PartExpr
    is_general: bool
    """Whether the comparison is `=`, and not `eq`."""
    values: ast.Expr


@node
class DynamicScan(ast.Expr):
    """A call or a function item that reads the history through a built-in function, and so reads every message."""

    sources: tuple[Source, ...]
    expression: ast.Expr


@node
class SuffixAggregate(ast.Expr):
    """An aggregate of `qs:history()`, which a `require` extends by one message for each suffix that it tries."""

    call: ast.FunctionCall
    part: PartExpr


@node
class SpecializedCall(ast.Expr):
    """A call of a specialization."""

    function: Specialization
    arguments: tuple[ast.Expr, ...]
    sources: tuple[Source | None, ...]
    """The source of each argument that is a key."""
