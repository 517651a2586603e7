"""Matches the atoms of a view's clause with the columns of their tables, and infers the types of its variables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Diagnostics, counted, suggestion
from dqlang.errors.codes import DUPLICATE_NAME, TYPE_MISMATCH, UNKNOWN_NAME
from dqlang.semantics.clause_checks import aggregate_of
from dqlang.semantics.expression_types import NOTHING, NUMBERS, PENDING, InferredType, TypeInference, can_compare
from dqlang.semantics.scopes import VariableKey, bound_by, focus_use, free_variables
from dqlang.semantics.symbols import SymbolTable
from dqlang.semantics.tables import AggregateFunction, BodyAtom, ClauseVariable, Comparand, HeadTerm, Term, ViewClause
from dqlang.tables.keys import cell_type
from dqlang.tables.schema import Column, ColumnType

_COLUMN_TYPES = {str(column_type): column_type for column_type in ColumnType}
_SUMMABLE = (*NUMBERS, ColumnType.DURATION)


class Heading(NamedTuple):
    """A heading holds the columns of a table while their types are inferred."""

    places: Mapping[str, int]
    names: tuple[str, ...]
    types: list[InferredType]


class _Placed(NamedTuple):
    """An argument, with the column that it stands for."""

    atom: ast.Atom
    argument: ast.AtomArgument
    heading: Heading
    place: int

    @property
    def type(self) -> InferredType:
        return self.heading.types[self.place]

    def __str__(self) -> str:
        return f"the column {self.heading.names[self.place]} of {self.atom.table.name}"


def column_type(inferred: InferredType) -> ColumnType | None:
    return _COLUMN_TYPES.get(inferred.name)


class ClauseTyping:
    """Types one clause. In a recursive view it runs again whenever the types of its tables have widened."""

    def __init__(
        self,
        view: ast.ViewDecl,
        headings: Mapping[str, Heading],
        symbols: SymbolTable,
        global_types: dict[int, InferredType],
        diagnostics: Diagnostics,
    ) -> None:
        self.view = view
        self._headings = headings
        self._diagnostics = diagnostics
        self._mismatches: list[tuple[str, ast.Node]] = []
        self._inference = TypeInference(symbols, view, lambda *found: self._mismatches.append(found), global_types)
        self._is_resolved = not focus_use(view) and all(
            symbol or aggregate_of(node) is AggregateFunction.COUNT for node, symbol in symbols.references(view)
        )
        self._names = {name.expanded: name for name in bound_by(view)}
        self._arguments = [placed for atom in view.atoms for placed in self._placed(atom)]
        self._variables: dict[VariableKey, InferredType] = {}
        self._values: dict[int, InferredType] = {}
        """By the identity of an argument or of a column of the head."""

    @property
    def has_errors(self) -> bool:
        """Whether something is wrong that may keep the types of the head from being known."""
        return bool(self._mismatches) or not self._is_resolved

    def infer(self) -> list[InferredType]:
        """Returns the types of the head, as far as those of the tables are known."""
        self._mismatches.clear()
        self._bind_variables()
        for placed in self._arguments:
            if value := placed.argument.value:
                given = self._values[id(placed.argument)] = self._inference.of(value)
                if not can_compare(given.name, placed.type.name):
                    subject = f"${name}" if (name := placed.argument.variable) else "this"
                    problem = f"{subject} is an {given.name}, but {placed} is an {placed.type.name}"
                    self._mismatches.append((problem, value))
        for condition in self.view.conditions:
            if isinstance(condition, ast.LetClause):
                self._inference.let(condition)
            else:
                self._check_condition(condition.condition)
        return [self._head_type(column) for column in self.view.columns]

    def finish(self, columns: Sequence[Column]) -> ViewClause:
        """Reports the type errors that the last run has found, and returns the clause."""
        for problem, node in self._mismatches:
            self._diagnostics.error(TYPE_MISMATCH, problem, node.position)
        variables = {
            key: ClauseVariable(self._names[key], column_type(inferred) or ColumnType.STRING, inferred.is_optional)
            for key, inferred in self._variables.items()
        }
        atoms = [atom for atom in self.view.atoms if atom.table.name in self._headings]
        terms: dict[int, list[Term]] = {id(atom): [None] * len(self._headings[atom.table.name].names) for atom in atoms}
        for placed in self._arguments:
            terms[id(placed.atom)][placed.place] = self._term(placed, variables)
        body = tuple(BodyAtom(atom.table.name, tuple(terms[id(atom)]), atom.is_negated, atom) for atom in atoms)
        head = tuple(map(self._head_term, self.view.columns, columns))
        return ViewClause(self.view, variables, body, head, tuple(self._equations(variables)))

    def _placed(self, atom: ast.Atom) -> list[_Placed]:
        name, arguments = atom.table.name, atom.arguments
        if not (heading := self._headings.get(name)):
            self._is_resolved = False
            return []
        if not (arguments and arguments[0].column):
            if len(arguments) == len(heading.names):
                return [_Placed(atom, argument, heading, place) for place, argument in enumerate(arguments)]
            wanted = f"{counted(len(heading.names), 'column')} ({', '.join(heading.names)})"
            problem = f"{name} has {wanted}, but this atom has {counted(len(arguments), 'argument')}"
            self._refuse(UNKNOWN_NAME, f"{problem}; write _ for any value, or name columns: `COLUMN: $x`", atom)
            return []
        found: dict[int, _Placed] = {}
        for argument in arguments:
            column = argument.column or ""
            if (place := heading.places.get(column)) is None:
                self._refuse(
                    UNKNOWN_NAME, f"{name} has no column {column}{suggestion(column, heading.names)}", argument
                )
            elif place in found:
                self._refuse(DUPLICATE_NAME, f"the column {column} is given twice", argument)
            else:
                found[place] = _Placed(atom, argument, heading, place)
        return list(found.values())

    def _refuse(self, code: str, problem: str, node: ast.Node) -> None:
        self._is_resolved = False
        self._diagnostics.error(code, problem, node.position)

    def _bind_variables(self) -> None:
        columns: defaultdict[VariableKey, list[InferredType]] = defaultdict(list)
        for placed in self._arguments:
            if (variable := placed.argument.variable) and not placed.atom.is_negated:
                columns[variable.expanded].append(placed.type)
        for key, name in self._names.items():
            types = columns[key] or [PENDING]
            names = [each.name for each in types]
            preferred = (NOTHING, *NUMBERS) if names[0] in NUMBERS else (NOTHING,)
            narrowest = next((each for each in preferred if each in names), names[0])
            self._variables[key] = InferredType(narrowest, len(types) == 1 and types[0].is_optional)
            self._inference.bind(name, self._variables[key])

    def _check_condition(self, condition: ast.Expr) -> None:
        inferred = self._inference.of(condition)
        if inferred.is_known and inferred.name not in (ColumnType.BOOLEAN, ColumnType.STRING, *NUMBERS):
            self._mismatches.append((f"an {inferred.name} is neither true nor false; compare it", condition))

    def _head_type(self, column: ast.ColumnDecl) -> InferredType:
        function, value = _split_aggregate(column)
        given = self._values[id(column)] = self._inference.of(value) if value else InferredType(ColumnType.INTEGER)
        if (
            function in (AggregateFunction.SUM, AggregateFunction.AVG)
            and given.is_known
            and given.name not in _SUMMABLE
        ):
            self._mismatches.append((f"{function}() takes numbers or durations, not an {given.name}", value or column))
            return PENDING
        if function is AggregateFunction.AVG and given.name == ColumnType.INTEGER:
            return InferredType(ColumnType.DECIMAL, given.is_optional)
        return InferredType(given.name, given.is_optional and function is not AggregateFunction.SUM)

    def _term(self, placed: _Placed, variables: Mapping[VariableKey, ClauseVariable]) -> Term:
        argument = placed.argument
        if argument.value is None:
            return None
        variable = variables.get(argument.variable.expanded) if argument.variable else None
        if variable and (variable.type is ColumnType.DOUBLE) == (placed.type.name == ColumnType.DOUBLE):
            return variable
        used = frozenset(variables.keys() & free_variables(argument.value))
        return Comparand(argument.value, column_type(self._values[id(argument)]), used)

    def _equations(self, variables: Mapping[VariableKey, ClauseVariable]) -> Iterator[tuple[VariableKey, Comparand]]:
        conditions = self.view.conditions
        for place, condition in enumerate(conditions):
            for key, value in equalities(condition):
                given = self._inference.of(value)
                found, variable = column_type(given), variables.get(key)
                if variable and found and not given.is_many and cell_type(found) is cell_type(variable.type):
                    closed = _with_lets(value, conditions[:place])
                    yield key, Comparand(closed, found, frozenset(variables.keys() & free_variables(closed)))

    def _head_term(self, node: ast.ColumnDecl, column: Column) -> HeadTerm:
        (function, value), given = _split_aggregate(node), self._values[id(node)]
        if function and function is not AggregateFunction.AVG and given.is_known and given.is_many:
            value = node.value  # The function first reduces the items of one match.
        return HeadTerm(value, column_type(given) or column.type, function, node)


def equalities(node: ast.Node) -> Iterator[tuple[VariableKey, ast.Expr]]:
    """The variables that a `where` sets equal to an expression."""
    match node:
        case ast.WhereClause() | ast.Logical("and"):
            yield from (pair for child in ast.children(node) for pair in equalities(child))
        case ast.Comparison("eq" | "=", left, right):
            sides = ((left, right), (right, left))
            yield from ((one.name.expanded, other) for one, other in sides if isinstance(one, ast.VariableRef))


def _with_lets(value: ast.Expr, earlier: Sequence[ast.Clause]) -> ast.Expr:
    used, lets = free_variables(value), list[ast.LetClause]()
    for clause in reversed(earlier):
        if isinstance(clause, ast.LetClause) and clause.variable.name.expanded in used:
            used |= free_variables(clause.value)
            lets.append(clause)
    return ast.Flwor(tuple(reversed(lets)), value, position=value.position) if lets else value


def _split_aggregate(column: ast.ColumnDecl) -> tuple[AggregateFunction | None, ast.Expr | None]:
    """The aggregate function of a column, and the expression that is evaluated for each match."""
    call = column.value
    if not (function := aggregate_of(call)):
        return None, call
    assert isinstance(call, ast.FunctionCall)
    if function is AggregateFunction.COUNT and call.arguments:
        return AggregateFunction.SUM, call
    return function, call.arguments[0] if call.arguments else None
