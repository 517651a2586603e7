"""Turns a match pattern into tests of the node that it is tried on, which look upwards from there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.compiler.paths.steps import Selector
from dqlang.compiler.values import types
from dqlang.schematron.compiling.nodes import DOCUMENT, PARENT, Lifetime, NodeMembership, Shared, SharedDefinition, call
from dqlang.schematron.model import MatchPattern, PathPattern, false_on_error
from dqlang.semantics.results import is_positional, uses_position
from dqlang.xdm.axes import ANY_NODE, NodeTest
from dqlang.xdm.nodes import NODE_CLASSES, Element

_OF_NAME = ("name", "local-name", "namespace-uri")
_OF_STRINGS = (
    *("not", "true", "false", "contains", "starts-with", "ends-with", "matches", "substring", "substring-before"),
    *("substring-after", "string-length", "upper-case", "lower-case", "concat", "tokenize"),
)
_NUMBER = ast.SequenceType(ast.AtomicType(ast.Name(ast.XS, "numeric")))
_UNDER_DOCUMENT = ast.Step("parent", ast.KindTest("document-node"))


class ContextTests(NamedTuple):
    """Context tests are a match pattern in the parts that a `Candidate` has."""

    classes: frozenset[type]
    own: NodeTest = ANY_NODE
    parent: NodeTest | None = None
    by_name: ast.Expr | None = None
    remainder: ast.Expr | None = None


def context_tests(patterns: Sequence[MatchPattern], *, optimize: bool) -> Iterator[ContextTests]:
    """Yields the tests of each alternative of a context."""
    for pattern in patterns:
        if isinstance(pattern, PathPattern):
            yield _path_tests(pattern, optimize)
        else:
            selected = Shared(SharedDefinition(ast.SimpleMap(DOCUMENT, pattern.nodes), Lifetime.DOCUMENT))
            is_selected = NodeMembership(ast.ContextItem(), selected)
            for classes, own in _last_tests(pattern.nodes) if optimize else [(NODE_CLASSES, ANY_NODE)]:
                yield ContextTests(classes, own, remainder=is_selected)


def _last_tests(nodes: ast.Expr) -> list[tuple[frozenset[type], NodeTest]]:
    """Each node that an expression gives passes one of these tests."""
    match nodes:
        case ast.Path(_, last) | ast.Filter(last):
            return _last_tests(last)
        case ast.SetOperation(operator, left, right):
            return _last_tests(left) + (_last_tests(right) if operator == "union" else [])
        case ast.Step():
            return [(Selector.of(nodes).type.classes, Selector.of(nodes).test)]
    return [(NODE_CLASSES, ANY_NODE)]


def _path_tests(pattern: PathPattern, optimize: bool) -> ContextTests:
    if not pattern.steps:
        return ContextTests(types.DOCUMENT.classes)
    last = pattern.steps[-1].step
    selector = Selector.of(last)
    conditions = [_own_test(last)] * bool(selector.further) + _predicates(last)
    by_name, parent = [], None
    above = _above(pattern, len(pattern.steps) - 1)
    if optimize and selector.type.is_only(Element):
        by_name = [condition for condition in conditions if _needs_only_name(condition)]
        conditions = [condition for condition in conditions if not _needs_only_name(condition)]
    if optimize and above and above.axis == "parent" and not Selector.of(above).further:
        parent = Selector.of(above).test
        above = above if above.predicates else None
    return ContextTests(
        selector.type.classes,
        selector.test,
        parent,
        _all(by_name),
        _all([*conditions, above and call("exists", above)]),
    )


def _above(pattern: PathPattern, index: int) -> ast.Step | None:
    """The step from a node that matches the step at `index` to the one that must match the step before."""
    is_deep = pattern.steps[index].follows_double_slash
    if index == 0:
        return _UNDER_DOCUMENT if pattern.is_rooted and not is_deep else None
    step, further = pattern.steps[index - 1].step, _above(pattern, index - 1)
    predicates = (*_predicates(step), *([call("exists", further)] if further else []))
    if is_deep:
        predicates = tuple(call("boolean", each) for each in _each_alone(predicates))
    if step.axis == "attribute":  # An attribute is nothing's parent.
        predicates = (call("false"),)
    elif isinstance(step.test, ast.KindTest):  # The document is nothing's child.
        predicates = (PARENT, *predicates)
    return replace(step, axis="ancestor" if is_deep else "parent", predicates=predicates)


def _own_test(step: ast.Step) -> ast.Expr:
    return replace(step, axis="self", predicates=())


def _predicates(step: ast.Step) -> list[ast.Expr]:
    """The conditions under which a node that passes a step's test also passes its predicates."""
    siblings = ast.Path(PARENT, replace(step, predicates=_each_alone(step.predicates)))
    among_siblings = call("exists", ast.SetOperation("intersect", ast.ContextItem(), siblings))
    if any(uses_position(each) or isinstance(each, ast.Literal) for each in step.predicates):
        return [among_siblings]
    tests: list[ast.Expr] = [call("boolean", part) for each in step.predicates for part in _conjuncts(each)]
    if numbers := tuple(ast.InstanceOf(each, _NUMBER) for each in step.predicates if _may_be_number(each)):
        counts = ast.Branch(ast.Logical("or", (*numbers, call("false"))), among_siblings)
        return [ast.IfExpr((counts,), ast.Logical("and", (*tests, call("true"))))]
    return tests


def _each_alone(predicates: Sequence[ast.Expr]) -> tuple[ast.Expr, ...]:
    """The predicates for a step that tries several nodes. An error for one of them must not hide the others."""
    return tuple(each if isinstance(each, ast.Literal) else false_on_error(each) for each in predicates)


def _may_be_number(predicate: ast.Expr) -> bool:
    builtin = functions.builtin_of(predicate)
    return is_positional(predicate) and not (builtin and builtin.returns == "xs:string")


def _conjuncts(test: ast.Expr) -> Iterator[ast.Expr]:
    if isinstance(test, ast.Logical) and test.operator == "and":
        for operand in test.operands:
            yield from _conjuncts(operand)
    else:
        yield test


def _needs_only_name(node: ast.Node) -> bool:
    match node:
        case ast.FunctionCall(_, () | (ast.ContextItem(),)) if ast.is_call(node, ast.FN, *_OF_NAME):
            return True
        case ast.FunctionCall(_, arguments) if ast.is_call(node, ast.FN, "boolean", *_OF_STRINGS):
            builtin = functions.builtin_of(node)
            return builtin is not None and not builtin.focus_use and all(map(_needs_only_name, arguments))
    parts = ast.Literal | ast.Logical | ast.Comparison | ast.Arithmetic | ast.SequenceExpr
    return isinstance(node, parts) and all(map(_needs_only_name, ast.children(node)))


def _all(conditions: Sequence[ast.Expr | None]) -> ast.Expr | None:
    given = tuple(filter(None, conditions))
    return ast.Logical("and", given) if len(given) > 1 else next(iter(given), None)
