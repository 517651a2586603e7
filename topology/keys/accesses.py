"""The reads and writes of a rule, with terms for their keys and messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Position
from topology.keys.conditions import Conditions


class HistoryRead(NamedTuple):
    """A read of a slice, a queue or a table, with the term of its key."""

    slicing: str | None
    """`DYNAMIC` for a dynamic queue; `None` where there is no telling which slicing, or for a whole queue."""
    key: ast.Expr
    position: Position | None
    whole_queue: str | None = None
    is_of_table: bool = False


class Write(NamedTuple):
    """An `enqueue` with the terms of its message and properties, or the creation or destruction of a dynamic queue."""

    queue: str
    message: ast.Expr
    properties: Mapping[str, ast.Expr]
    position: Position | None
    conditions: Conditions = Conditions()
    changes_queue: bool = False


@dataclass
class RuleTrace:
    """The trace of a rule lists its reads and its writes, in source order."""

    reads: list[HistoryRead] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
