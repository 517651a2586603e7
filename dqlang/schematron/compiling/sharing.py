"""Finds the expressions that give the same value for many nodes, or in many assertions, and has them computed once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from dqlang import ast
from dqlang.compiler.paths.paths import segments_of
from dqlang.schematron.compiling import shortcuts
from dqlang.schematron.compiling.joins import narrowed
from dqlang.schematron.compiling.nodes import (
    DOCUMENT,
    PARENT,
    Definition,
    KeyedNodes,
    Lifetime,
    Membership,
    Shared,
    SharedNodes,
)
from dqlang.schematron.compiling.places import Place, descended
from dqlang.schematron.compiling.reach import CONSTANT, WHOLE_DOCUMENT, ReachAnalysis
from dqlang.schematron.model import CURRENT
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.results import AtomicResults, is_positional
from dqlang.semantics.scopes import VariableKey

Lets = Mapping[VariableKey, ast.Expr]
"""The variables of a rule, each as the expression that takes its place."""
_TRIVIAL = ("not", "boolean", "true", "false")
_LOOPS = (ast.FunctionCall, ast.Quantified, ast.Flwor, ast.Comparison, ast.SimpleMap, ast.Path, ast.Filter)


class Rewriter:
    """A rewriter prepares the expressions of all rules that share one prolog. Unless it optimizes, it only puts each
    of a rule's variables in the place of its references.
    """

    def __init__(self, effects: EffectAnalysis, *, optimize: bool) -> None:
        self._optimize = optimize
        self._reach = ReachAnalysis(effects)
        self._atomic = AtomicResults(effects)
        self._definitions: dict[object, Definition] = {}

    def expression(self, node: ast.Expr, lets: Lets) -> ast.Expr:
        resolved = self._resolved(node, lets)
        return _expression(self._optimized(resolved, Place())) if self._optimize else resolved

    def variable(self, value: ast.Expr, lets: Lets) -> ast.Expr:
        """Returns the expression for the references to a rule's variable, which evaluates it on first use."""
        node = self._resolved(value, lets)
        if isinstance(node, ast.Literal | Shared):
            return node
        if self._optimize and (level := self._level(node, Place())) >= WHOLE_DOCUMENT:
            return self._shared(Shared, node, level, Place())
        body = _expression(self._optimized(node, Place())) if self._optimize else node
        current = ast.VariableRef(CURRENT)
        return Shared(Definition(body, Lifetime.NODE, Place().gives_document_nodes(node)), current, current)

    def _resolved(self, root: ast.Expr, lets: Lets) -> ast.Expr:
        def visit(node: ast.Node, place: Place) -> ast.Node:
            if isinstance(node, ast.VariableRef) and node.name.expanded not in place.variables:
                return lets.get(node.name.expanded, node)
            if not self._optimize:
                return descended(node, place, visit)
            if isinstance(node, ast.Root) and place.is_in_document:
                return DOCUMENT
            return shortcuts.simplified(descended(node, place, visit), place)

        return _expression(visit(root, Place()))

    def _level(self, node: ast.Node, place: Place) -> int:
        """The level at which the value of an expression can be kept, or 0."""
        reach = self._reach.of(node)
        can_be_kept = reach.is_repeatable and reach.variables.isdisjoint(place.variables)
        return reach.level if can_be_kept and (place.is_in_document or reach.level >= WHOLE_DOCUMENT) else 0

    def _optimized(self, node: ast.Node, place: Place) -> ast.Node:
        if isinstance(node, Shared):
            return node
        if isinstance(node, _LOOPS) and (level := self._level(node, place)):
            if _is_costly(node, level) and node in self._atomic:
                return self._shared(Shared, node, level, place)
            if _is_filtered(node) and place.gives_document_nodes(node):
                return self._shared(SharedNodes, node, level, place)
        return self._inside(node, place)

    def _inside(self, node: ast.Node, place: Place) -> ast.Node:
        """Optimizes an expression that is not shared as a whole."""
        if place.is_in_document and (count := shortcuts.counted(node)):
            return count
        match node:
            case ast.Comparison("=", left, right) if membership := self._membership(left, right, place):
                return membership
            case ast.Comparison() if (search := shortcuts.streamed(node)) is not node:
                return self._operands(search, place)
            case ast.FunctionCall(_, (ast.SetOperation("intersect", ast.ContextItem() as item, nodes),)) if (
                ast.is_call(node, ast.FN, "exists")
                and place.gives_document_nodes(ast.children(node)[1])
                and (level := self._level(nodes, place))
            ):
                return Membership(item, self._shared(Shared, nodes, level, place), by_identity=True)
            case ast.Path(left, ast.Step() as step) if filtered := self._filtered_later(left, step, place):
                return filtered
            case ast.Filter(base, predicate) if self._level(base, place) and not is_positional(predicate):
                return self._filtered(base, [predicate], place) or self._operands(node, place)
        return self._operands(node, place)

    def _operands(self, node: ast.Node, place: Place) -> ast.Node:
        """The operand of a shared function call, such as the path in `count(//a)`, is not shared once more."""
        is_shared_call = isinstance(node, ast.FunctionCall) and node.arity == 1 and self._level(node, place)
        is_once = is_shared_call and shortcuts.is_node_path(ast.children(node)[1])
        return descended(node, place, self._inside if is_once else self._optimized)

    def _membership(self, left: ast.Expr, right: ast.Expr, place: Place) -> Membership | None:
        """Looks the side that varies up in the side that does not."""
        item, collection = sorted((left, right), key=lambda side: self._level(side, place))
        level = self._level(collection, place)
        if level == self._level(item, place) or not _may_be_long(collection):
            return None
        shared = collection if isinstance(collection, Shared) else self._shared(Shared, collection, level, place)
        return Membership(_expression(self._optimized(item, place)), shared)

    def _filtered_later(self, left: ast.Expr, step: ast.Step, place: Place) -> ast.Expr | None:
        """Splits `//a[p][q]` into `(//a[p])[q]`, where `q` is the first predicate that needs a local variable.

        Without one, `q` is the first that compares a key, since other assertions tend to ask for other values of it.
        """
        is_fixed = [self._reach.of(each).variables.isdisjoint(place.variables) for each in step.predicates]
        if all(is_fixed):
            is_fixed = [not _is_selection_by_code(each) for each in step.predicates]
        if all(is_fixed):
            return None
        fixed, later = step.predicates[: is_fixed.index(False)], step.predicates[is_fixed.index(False) :]
        base = ast.Path(left, replace(step, predicates=fixed))
        if any(map(is_positional, later)) or not self._level(base, place):
            return None
        return self._filtered(base, list(later), place)

    def _filtered(self, base: ast.Expr, predicates: list[ast.Expr], place: Place) -> ast.Expr | None:
        """Filters shared nodes. If the first predicate compares a key with a value from outside, an index helps."""
        if not place.gives_document_nodes(base):
            return None
        inner = place.focused_on(base)
        nodes: ast.Expr = self._shared(SharedNodes, base, self._level(base, place), place)
        if join := narrowed(predicates[0], self._reach, place):
            key, probe = (_expression(self._optimized(side, inner)) for side in join)
            assert isinstance(nodes, SharedNodes)
            keyed = replace(nodes.definition, body=ast.SimpleMap(nodes.definition.body, key))
            keyed = self._definitions.setdefault((nodes.definition, _identity(join[0])), keyed)
            nodes = KeyedNodes(nodes, Shared(keyed, nodes.argument, nodes.owner), probe)
        return reduce(ast.Filter, (_expression(self._optimized(each, inner)) for each in predicates), nodes)

    def _shared(self, kind: type[Shared], node: ast.Expr, level: int, place: Place) -> Shared:
        key = _identity(node)
        if key not in self._definitions:
            lifetime = {CONSTANT: Lifetime.RULE_SET, WHOLE_DOCUMENT: Lifetime.DOCUMENT}.get(level, Lifetime.NODE)
            body = _expression(self._inside(node, Place()))
            self._definitions[key] = Definition(body, lifetime, place.gives_document_nodes(node))
        if level >= WHOLE_DOCUMENT:
            return kind(self._definitions[key])
        steps: list[ast.Expr] = [PARENT] * level
        return kind(self._definitions[key], ast.ContextItem(), reduce(ast.Path, steps))


