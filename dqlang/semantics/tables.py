"""The checked relations and views of a program, in the form from which they are compiled."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from dqlang import ast
from dqlang.semantics.scopes import VariableKey
from dqlang.tables.schema import Column, ColumnType, TableKind


class ClauseVariable(NamedTuple):
    """A clause variable stands alone in one or more positive atoms."""

    name: ast.Name
    type: ColumnType
    """The narrowest type of its columns in positive atoms. An integer and a decimal have the same cell."""
    is_optional: bool
    """Whether it can be empty, which it can only if it joins nothing: its one column in a positive atom is optional."""


class Comparand(NamedTuple):
    """A comparand is an argument that is compared with its column as by `eq`.

    A variable is one too, where only one of it and the column is an xs:double, since their cells then differ.
    """

    value: ast.Expr
    type: ColumnType | None
    """`None` if it is not known before it runs."""
    variables: frozenset[VariableKey]
    """The clause variables that it uses."""


Term = ClauseVariable | Comparand | None
"""What an atom has for a column. `None` matches any value."""


class BodyAtom(NamedTuple):
    """A body atom has one term for each column of its table, in their order."""

    table: str
    terms: tuple[Term, ...]
    is_negated: bool
    node: ast.Atom


class AggregateFunction(enum.StrEnum):
    """An aggregate function makes one value of the matches of a group. It passes over empty values."""

    COUNT = "count"
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    AVG = "avg"


class HeadTerm(NamedTuple):
    """A head term gives a column its value, or gives an aggregate function the value of one match."""

    value: ast.Expr | None
    """`None` for `count()`. `count(E)` is the sum of `fn:count(E)`."""
    type: ColumnType
    """The type of the value: the inferred one, or else the column's. The column's may be a wider numeric type."""
    aggregate: AggregateFunction | None
    node: ast.ColumnDecl


class ViewClause(NamedTuple):
    """A view clause is one `create view` statement, with its names resolved and its types inferred."""

    declaration: ast.ViewDecl
    variables: Mapping[VariableKey, ClauseVariable]
    """Those of the atoms. Each `let` binds a further name."""
    atoms: tuple[BodyAtom, ...]
    """In their written order. All may be negated."""
    head: tuple[HeadTerm, ...]
    equations: tuple[tuple[VariableKey, Comparand], ...]
    """The variables that a `where` sets equal to one value of their type. The value includes the `let`s it uses."""

    @property
    def conditions(self) -> tuple[ast.LetClause | ast.WhereClause, ...]:
        return self.declaration.conditions

    @property
    def is_aggregate(self) -> bool:
        return any(term.aggregate for term in self.head)


class Table(NamedTuple):
    """A table is a relation or a view."""

    name: str
    kind: TableKind
    columns: tuple[Column, ...]
    declarations: tuple[ast.TableDecl, ...]
    inputs: tuple[str, ...] = ()
    """The tables that its clauses name."""
    queues: frozenset[str] = frozenset()
    """The queues whose histories lie under it, directly or through other tables."""
    source: str | None = None
    """The queue or the slicing that a history relation follows."""
    clauses: tuple[ViewClause, ...] = ()


class ViewGroup(NamedTuple):
    """A view group is a stratum: one view, or all the views that use each other."""

    names: tuple[str, ...]
    inputs: tuple[str, ...]
    """The tables outside the group that its views name."""
    is_recursive: bool


class TableModel(NamedTuple):
    """A table model holds the relations and views of a program. It is complete only if they have no error."""

    tables: Mapping[str, Table]
    """In the order of their first declarations."""
    strata: tuple[ViewGroup, ...]
    """Each comes after those that it reads."""
