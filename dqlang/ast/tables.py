"""The statements that declare relations, views and services."""

from dqlang.ast.base import Expr, Name, Node, node
from dqlang.ast.declarations import NamedStatement
from dqlang.ast.expressions import VariableRef
from dqlang.ast.flwor import LetClause, WhereClause
from dqlang.ast.types import SequenceType
from dqlang.ast.updates import Option, Ref


@node
class ColumnDecl(Node):
    """A column of a relation or of a view's head. The head `$x` is the same as `x := $x`."""

    name: str
    type: SequenceType | None = None
    value: Expr | None = None


@node
class RelationDecl(NamedStatement):
    """A `create relation` statement."""

    keyword = "relation"
    columns: tuple[ColumnDecl, ...]
    source: Ref | None = None
    """`from QUEUE` or `from SLICING`."""
    each: Expr | None = None


@node
class AtomArgument(Node):
    """An argument of an atom is the wildcard `_`, a variable that stands alone, or an expression."""

    value: Expr | None
    """`None` is the wildcard."""
    column: str | None = None
    """`None` if the arguments go by their order."""
    stands_alone: bool = False
    """Whether the value is a bare variable. In parentheses, a variable is an expression like any other."""

    @property
    def variable(self) -> Name | None:
        return self.value.name if self.stands_alone and isinstance(self.value, VariableRef) else None


@node
class Atom(Node):
    """An atom names a relation or a view in the body of a view, with arguments for its columns."""

    table: Ref
    arguments: tuple[AtomArgument, ...]
    is_negated: bool = False


@node
class ViewDecl(NamedStatement):
    """A `create view` statement is one clause of a view. The fields are in the order in which variables are bound."""

    keyword = "view"
    atoms: tuple[Atom, ...]
    conditions: tuple[LetClause | WhereClause, ...]
    columns: tuple[ColumnDecl, ...]
    """The head."""


TableDecl = RelationDecl | ViewDecl


@node
class ServedTable(Node):
    """A served table is a relation or a view that a service lists behind `read` or `write`."""

    table: Ref
    is_writable: bool = False
    owner: Ref | None = None
    """`by COLUMN`."""


@node
class ServiceDecl(NamedStatement):
    """A `create service` statement."""

    keyword = "service"
    tables: tuple[ServedTable, ...]
    options: tuple[Option, ...] = ()
