"""Brings a clause into the form of a join: atoms of variables, with equations and guards between them.

A combination of rows, one from each positive atom, is no match if an argument differs from its column, a negated atom
has a row, or a `where` is false. Otherwise it fails if any argument, condition or part of the head does. The conditions
are evaluated in their written order, up to the first that is false or fails. But an equation that joins atoms counts
ahead of its turn where it is false, so that an index can stand for it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.views.operands import Operand, Variables, solutions, total_operand, value_operator
from dqlang.semantics.scopes import VariableKey
from dqlang.semantics.tables import BodyAtom, ClauseVariable, Comparand, Table, ViewClause
from dqlang.tables.schema import Column, ColumnType

_COLUMN_VARIABLES = "\0column"
"""The namespace of the variables that stand for compared columns. No program can write it."""
_Condition = ast.LetClause | ast.WhereClause
Hint = tuple[VariableKey, Operand]
"""The only value that a variable can have in a match. A look-up may use it as a key, and the match is still tested."""


class JoinAtom(NamedTuple):
    """A join atom has a variable for each column that is no wildcard."""

    table: Table
    is_negated: bool
    variables: Mapping[int, VariableKey]
    """By column, in their order."""
    arguments: Mapping[int, Operand]
    """By column, the expressions that the column is compared with. Its variable is then made up."""
    hints: tuple[Hint, ...]
    """What the arguments say about their columns, and about the variables in them."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.table.columns

    @property
    def doubles(self) -> tuple[int, ...]:
        """The columns of integers or decimals that are compared with an xs:double."""
        return tuple(place for place, each in self.arguments.items() if each.promotes(self.columns[place].type))

    def needs(self) -> set[VariableKey]:
        """The variables from which all its arguments can be computed."""
        plain = {key for place, key in self.variables.items() if place not in self.arguments}
        return plain.union(*(argument.variables for argument in self.arguments.values()))


@dataclass(frozen=True)
class JoinBody:
    """A join body is the body of a clause, ready to be planned."""

    variables: Variables
    atoms: tuple[JoinAtom, ...]
    guards: tuple[Operand, ...]
    """The conditions that may be tested as soon as their variables are bound."""
    conditions: tuple[_Condition, ...]
    """The others, which wait for a whole match."""
    equations: tuple[Hint, ...]
    """The equations among the conditions that join atoms. Like arguments, they are also tested ahead of their turn."""
    hints: tuple[Hint, ...]
    """What the guards and the equations say about their variables."""
    joined: frozenset[VariableKey]
    """The variables that stand alone more than once in positive atoms."""


def join_body(clause: ViewClause, tables: Mapping[str, Table]) -> JoinBody:
    variables = dict(clause.variables)
    atoms = tuple(_join_atom(number, atom, tables[atom.table], variables) for number, atom in enumerate(clause.atoms))
    guards, conditions = _split_conditions(clause)
    equations = tuple(_join_equations(clause, atoms, guards))
    hints = (*(hint for guard in guards for hint in _hints(guard.value, variables)), *equations)
    uses = Counter(key for atom in atoms if not atom.is_negated for key in atom.variables.values())
    joined = frozenset(key for key, count in uses.items() if count > 1)
    return JoinBody(variables, atoms, tuple(guards), tuple(conditions), equations, hints, joined)


def _join_equations(clause: ViewClause, atoms: tuple[JoinAtom, ...], guards: list[Operand]) -> Iterator[Hint]:
    guarded = {id(side) for guard in guards for side in ast.children(guard.value)}
    positive = [set(atom.variables.values()) for atom in atoms if not atom.is_negated]
    for key, side in clause.equations:
        if id(side.value) not in guarded and not any({key, *side.variables} <= known for known in positive):
            yield key, _operand(side, clause.variables)


def _operand(term: Comparand, variables: Variables) -> Operand:
    return total_operand(term.value, variables) or Operand(term.value, term.type, term.variables, False)


def _split_conditions(clause: ViewClause) -> tuple[list[Operand], list[_Condition]]:
    """A guard uses only the atoms' variables. It cannot fail, and nor can a condition before it."""
    guards, others, typed, may_fail = [], [], dict(clause.variables), False
    for condition in _conjuncts(clause.conditions):
        if isinstance(condition, ast.LetClause):
            name, value = condition.variable.name, total_operand(condition.value, typed)
            if value and value.type and not condition.variable.type:
                typed[name.expanded] = ClauseVariable(name, value.type, is_optional=True)
            else:
                may_fail = True
        elif not (guard := total_operand(condition.condition, typed)) or guard.type is not ColumnType.BOOLEAN:
            may_fail = True
        elif not may_fail and guard.variables <= clause.variables.keys():
            guards.append(guard)
            continue
        others.append(condition)
    return guards, others


def _join_atom(number: int, atom: BodyAtom, table: Table, variables: dict[VariableKey, ClauseVariable]) -> JoinAtom:
    """Adds the variables that it makes up to `variables`."""
    keys, arguments, hints = {}, {}, list[Hint]()
    for place, (term, column) in enumerate(zip(atom.terms, table.columns, strict=True)):
        if isinstance(term, Comparand):
            argument = arguments[place] = _operand(term, variables)
            # The driver of a negated atom holds keys, in which a column is already promoted.
            column_type = ColumnType.DOUBLE if atom.is_negated and argument.promotes(column.type) else column.type
            name = ast.Name(_COLUMN_VARIABLES, f"{number}.{place}")
            variables[name.expanded] = ClauseVariable(name, column_type, column.is_optional)
            keys[place] = name.expanded
            hints += solutions(term.value, ast.VariableRef(name), variables) if argument.is_total else ()
            hints.append((name.expanded, argument))
        elif term:
            keys[place] = term.name.expanded
    return JoinAtom(table, atom.is_negated, keys, arguments, tuple(hints))


def _conjuncts(conditions: tuple[_Condition, ...]) -> Iterator[_Condition]:
    """Splits `where A and B` in two, which are evaluated in the same order."""
    for condition in conditions:
        match condition:
            case ast.WhereClause(ast.Logical("and", operands)):
                yield from _conjuncts(tuple(ast.WhereClause(each, position=each.position) for each in operands))
            case _:
                yield condition


def _hints(guard: ast.Expr, variables: Variables) -> Iterator[Hint]:
    if isinstance(guard, ast.Comparison) and value_operator(guard) == "eq":
        yield from solutions(guard.left, guard.right, variables)
        yield from solutions(guard.right, guard.left, variables)