def _is_costly(node: ast.Expr, level: int) -> bool:
    """Whether an expression may cost more than the look-up of its value."""
    if isinstance(node, ast.FunctionCall) and (not node.arguments or ast.is_call(node, ast.FN, *_TRIVIAL)):
        return False
    if isinstance(node, ast.Comparison):
        return any(map(_may_be_long, (node.left, node.right)))
    return level >= WHOLE_DOCUMENT or any(isinstance(part, ast.Step) and part != PARENT for part in ast.walk(node))


def _may_be_long(node: ast.Expr) -> bool:
    if isinstance(node, ast.FunctionCall):
        return ast.is_call(node, ast.FN, "tokenize", "distinct-values", "data") or node.name.uri not in (ast.FN, ast.XS)
    return isinstance(node, ast.Path | ast.Filter | ast.SetOperation | ast.SequenceExpr | ast.VariableRef | Shared)


def _is_filtered(node: ast.Expr) -> bool:
    """Whether a path ends in a predicate, so that its result may be much smaller than the work for it."""
    last = segments_of(node)[-1]
    return isinstance(last, ast.Filter) or (isinstance(last, ast.Step) and bool(last.predicates))


def _is_selection_by_code(predicate: ast.Expr) -> bool:
    match predicate:
        case ast.Comparison("=" | "eq", _, ast.Literal(str())):
            return True
    return False


def _identity(node: ast.Expr) -> tuple[ast.Expr, tuple[type, ...]]:
    """Equal trees may differ in the types of their numbers, as `1` and `1e0` do."""
    return node, tuple(type(part.value) for part in ast.walk(node) if isinstance(part, ast.Literal))


def _expression(node: ast.Node) -> ast.Expr:
    assert isinstance(node, ast.Expr)
    return node
