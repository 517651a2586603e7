"""Compiles literals, the comma operator, ranges, and expressions that only wrap another."""

from dqlang import ast
from dqlang.compiler.core.conversions import atomic_sequence, joined_text, single_atomic, text_or_empty
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import Code, formatted, py
from dqlang.compiler.python.statements import Evaluate
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Exit, Flow, Result, exits_of
from dqlang.compiler.values.forms import NOTHING, Value, computed
from dqlang.limits import MAX_CHARACTERS, check_characters
from dqlang.runtime import sequences


@compiles(ast.Literal)
def _literal(scope: Scope, node: ast.Literal) -> Value:
    return Value.of(scope.w.constant(node.value), types.one(type(node.value)))


@compiles(ast.ContextItem)
def _context_item(scope: Scope, _: ast.ContextItem) -> Value:
    return scope.require_focus().item


@compiles(ast.SequenceExpr)
def _sequence(scope: Scope, node: ast.SequenceExpr) -> Result:
    w = scope.w
    literals = [item.value for item in node.items if isinstance(item, ast.Literal)]
    if len(literals) == len(node.items):
        type = types.Type(frozenset(each.__class__ for each in literals), many=True)
        return Value.of(w.constant(tuple(literals)), type) if literals else NOTHING
    start, parts, exits = w.hole(), [], list[Exit]()
    for item in node.items:
        result = scope.result(item)
        parts.append(result.type)
        exits += exits_of(w, result)
    return Flow(types.in_turn(parts), start, tuple(exits))


@compiles(ast.RangeExpr)
def _range(scope: Scope, node: ast.RangeExpr) -> Value:
    bounds = [single_atomic(scope, bound, "the bound of a range").code for bound in (node.start, node.end)]
    return computed(scope.w, scope.w.call(sequences.integer_range, *bounds), types.many([int]))


@compiles(ast.Concatenation)
def _concatenation(scope: Scope, node: ast.Concatenation) -> Value:
    operands = (single_atomic(scope, operand, "a part of a string") for operand in node.operands)
    return concatenated(scope.w, [text_or_empty(scope.w, operand) for operand in operands])


@compiles(ast.StringConstructor)
def _string_constructor(scope: Scope, node: ast.StringConstructor) -> Value:
    return interpolated(scope, node.parts)


def interpolated(scope: Scope, parts: tuple[str | ast.Expr, ...]) -> Value:
    """Text with the values of expressions in it, as in an attribute."""
    w = scope.w
    texts = [
        w.constant(part) if isinstance(part, str) else joined_text(w, atomic_sequence(scope, part), " ")
        for part in parts
    ]
    return Value.of(texts[0], types.STRING) if len(texts) == 1 else concatenated(w, texts)


def concatenated(w: Writer, names: list[Code]) -> Value:
    text = w.let(formatted(names))
    w.add_if(py("len({}) > {}", text, MAX_CHARACTERS), Evaluate(w.call(check_characters, py("len({})", text))))
    return Value.of(text, types.STRING)


@compiles(ast.Ordered, ast.Extension)
def _wrapper(scope: Scope, node: ast.Ordered | ast.Extension) -> Result:
    assert node.body, "a pragma without an expression is a static error"
    return scope.result(node.body)
