"""FLWOR and quantified expressions. A clause binds one variable: `for $a in x, $b in y` is two clauses."""

from dqlang.ast.base import Expr, Name, Node, node
from dqlang.ast.expressions import Variable


@node
class Clause(Node):
    """The base class of the clauses of a FLWOR expression."""


@node
class ForClause(Clause):
    """A `for` clause, or a binding of a quantified expression. `at` is the positional variable."""

    variable: Variable
    source: Expr
    at: Name | None = None
    allowing_empty: bool = False


@node
class LetClause(Clause):
    """A `let` clause."""

    variable: Variable
    value: Expr


@node
class WindowCondition(Node):
    """The `start` or `end` condition of a window, with the variables that it binds."""

    when: Expr
    item: Name | None = None
    at: Name | None = None
    previous: Name | None = None
    next: Name | None = None


@node
class WindowClause(Clause):
    """A tumbling or sliding `window` clause."""

    sliding: bool
    variable: Variable
    source: Expr
    start: WindowCondition
    end: WindowCondition | None = None
    only_end: bool = False


@node
class WhereClause(Clause):
    """A `where` clause."""

    condition: Expr


@node
class CountClause(Clause):
    """A `count` clause."""

    variable: Name


@node
class GroupingKey(Node):
    """A key of a `group by` clause. Without a value, it groups by a variable that is already bound."""

    variable: Variable
    value: Expr | None = None
    collation: str | None = None


@node
class GroupByClause(Clause):
    """A `group by` clause."""

    keys: tuple[GroupingKey, ...]


@node
class OrderKey(Node):
    """A sort key of an `order by` clause."""

    value: Expr
    descending: bool = False
    empty: str | None = None
    """`greatest` or `least`."""
    collation: str | None = None


@node
class OrderByClause(Clause):
    """An `order by` clause."""

    keys: tuple[OrderKey, ...]
    stable: bool = False


@node
class Flwor(Expr):
    """A FLWOR expression: its clauses, and the expression behind `return`."""

    clauses: tuple[Clause, ...]
    result: Expr


@node
class Quantified(Expr):
    """A quantified expression, `some … satisfies` or `every … satisfies`."""

    quantifier: str
    """`some` or `every`."""
    bindings: tuple[ForClause, ...]
    condition: Expr
