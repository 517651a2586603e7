"""Recognizes a search among many nodes for those with a given key, as in a test that ids are unique."""

from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.paths.paths import BELOW, segments_of
from dqlang.schematron.compiling.nodes import DOCUMENT, PARENT, call
from dqlang.schematron.compiling.places import RulePlace
from dqlang.schematron.compiling.reach import WHOLE_DOCUMENT, ReachAnalysis
from dqlang.schematron.model import GENERATED
from dqlang.semantics.results import is_positional

_ORIGIN, _SOUGHT = (ast.Name(GENERATED, local, None) for local in ("origin", "sought"))
_ORDER = {"preceding-sibling": "<<", "preceding": "<<", "following-sibling": ">>", "following": ">>"}
_MAX_NODES = 40
"""The sides of a join are compiled twice, which would double at each level of joins inside joins."""
_ANCESTORS = ast.Step("ancestor", ast.KindTest("node"))


class Join(NamedTuple):
    """A join is a comparison `key = probe` in a predicate. Only the key depends on the node that is tested."""

    key: ast.Expr
    probe: ast.Expr
    is_whole: bool
    """Whether the predicate holds for every node that has the probe among its keys."""


def join_in(predicate: ast.Expr, reach: ReachAnalysis, place: RulePlace) -> Join | None:
    """Returns the join that a predicate starts with."""
    test = predicate
    while isinstance(test, ast.Logical) and test.operator == "and":
        test = test.operands[0]
    is_short = next(islice(ast.walk(test), _MAX_NODES, None), None) is None
    if is_short and isinstance(test, ast.Comparison) and test.operator in ("=", "eq") and not is_positional(predicate):
        for key, probe in ((test.left, test.right), (test.right, test.left)):
            of_key, of_probe = reach.of(key), reach.of(probe)
            is_split = of_key.variables.isdisjoint(place.variables) and of_probe.level >= WHOLE_DOCUMENT > of_key.level
            if is_split and of_key.is_repeatable and of_probe.is_repeatable:
                return Join(key, probe, test is predicate and test.operator == "=")
    return None


def is_selection_by_code(predicate: ast.Expr) -> bool:
    match predicate:
        case ast.Comparison("=" | "eq", _, ast.Literal(str())):
            return True
    return False


def as_sideways_search(node: ast.Comparison) -> ast.Expr | None:
    """Rewrites `x = preceding::a/k` into `let $sought := data(x) return exists(preceding::a[k = $sought])`."""
    for sought, path in ((node.left, node.right), (node.right, node.left)):
        step, *rest = segments_of(path)
        are_steps = all(isinstance(segment, ast.Step | ast.ContextItem) for segment in rest)
        if isinstance(step, ast.Step) and step.axis in _ORDER and not step.predicates and are_steps:
            test = ast.Comparison("=", reduce(ast.Path, rest or [ast.ContextItem()]), ast.VariableRef(_SOUGHT))
            binding = ast.LetClause(ast.Variable(_SOUGHT), call("data", sought))
            return ast.Flwor((binding,), call("exists", replace(step, predicates=(test,))))
    return None


class SidewaysStep(NamedTuple):
    """A sideways step, such as `preceding::a`, is taken apart into nodes that many origins share, and a test."""

    nodes: ast.Expr
    is_on_axis: ast.Expr

    @classmethod
    def of(cls, step: ast.Step) -> "SidewaysStep | None":
        if step.axis not in _ORDER or not isinstance(step.test, ast.NameTest):
            return None
        origin, item, children = ast.VariableRef(_ORIGIN), ast.ContextItem(), ast.Step("child", step.test)
        if step.axis.endswith("-sibling"):
            nodes = ast.Path(PARENT, children)
            excluded: ast.Expr = ast.InstanceOf(origin, ast.SequenceType(ast.KindTest("attribute")))
        else:
            nodes = ast.Path(ast.Path(DOCUMENT, BELOW), children)
            above, below = (item, origin) if step.axis == "preceding" else (origin, item)
            excluded = call("exists", ast.SetOperation("intersect", above, ast.Path(below, _ANCESTORS)))
        return cls(nodes, ast.Logical("and", (ast.Comparison(_ORDER[step.axis], item, origin), call("not", excluded))))

    @staticmethod
    def from_here(search: ast.Expr) -> ast.Expr:
        """Gives the test its origin."""
        return ast.Flwor((ast.LetClause(ast.Variable(_ORIGIN), ast.ContextItem()),), search)
