"""Compiles arithmetic, comparisons, `and`, `or`, and the operators on sets of nodes."""

from collections.abc import Callable
from decimal import Decimal

from dqlang import ast, limits
from dqlang.compiler.core.conversions import at_most_one, atomic_sequence, checked, condition, single_atomic, strict
from dqlang.compiler.core.invariants import computed_once, is_long_path
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import EV, FALSE, NONE, TRUE, Code, joined, py
from dqlang.compiler.python.statements import Assign, Except, Hole, If, Raise, Try
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import ITEM, TEXT, Value, computed, is_present, sequence, spelled
from dqlang.compiler.values.types import Order, Type
from dqlang.errors import XQueryError
from dqlang.runtime import failures
from dqlang.xdm import arithmetic, comparison, order
from dqlang.xdm.atomic import ATOMIC_CLASSES, NUMERIC_CLASSES, STRING_CLASSES, Untyped
from dqlang.xdm.casting import to_boolean
from dqlang.xdm.collations import CODEPOINT
from dqlang.xdm.numbers import as_double
from dqlang.xdm.sequence_types import parse_type

_PYTHON = {"eq": "{} == {}", "ne": "{} != {}", "lt": "{} < {}", "le": "{} <= {}", "gt": "{} > {}", "ge": "{} >= {}"}
_SUMS = {"+": "{} + {}", "-": "{} - {}"}
_ON_INTEGERS = {
    "*": arithmetic.multiply_integers,
    "idiv": arithmetic.integer_divide_integers,
    "mod": arithmetic.modulo_integers,
}
_ON_DECIMALS = {
    "+": arithmetic.add_decimals,
    "-": arithmetic.subtract_decimals,
    "*": arithmetic.multiply_decimals,
    "div": arithmetic.divide_decimals,
    "mod": arithmetic.modulo_decimals,
}
_ON_NODE_SETS = {"union": order.union, "intersect": order.intersect, "except": order.difference}
_PLAIN_TEXTS = STRING_CLASSES | {Untyped}
_NUMBERS = NUMERIC_CLASSES | {Untyped}


@compiles(ast.Logical)
def _logical(scope: Scope, node: ast.Logical) -> Value:
    if scope.unit.is_lenient:
        return _lenient_logical(scope, node)
    w = scope.w
    outcome = w.variable(condition(scope, node.operands[0]))
    for operand in node.operands[1:]:
        with w.block(If(outcome if node.operator == "and" else py("not {}", outcome))):
            w.add(Assign(outcome, condition(scope, operand)))
    return Value.of(outcome, types.BOOLEAN)


def _lenient_logical(scope: Scope, node: ast.Logical) -> Value:
    """The error of an operand is raised only if no other operand decides the result."""
    w, is_and = scope.w, node.operator == "and"
    outcome, failure, depth = w.variable(TRUE if is_and else FALSE), w.variable(NONE), w.variable(py("ev.depth"))
    undecided = outcome if is_and else py("not {}", outcome)
    for place, operand in enumerate(node.operands[:-1]):
        with w.block(If(undecided) if place else Hole()):
            with w.block(Try()):
                w.add(Assign(outcome, condition(scope, operand)))
            with w.block(Except(w.helper(XQueryError), error := w.local())):
                w.add(Assign(failure, w.call(failures.postponed, EV, error, depth)))
    with w.block(If(undecided)):
        w.add(Assign(outcome, condition(scope, node.operands[-1])))
        w.add_if(py("{} and {}", failure, undecided), Raise(failure))
    return Value.of(outcome, types.BOOLEAN)


def _on_atomics(scope: Scope, node: ast.Arithmetic | ast.Comparison, compute: Callable[[Value, Value], Value]) -> Value:
    """Applies an operator to two single values. If either is empty, so is the result."""
    w, role = scope.w, f"an operand of {node.operator}"

    def with_right(left: Value) -> Value:
        return strict(w, [left, single_atomic(scope, node.right, role)], compute)

    left = single_atomic(scope, node.left, role)
    return strict(w, [left], with_right) if scope.unit.is_lenient else with_right(left)


