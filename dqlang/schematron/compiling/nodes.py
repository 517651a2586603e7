"""The kinds of expression that the translation of a rule set adds to the syntax tree."""

import enum
from dataclasses import dataclass

from dqlang import ast
from dqlang.xdm.index import NameSteps

DOCUMENT = ast.FunctionCall(ast.Name(ast.QS, "message"))
"""The node of the document that is being validated."""
PARENT = ast.Step("parent", ast.KindTest("node"))


class Lifetime(enum.Enum):
    """A lifetime says for how long the value of a shared expression holds."""

    NODE = enum.auto()
    DOCUMENT = enum.auto()
    RULE_SET = enum.auto()


@dataclass(frozen=True, eq=False, repr=False)
class SharedDefinition:
    """A definition is an expression that becomes a function of its own. Traversals of the tree do not enter it."""

    body: ast.Expr
    lifetime: Lifetime
    gives_document_nodes: bool = False


@ast.node
class Shared(ast.Expr):
    """A shared expression is evaluated when it is first needed, and at most once in its lifetime."""

    definition: SharedDefinition
    argument: ast.Expr | None = None
    """With `Lifetime.NODE`, the node that the definition has as its context item and as `current()`."""
    owner: ast.Expr | None = None
    """With `Lifetime.NODE`, the node for which the value is kept. Arguments of one owner give the same value."""


@ast.node
class SharedNodes(Shared):
    """Shared nodes are a path's result, of which a consumer may read only the first few."""


@ast.node
class SharedValues(Shared):
    """Shared values are atomized."""


@ast.node
class Membership(ast.Expr):
    """A membership test is `item = values`. For texts, it is a look-up in a set."""

    item: ast.Expr
    values: SharedValues
    are_values_left: bool


@ast.node
class NodeMembership(ast.Expr):
    """A node membership test says whether one node is among shared nodes."""

    item: ast.Expr
    nodes: Shared


@ast.node
class KeyedNodes(ast.Expr):
    """Keyed nodes are some shared nodes, less those whose keys an index shows to differ from a probe."""

    nodes: Shared
    keys: Shared
    """Its definition is `nodes ! key`."""
    probe: ast.Expr
    test: ast.Expr | None
    """The predicate `key = probe`, if it is to decide wherever the index cannot."""


@ast.node
class PathCount(ast.Expr):
    """A path count is the number of elements that a path of names selects. It takes one line of code."""

    start: ast.Expr
    steps: NameSteps


def call(name: str, *arguments: ast.Expr) -> ast.FunctionCall:
    return ast.FunctionCall(ast.Name(ast.FN, name), arguments)
