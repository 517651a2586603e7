"""Finds the assertions that forbid or limit a path, and so cannot give a finding in a document that lacks its names."""

from itertools import product

from dqlang import ast
from dqlang.compiler.paths.paths import segments_of
from dqlang.compiler.paths.steps import Selector
from dqlang.schematron.compiling.shortcuts import child_names
from dqlang.schematron.model import Assertion
from dqlang.xdm.index import ATTRIBUTE, Feature

Guard = frozenset[Feature]
"""An assertion need run only in a document that has one of these features."""


def guard_of(assertion: Assertion) -> Guard | None:
    return _false_without(assertion.test) if assertion.is_report else _true_without(assertion.test)


def _true_without(test: ast.Expr) -> Guard | None:
    match test:
        case ast.FunctionCall(_, (operand,)) if ast.is_call(test, ast.FN, "not"):
            return _false_without(operand)
        case ast.FunctionCall(_, (path,)) if ast.is_call(test, ast.FN, "empty"):
            return _empty_without(path)
        case ast.Logical("or", (first, *_)):
            return _true_without(first)
        case ast.Comparison(operator, count, ast.Literal(int(limit))) if ast.is_call(count, ast.FN, "count", arity=1):
            allows_none = operator in ("<=", "le") or operator in (("<", "lt") if limit else ("=", "eq"))
            return _empty_without(count.arguments[0]) if allows_none and limit >= 0 else None
    return None


def _false_without(test: ast.Expr) -> Guard | None:
    if isinstance(test, ast.Logical) and test.operator == "and":
        return _false_without(test.operands[0])
    return _empty_without(test.arguments[0] if ast.is_call(test, ast.FN, "exists", "boolean", arity=1) else test)


def _empty_without(path: ast.Expr) -> Guard | None:
    """Only the last step may have predicates. So no error is passed over that evaluating the path would raise."""
    *before, last = segments_of(path)
    if not (isinstance(last, ast.Step) and isinstance(last.test, ast.NameTest) and all(map(_cannot_fail, before))):
        return None
    if (name := Selector.of(last).test.key) is None:
        return None
    if last.axis == "attribute":
        return frozenset([(ATTRIBUTE, name)])
    parents = child_names(before[-1]) if before and last.axis == "child" else ()
    return frozenset(product(parents, [name]) if parents else [name])


def _cannot_fail(segment: ast.Expr) -> bool:
    is_plain_step = isinstance(segment, ast.Step) and not segment.predicates
    return is_plain_step or isinstance(segment, ast.Root) or bool(child_names(segment))