@compiles(ast.Arithmetic)
def _arithmetic(scope: Scope, node: ast.Arithmetic) -> Value:
    w, symbol = scope.w, node.operator

    def calculate(left: Value, right: Value) -> Value:
        classes = _result_classes(symbol, left.type, right.type)
        if scope.optimize and left.type.classes | right.type.classes <= types.INTEGERS and symbol != "div":
            function = _ON_INTEGERS.get(symbol)
            code = w.call(function, left.code, right.code) if function else py(_SUMS[symbol], left.code, right.code)
        elif scope.optimize and classes == {Decimal}:
            code = w.call(_ON_DECIMALS[symbol], left.code, right.code)
        else:
            are_numbers = left.type.classes | right.type.classes <= _NUMBERS
            codes = (_number(scope, side) if are_numbers else side.code for side in (left, right))
            code = w.call(arithmetic.operation(symbol, scope.prolog.static.parse_number), *codes)
        return computed(w, code, Type(classes))

    return _on_atomics(scope, node, calculate)


def _number(scope: Scope, value: Value) -> Code:
    """An operand that is known to be untyped becomes a number straight from its text."""
    if scope.optimize and value.type.is_only(Untyped):
        return scope.w.call(scope.prolog.static.parse_number, spelled(scope.w, value, TEXT))
    return value.code


def _result_classes(symbol: str, left: Type, right: Type) -> types.Classes:
    both = left.classes | right.classes
    if symbol == "idiv" or (both <= types.INTEGERS and symbol != "div"):
        return frozenset([int])
    if both <= types.DECIMALS:
        is_decimal = symbol == "div" or left.is_only(Decimal) or right.is_only(Decimal)
        return frozenset([Decimal] if is_decimal else [int, Decimal])
    return NUMERIC_CLASSES if both <= _NUMBERS else ATOMIC_CLASSES - types.TEXTS - {bool}


@compiles(ast.Unary)
def _unary(scope: Scope, node: ast.Unary) -> Value:
    w, sign = scope.w, arithmetic.negate if node.operator == "-" else arithmetic.unary_plus

    def calculate(number: Value) -> Value:
        classes = number.type.classes | {int} if number.type.within(types.DECIMALS) else NUMERIC_CLASSES
        return computed(w, w.call(sign, number.code, w.helper(scope.prolog.static.parse_number)), Type(classes))

    return strict(w, [single_atomic(scope, node.operand, "the operand of a sign")], calculate)


@compiles(ast.Comparison)
def _comparison(scope: Scope, node: ast.Comparison) -> Value:
    symbol, sides = node.operator, (node.left, node.right)
    if symbol in comparison.GENERAL_OPERATORS:
        return _general_comparison(scope, node)
    w, role = scope.w, f"an operand of {symbol}"
    if symbol in _PYTHON:
        return _on_atomics(scope, node, lambda *both: computed(w, _by_value(scope, symbol, *both), types.BOOLEAN))
    nodes = [checked(w, at_most_one(w, scope.result(side), role), parse_type("node()?"), role) for side in sides]

    def compare(left: Value, right: Value) -> Value:
        first, second = (right.code, left.code) if symbol == ">>" else (left.code, right.code)
        return computed(
            w, py("{} == {}", first, second) if symbol == "is" else w.call(order.precedes, first, second), types.BOOLEAN
        )

    return strict(w, nodes, compare)


def _general_comparison(scope: Scope, node: ast.Comparison) -> Value:
    w, left = scope.w, _compared(scope, node.left)
    may_skip = scope.unit.is_lenient and left.type.optional and not left.type.many
    if not may_skip or isinstance(node.right, ast.Literal):
        return computed(w, _general(scope, node.operator, left, _compared(scope, node.right)), types.BOOLEAN)
    outcome = w.variable(FALSE)
    with w.block(If(is_present(left))):
        w.add(Assign(outcome, _general(scope, node.operator, left.typed(left.type.item), _compared(scope, node.right))))
    return Value.of(outcome, types.BOOLEAN)


