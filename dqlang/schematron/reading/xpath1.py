"""Spells out the conversions that XPath 1.0 makes and later versions do not.

All numbers are doubles, an operand or an argument takes the first node of a set, and `<` compares numbers.
"""

from dataclasses import replace
from decimal import Decimal

from dqlang import ast, functions
from dqlang.schematron.reading.generated import COMPARISONS, HelperFunctions, call, filled

_NUMBERS = ("xs:double", "xs:integer", "xs:numeric")


def converted(node: ast.Node, helpers: HelperFunctions) -> ast.Node:
    """Rewrites one node, whose children have been rewritten."""
    match node:
        case ast.Arithmetic(_, left, right):
            return replace(node, left=as_number(left, helpers), right=as_number(right, helpers))
        case ast.Unary(_, operand):
            return replace(node, operand=as_number(operand, helpers))
        case ast.Comparison(operator) if operator in COMPARISONS:
            return _comparison(node, helpers)
        case ast.FunctionCall() if node.name.uri == ast.FN:
            return _call(node, helpers)
    return node


def as_string(value: ast.Expr, helpers: HelperFunctions) -> ast.Expr:
    match _kind(value):
        case "string":
            return value
        case "nodes":
            return call("string", _first(value), at=value.position)
    return helpers.call("string", value, at=value.position)


def as_number(value: ast.Expr, helpers: HelperFunctions) -> ast.Expr:
    if _kind(value) != "number":
        return helpers.call("number", value, at=value.position)
    if isinstance(value, ast.Literal):
        return replace(value, value=float(Decimal(value.value)))
    return value if isinstance(value, ast.Arithmetic | ast.Unary) else call("number", value, at=value.position)


def _comparison(node: ast.Comparison, helpers: HelperFunctions) -> ast.Expr:
    kinds = {_kind(node.left), _kind(node.right)}
    if kinds == {"number"}:
        return replace(node, left=as_number(node.left, helpers), right=as_number(node.right, helpers))
    if node.operator in ("=", "!=") and kinds <= {"nodes", "string"}:
        return node
    return helpers.call(COMPARISONS[node.operator], node.left, node.right, at=node.position)


def _call(node: ast.FunctionCall, helpers: HelperFunctions) -> ast.Expr:
    at = node.position
    match node.name.local, node.arguments:
        case "string", [value]:
            return as_string(value, helpers)
        case "number", [] | [_]:
            return as_number(node.arguments[0] if node.arguments else ast.ContextItem(position=at), helpers)
        case "sum", [nodes]:
            number = helpers.call("number", ast.ContextItem(position=at), at=at)
            return filled("sum($nodes ! $number, 0e0)", at, nodes=nodes, number=number)
    if (builtin := functions.builtin_of(node)) is None:
        return node
    wanted = builtin.parameter_types(node.arity)
    return replace(
        node, arguments=tuple(_argument(*pair, helpers) for pair in zip(node.arguments, wanted, strict=True))
    )


def _argument(value: ast.Expr, wanted: str, helpers: HelperFunctions) -> ast.Expr:
    match wanted.removesuffix("?"):
        case "xs:string" | "xs:anyAtomicType":
            return as_string(value, helpers)
        case "xs:double" | "xs:numeric":
            return as_number(value, helpers)
        case "node()":
            return _first(value)
    return value


def _first(nodes: ast.Expr) -> ast.Expr:
    return nodes if isinstance(nodes, ast.ContextItem) else filled("$nodes[1]", nodes.position, nodes=nodes)


def _kind(value: ast.Expr) -> str | None:
    """`nodes`, `string` or `number`, if the form of an expression tells."""
    match value:
        case ast.Literal(literal):
            return "string" if isinstance(literal, str) else "number"
        case ast.Arithmetic() | ast.Unary():
            return "number"
        case ast.Step() | ast.Root() | ast.SetOperation():
            return "nodes"
        case ast.Path(_, last) | ast.Filter(last):
            return "nodes" if _kind(last) == "nodes" else None
        case ast.FunctionCall() if builtin := functions.builtin_of(value):
            return "string" if builtin.returns == "xs:string" else "number" if builtin.returns in _NUMBERS else None
    return None
