"""Rewrites the idioms of rule sets into expressions that cost less, and that `sharing` can tell to be the same."""

from dataclasses import replace

from dqlang import ast
from dqlang.compiler.paths.paths import segments_of
from dqlang.compiler.paths.steps import Selector
from dqlang.schematron.compiling.nodes import PathCount, Shared, call
from dqlang.schematron.model import GENERATED
from dqlang.semantics.scopes import free_variables
from dqlang.xdm.comparison import GENERAL_OPERATORS
from dqlang.xdm.index import NameSteps

_EACH = ast.Name(GENERATED, "each", None)


def is_node_path(node: ast.Node) -> bool:
    """Whether an expression is a path, or a union of paths, that gives nothing but nodes."""
    match node:
        case ast.Path(_, last) | ast.Filter(last):
            return is_node_path(last)
    return isinstance(node, ast.Step | ast.SetOperation)


def as_test(node: ast.Expr) -> ast.Expr:
    """Spells out the effective boolean value of a path."""
    return call("exists", node) if is_node_path(node) else node


def simplified(node: ast.Node) -> ast.Node:
    """Rewrites one node, and not its children."""
    match node:
        case ast.Logical(_, operands):
            return replace(node, operands=tuple(map(as_test, operands)))
        case ast.Branch(condition):
            return replace(node, condition=as_test(condition))
        case ast.FunctionCall(_, (path,)) if is_node_path(path) and ast.is_call(node, ast.FN, "not", "empty"):
            return call("not", as_test(path))
        case ast.FunctionCall(_, (path,)) if is_node_path(path) and ast.is_call(node, ast.FN, "boolean"):
            return as_test(path)
        case ast.Quantified(
            "some", (ast.ForClause(ast.Variable(name, None), source),), ast.Comparison("=", one, other)
        ):
            return _as_comparison(name, source, one, other) or node
    return node


def _as_comparison(name: ast.Name, source: ast.Expr, *sides: ast.Expr) -> ast.Expr | None:
    """`some $code in $codes satisfies $code = x` is `x = $codes`, where there are codes."""
    if not (isinstance(source, ast.VariableRef | ast.SequenceExpr | Shared) or _is_token_list(source)):
        return None
    for one, other in (sides, sides[::-1]):
        is_variable = isinstance(one, ast.VariableRef) and one.name.expanded == name.expanded
        if is_variable and name.expanded not in free_variables(other):
            return ast.Logical("and", (call("exists", source), ast.Comparison("=", other, source)))
    return None


def _is_token_list(node: ast.Expr) -> bool:
    return ast.is_call(node, ast.FN, "tokenize") and all(isinstance(each, ast.Literal) for each in node.arguments)


def streamed(node: ast.Comparison) -> ast.Expr:
    """Compares the items of a path with a literal one by one, so that no list of them is made."""
    is_literal = isinstance(node.right, ast.Literal) or ast.is_call(node.right, ast.FN, "true", "false")
    if not (is_literal and isinstance(node.left, ast.Path | ast.Step) and node.operator in GENERAL_OPERATORS):
        return node
    binding = ast.ForClause(ast.Variable(_EACH), node.left)
    return ast.Quantified("some", (binding,), replace(node, left=ast.VariableRef(_EACH)))


def counted(node: ast.Node) -> ast.Expr | None:
    """Rewrites `count(a/b)` and `not(exists(a/b))`, for a context item that is a node of the document."""
    match node:
        case ast.FunctionCall(_, (path,)) if ast.is_call(node, ast.FN, "count") and (steps := _name_steps(path)):
            return PathCount(ast.ContextItem(), steps)
        case ast.FunctionCall(_, (test,)) if ast.is_call(node, ast.FN, "not") and ast.is_call(test, ast.FN, "exists"):
            if steps := _name_steps(test.arguments[0]):
                return ast.Comparison("eq", PathCount(ast.ContextItem(), steps), ast.Literal(0))
    return None


def _name_steps(path: ast.Expr) -> NameSteps | None:
    steps = tuple(map(child_names, segments_of(path)))
    return steps if len(steps) > 1 and all(steps) else None


def child_names(segment: ast.Expr) -> tuple[str, ...]:
    """The names of a plain child step, or of a union of such steps. Any other segment has none."""
    match segment:
        case ast.Step("child", ast.NameTest(), ()) if name := Selector.of(segment).test.key:
            return (name,)
        case ast.SetOperation("union", left, right) if (first := child_names(left)) and (second := child_names(right)):
            return tuple(dict.fromkeys(first + second))
    return ()