def _compared(scope: Scope, side: ast.Expr) -> Value:
    start = side.left if isinstance(side, ast.Path) else side
    is_search = scope.unit.is_indexed and isinstance(start, ast.Filter)  # A rule set's `//a[p]` has become a filter.
    if is_search or is_long_path(side):
        return computed_once(scope, side, lambda inner: atomic_sequence(inner, side))
    return atomic_sequence(scope, side)


def _by_value(scope: Scope, name: str, left: Value, right: Value) -> Code:
    w = scope.w
    if keys := _python_keys(scope, left, right):
        return py(_PYTHON[name], *keys)
    return w.call(
        comparison.VALUE_COMPARISONS[name], left.code, right.code, w.constant(scope.prolog.static.collation())
    )


def _python_keys(scope: Scope, left: Value, right: Value) -> tuple[Code, Code] | None:
    """Returns the code for the operands, if Python compares them as XQuery does."""
    both = left.type.classes | right.type.classes
    if not (scope.optimize and left.type.classes and right.type.classes):
        return None
    if both <= _PLAIN_TEXTS and scope.prolog.static.collation() is CODEPOINT:
        return left.form(TEXT if left.offers(TEXT) else ITEM), right.form(TEXT if right.offers(TEXT) else ITEM)
    return (left.code, right.code) if both <= types.DECIMALS else None


def _general(scope: Scope, symbol: str, left: Value, right: Value) -> Code:
    w, name = scope.w, comparison.GENERAL_OPERATORS[symbol]
    static = scope.prolog.static
    context = w.constant(static.collation()), w.constant(comparison.UntypedCasts(scope.namespaces, static.parse_number))
    if not (left.type.many or right.type.many):
        if keys := _python_keys(scope, left, right):
            test = py(_PYTHON[name], *keys)
        elif scope.optimize and left.type.is_only(Untyped) and right.type.is_only(*NUMERIC_CLASSES):
            test = _text_against_number(scope, name, left, right)
        elif scope.optimize and left.type.is_only(Untyped) and right.type.is_only(bool):
            test = py(_PYTHON[name], w.call(to_boolean, spelled(w, left, TEXT)), right.code)
        else:
            test = w.call(comparison.general_compare_values, w.constant(symbol), left.code, right.code, *context)
        return joined(" and ", [*(is_present(side) for side in (left, right) if side.type.optional), test])
    is_text = left.type.within(_PLAIN_TEXTS)
    if symbol == "=" and is_text and left.type.many != right.type.many and (keys := _python_keys(scope, left, right)):
        several, one = keys if left.type.many else reversed(keys)
        return py("{} in {}", one, w.call(limits.interruptible, several))
    sides = (sequence(w, left), sequence(w, right))
    return w.call(comparison.general_compare, w.constant(symbol), *sides, *context)


def _text_against_number(scope: Scope, name: str, left: Value, right: Value) -> Code:
    """Compiles the common comparison of a node's text with a number."""
    w, number = scope.w, _number(scope, left)
    if scope.prolog.static.untyped_numbers == "double":
        return py(_PYTHON[name], number, w.call(as_double, right.code))
    return w.call(comparison.VALUE_COMPARISONS[name], number, right.code)


@compiles(ast.SetOperation)
def _set_operation(scope: Scope, node: ast.SetOperation) -> Value:
    w, role = scope.w, f"an operand of {node.operator}"
    left, right = (checked(w, scope.value(side), parse_type("node()*"), role) for side in (node.left, node.right))
    if scope.unit.is_indexed and node.operator == "union":
        code = py("ev.index.in_document_order([*{}, *{}])", sequence(w, left), sequence(w, right))
    else:
        code = w.call(_ON_NODE_SETS[node.operator], sequence(w, left), sequence(w, right))
    return computed(w, code, types.many(left.type.classes | right.type.classes, Order.SORTED))
