"""Infers the atomic types of the expressions in a view or a relation, and reports operands that can never fit.

It knows less than the compiler's static types do, but it needs no code, and works on a program that has errors.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dqlang import ast
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Passes
from dqlang.semantics.results import is_partial, outcomes
from dqlang.semantics.symbols import Constructor, Symbol, SymbolTable
from dqlang.tables.schema import ColumnType
from dqlang.xdm.atomic import ATOMIC_TYPES

NOTHING = "none"
"""The type of an expression that gives no item, or whose type waits for that of a recursive view."""
UNKNOWN = "unknown"
NUMBERS = (ColumnType.INTEGER, ColumnType.DECIMAL, ColumnType.DOUBLE)
"""Each is promoted to those behind it."""

_MOMENTS = (ColumnType.DATE, ColumnType.DATE_TIME, "xs:time")
_DURATIONS = (ColumnType.DURATION, "xs:yearMonthDuration", "xs:duration")
_PROMOTED = {"xs:float": ColumnType.DOUBLE, "xs:anyURI": ColumnType.STRING}
_KNOWN = frozenset([*ColumnType, *_MOMENTS, *_DURATIONS, *_PROMOTED])
_LITERALS = {str: ColumnType.STRING, int: ColumnType.INTEGER, float: ColumnType.DOUBLE}
_VALUE_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_EMPTY_FOR_SOME_VALUES = ("timezone-from-", "prefix-from-QName", "namespace-uri-for-prefix")
"""Other functions that may give no atomic value do so only for an empty argument."""


class InferredType(NamedTuple):
    """An inferred type is the name of an atomic type, `NOTHING` or `UNKNOWN`, with the possible number of items."""

    name: str
    is_optional: bool = False
    is_many: bool = False

    @property
    def is_known(self) -> bool:
        return self.name not in (NOTHING, UNKNOWN)

    def __or__(self, other: "InferredType") -> "InferredType":
        """The type of an expression that gives one of the two."""
        name = common_type(self.name, other.name)
        return InferredType(name, self.is_optional or other.is_optional, self.is_many or other.is_many)


PENDING = InferredType(NOTHING)
_ANYTHING = InferredType(UNKNOWN, True, True)

Mismatch = Callable[[str, ast.Node], None]
"""Is told of a type error, and of its place."""


def common_type(first: str, second: str) -> str:
    if first in NUMBERS and second in NUMBERS:
        return max(first, second, key=NUMBERS.index)
    if NOTHING in (first, second):
        return second if first == NOTHING else first
    return first if first == second else UNKNOWN


def can_compare(first: str, second: str) -> bool:
    """Whether values of the two types may be comparable."""
    pair = {first, second}
    return len(pair) == 1 or not pair <= _KNOWN or pair.issubset(NUMBERS) or pair.issubset(_DURATIONS)


def can_cast(source: str, target: str) -> bool:
    """Whether some value of the source type may be cast to that of a column (XPath functions 3.1, 19.1)."""
    pair = {source, target}
    families = ((*NUMBERS, ColumnType.BOOLEAN), (ColumnType.DATE, ColumnType.DATE_TIME))
    return can_compare(source, target) or ColumnType.STRING in pair or any(map(pair.issubset, families))


def written_type(written: ast.SequenceType | None) -> InferredType:
    if written is None:
        return _ANYTHING
    name = _atomic(written.item.name) if isinstance(written.item, ast.AtomicType) else UNKNOWN
    return _occurring(name, written.occurrence) if written.item else InferredType(NOTHING, True)


class TypeInference:
    """Infers the types within one declaration. The caller binds the variables of its atoms."""

    def __init__(self, symbols: SymbolTable, root: ast.Node, mismatch: Mismatch, globals_: dict[int, InferredType]):
        """`globals_` caches the types of global variables, by the identity of their declarations."""
        self._symbols = symbols
        self._targets: dict[int, Symbol | None] = {id(node): symbol for node, symbol in symbols.references(root)}
        self._mismatch = mismatch
        self._globals = globals_
        self._locals: dict[int, InferredType] = {}

    def bind(self, name: ast.Name, inferred: InferredType) -> None:
        self._locals[id(name)] = inferred

    def let(self, clause: ast.LetClause) -> None:
        variable, value = clause.variable, self.of(clause.value)
        declared = written_type(variable.type)
        if not can_compare(declared.name, value.name):
            self._mismatch(f"${variable.name} is declared as {declared.name}, but its value is an {value.name}", clause)
        self.bind(variable.name, declared if variable.type else value)

    def of(self, node: ast.Node) -> InferredType:
        match node:
            case ast.Literal(value):
                return InferredType(_LITERALS.get(type(value), ColumnType.DECIMAL))
            case ast.VariableRef():
                return self._variable(self._targets.get(id(node)))
            case ast.Flwor():
                return self._flwor(node)
            case ast.FunctionCall() if not is_partial(node):
                return self._call(node, [self.of(argument) for argument in node.arguments])
        parts = {id(child): self.of(child) for child in ast.children(node)}
        if isinstance(node, ast.Branch | ast.SwitchCase | ast.TypeCase | ast.Catch):
            return parts[id(node.result)]
        return self._combined(node, list(parts.values()), parts)

    def _combined(self, node: ast.Node, operands: list[InferredType], parts: dict[int, InferredType]) -> InferredType:
        """The type of a node, given those of its children."""
        match node:
            case ast.SequenceExpr():
                is_optional = all(item.is_optional for item in operands)
                return InferredType(_either(operands).name, is_optional, bool(operands))
            case ast.Comparison(operator, left, right):
                first, second = parts[id(left)], parts[id(right)]
                if not can_compare(first.name, second.name):
                    self._mismatch(f"an {first.name} cannot be compared with an {second.name}", node)
                return InferredType(ColumnType.BOOLEAN, operator in _VALUE_COMPARISONS and _any_optional(operands))
            case ast.Arithmetic(operator, left, right):
                first, second = parts[id(left)], parts[id(right)]
                if (name := _arithmetic(operator, first.name, second.name)) is None:
                    self._mismatch(f"`{operator}` does not apply to an {first.name} and an {second.name}", node)
                return InferredType(name or NOTHING, _any_optional(operands))
            case ast.Unary(operator):
                if not can_compare(operands[0].name, ColumnType.INTEGER):
                    self._mismatch(f"`{operator}` does not apply to an {operands[0].name}", node)
                return operands[0]._replace(is_many=False)
            case ast.Logical() | ast.Quantified() | ast.InstanceOf() | ast.Castable():
                return InferredType(ColumnType.BOOLEAN)
            case ast.Concatenation() | ast.StringConstructor():
                return InferredType(ColumnType.STRING)
            case ast.RangeExpr():
                return InferredType(ColumnType.INTEGER, True, True)
            case ast.Cast(_, name, admits_empty):
                return InferredType(_atomic(name), admits_empty and operands[0].is_optional)
            case ast.Treat(_, written):
                return written_type(written)
            case ast.Filter(_, ast.Literal(1)):
                return operands[0]._replace(is_many=False)
            case ast.Filter():
                return operands[0]._replace(is_optional=True)
            case ast.SimpleMap():
                return (operands[0] | operands[1])._replace(name=operands[1].name)
        if (results := outcomes(node)) is None:
            return _ANYTHING
        holders = {id(getattr(child, "result", child)): parts[id(child)] for child in ast.children(node)}
        return _either(parts.get(id(result)) or holders[id(result)] for result in results)

    def _variable(self, target: Symbol | None) -> InferredType:
        if not isinstance(target, ast.VariableDecl):
            return self._locals.get(id(target), _ANYTHING) if target else PENDING
        if target.type or target.external or not target.value:
            return written_type(target.type)
        if id(target) not in self._globals:
            self._globals[id(target)] = _ANYTHING  # Its value may refer to itself.
            inner = TypeInference(self._symbols, target, lambda _problem, _node: None, self._globals)
            self._globals[id(target)] = inner.of(target.value)
        return self._globals[id(target)]

    def _flwor(self, node: ast.Flwor) -> InferredType:
        for clause in node.clauses:
            if isinstance(clause, ast.LetClause):
                self.let(clause)
            elif isinstance(clause, ast.ForClause):
                self.bind(clause.variable.name, InferredType(self.of(clause.source).name, clause.allowing_empty))
            else:
                self.of(clause)
        result = self.of(node.result)
        is_once = all(isinstance(clause, ast.LetClause) for clause in node.clauses)
        return result if is_once else InferredType(result.name, True, True)

    def _call(self, call: ast.FunctionCall, arguments: list[InferredType]) -> InferredType:
        match function := self._targets.get(id(call)):
            case Constructor():
                return InferredType(_atomic(call.name), arguments[0].is_optional)
            case ast.FunctionDecl():
                self._check_arguments(call, arguments, [written_type(each.type) for each in function.parameters])
                return written_type(function.returns)
            case Builtin():
                self._check_arguments(call, arguments, list(map(_signature_type, function.parameter_types(call.arity))))
                return _builtin_result(function, arguments)
        return InferredType(ColumnType.INTEGER) if ast.is_call(call, ast.FN, "count") else PENDING

    def _check_arguments(self, call: ast.FunctionCall, given: list[InferredType], wanted: list[InferredType]) -> None:
        for number, (node, argument, parameter) in enumerate(zip(call.arguments, given, wanted, strict=True), 1):
            if not can_compare(argument.name, parameter.name):
                self._mismatch(f"argument {number} of {call.name} is an {argument.name}, not an {parameter.name}", node)


def _either(types: Iterable[InferredType]) -> InferredType:
    return functools.reduce(InferredType.__or__, types, PENDING)


def _any_optional(types: Iterable[InferredType]) -> bool:
    return any(each.is_optional for each in types)


def _occurring(name: str, occurrence: str) -> InferredType:
    return InferredType(name, occurrence in ("?", "*"), occurrence in ("*", "+"))


def _atomic(name: ast.Name) -> str:
    return _nearest_known(name.local) if name.uri == ast.XS else UNKNOWN


def _nearest_known(local: str) -> str:
    """A restricted type, such as xs:int, counts as the type that it restricts."""
    atomic = ATOMIC_TYPES.get(local)
    while atomic and f"xs:{atomic.name}" not in _KNOWN:
        atomic = atomic.parent
    return _PROMOTED.get(f"xs:{atomic.name}", f"xs:{atomic.name}") if atomic else UNKNOWN


@functools.cache
def _signature_type(text: str) -> InferredType:
    """Reads a type in the signature of a built-in function."""
    item = text.rstrip("?*+")
    return _occurring(_nearest_known(item.removeprefix("xs:")), text[len(item) :])


def _builtin_result(builtin: Builtin, arguments: list[InferredType]) -> InferredType:
    if builtin.raises:
        return PENDING
    result = _signature_type(builtin.returns)
    if builtin.passes is not Passes.NOTHING and arguments:
        defaults = (given for given, to in zip(arguments, builtin.parameters, strict=True) if "anyAtomicType" in to)
        name = _either([arguments[0], *defaults]).name
        is_quotient = builtin.passes is Passes.QUOTIENT_TYPE and name == ColumnType.INTEGER
        result = result._replace(name=ColumnType.DECIMAL if is_quotient else name)
    takes_empty = bool(arguments) and _signature_type(builtin.parameters[0]).is_optional
    if result.is_optional and takes_empty and not (result.is_many or builtin.local.startswith(_EMPTY_FOR_SOME_VALUES)):
        return result._replace(is_optional=_any_optional(arguments))
    return result


def _arithmetic(operator: str, left: str, right: str) -> str | None:
    """The type of the result (XQuery 3.1, B.2), or `None` if the operator does not apply."""
    if NOTHING in (left, right):
        return NOTHING
    if UNKNOWN in (left, right):
        return ColumnType.INTEGER if operator == "idiv" else UNKNOWN
    if left in NUMBERS and right in NUMBERS:
        widest = common_type(left, right)
        return {"idiv": ColumnType.INTEGER, "div": common_type(widest, ColumnType.DECIMAL)}.get(operator, widest)
    if (operator in ("+", "*") and right in _DURATIONS and left in NUMBERS) or (operator == "+" and right in _MOMENTS):
        left, right = right, left
    if left in _MOMENTS and right in _DURATIONS and operator in ("+", "-"):
        return left
    if left in _MOMENTS and left == right and operator == "-":
        return ColumnType.DURATION
    if left in _DURATIONS and right in _DURATIONS:
        return {"+": left, "-": left, "div": ColumnType.DECIMAL}.get(operator)
    return left if left in _DURATIONS and right in NUMBERS and operator in ("*", "div") else None
