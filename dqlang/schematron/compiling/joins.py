"""Recognizes a search among many nodes for those with a given key, as in a test that ids are unique."""

from dqlang import ast
from dqlang.schematron.compiling.places import Place
from dqlang.schematron.compiling.reach import WHOLE_DOCUMENT, ReachAnalysis


def narrowed(predicate: ast.Expr, reach: ReachAnalysis, place: Place) -> tuple[ast.Expr, ast.Expr] | None:
    """Returns the key and the probe of a predicate that starts with `key = probe`.

    The key depends on nothing but the node that is tested, and the probe not on that.
    """
    while isinstance(predicate, ast.Logical) and predicate.operator == "and":
        predicate = predicate.operands[0]
    if isinstance(predicate, ast.Comparison) and predicate.operator in ("=", "eq"):
        for key, probe in ((predicate.left, predicate.right), (predicate.right, predicate.left)):
            of_key, of_probe = reach.of(key), reach.of(probe)
            is_split = of_key.variables.isdisjoint(place.variables) and of_probe.level >= WHOLE_DOCUMENT > of_key.level
            if is_split and of_key.is_repeatable and of_probe.is_repeatable:
                return key, probe
    return None
