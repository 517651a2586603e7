"""Finds the expressions that give the same value for many nodes, or in many assertions, and has them computed once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.paths.paths import segments_of
from dqlang.schematron.compiling import joins, shortcuts
from dqlang.schematron.compiling.nodes import (
    DOCUMENT,
    PARENT,
    KeyedNodes,
    Lifetime,
    Membership,
    NodeMembership,
    Shared,
    SharedDefinition,
    SharedNodes,
    SharedValues,
    call,
)
from dqlang.schematron.compiling.places import RulePlace, descended
from dqlang.schematron.compiling.reach import CONSTANT, WHOLE_DOCUMENT, ReachAnalysis
from dqlang.schematron.model import CURRENT
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.results import AtomicResults, is_positional
from dqlang.semantics.scopes import VariableKey, free_variables

_MAX_INLINED_NODES = 50
_UPWARDS = ("parent", "ancestor", "self")
_TRIVIAL = ("not", "boolean", "true", "false")
_LOOPS = (ast.FunctionCall, ast.Quantified, ast.Flwor, ast.Comparison, ast.SimpleMap, ast.Path, ast.Filter)


class RuleVariable(NamedTuple):
    """A rule variable has the expressions that take the place of a reference to it."""

    anywhere: ast.Expr
    on_rule_node: ast.Expr
    """For a reference whose context item is the rule's node."""

    def at(self, place: RulePlace) -> ast.Expr:
        """An inlined path cannot stand where a local variable hides a global one that it uses."""
        is_inlined = place.is_on_rule_node and place.variables.isdisjoint(free_variables(self.on_rule_node))
        return self.on_rule_node if is_inlined else self.anywhere


Lets = Mapping[VariableKey, RuleVariable]


class Rewriter:
    """A rewriter prepares the expressions of all rules that share one prolog. Unless it optimizes, it only puts each
    of a rule's variables in the place of its references.
    """

    def __init__(self, effects: EffectAnalysis, *, optimize: bool) -> None:
        self._optimize = optimize
        self._reach = ReachAnalysis(effects)
        self._atomic = AtomicResults(effects)
        self._top = RulePlace.of_rules(effects.symbols.variables)
        self._definitions: dict[object, SharedDefinition] = {}

    def expression(self, node: ast.Expr, lets: Lets) -> ast.Expr:
        resolved = self._resolved(node, lets)
        return _expression(self._optimized(resolved, self._top)) if self._optimize else resolved

    def variable(self, value: ast.Expr, lets: Lets) -> RuleVariable:
        """A short path that starts above the rule's node is inlined, so that what is computed of it can be shared."""
        node = self._resolved(value, lets)
        level = self._level(node, self._top) if self._optimize else 0
        is_path = shortcuts.is_node_path(node) and self._top.gives_document_nodes(node)
        is_inlined = 0 < level < WHOLE_DOCUMENT and is_path and len(list(ast.walk(node))) <= _MAX_INLINED_NODES
        lazy = self._on_first_use(node, level)
        return RuleVariable(lazy, node if is_inlined else lazy)

    def _on_first_use(self, node: ast.Expr, level: int) -> ast.Expr:
        if isinstance(node, ast.Literal | Shared):
            return node
        if level >= WHOLE_DOCUMENT:
            return self._shared(Shared, node, level, self._top)
        body = _expression(self._optimized(node, self._top)) if self._optimize else node
        current = ast.VariableRef(CURRENT)
        return Shared(SharedDefinition(body, Lifetime.NODE, self._top.gives_document_nodes(node)), current, current)

    def _resolved(self, root: ast.Expr, lets: Lets) -> ast.Expr:
        def visit(node: ast.Node, place: RulePlace) -> ast.Node:
            if isinstance(node, ast.VariableRef) and node.name.expanded not in place.variables:
                return lets[node.name.expanded].at(place) if node.name.expanded in lets else node
            if not self._optimize:
                return descended(node, place, visit)
            if isinstance(node, ast.Root) and place.is_in_document:
                return DOCUMENT
            return shortcuts.simplified(descended(node, place, visit))

        return _expression(visit(root, self._top))

    def _level(self, node: ast.Node, place: RulePlace) -> int:
        """The level at which the value of an expression can be kept, or 0."""
        reach = self._reach.of(node)
        can_be_kept = reach.is_repeatable and reach.variables.isdisjoint(place.variables)
        return reach.level if can_be_kept and (place.is_in_document or reach.level >= WHOLE_DOCUMENT) else 0

    def _optimized(self, node: ast.Node, place: RulePlace) -> ast.Node:
        if isinstance(node, Shared):
            return node
        if isinstance(node, _LOOPS) and (level := self._level(node, place)):
            if _is_costly(node, level) and node in self._atomic:
                return self._shared(Shared, node, level, place)
            if _is_filtered(node) and place.gives_lasting_nodes(node):
                return self._shared(SharedNodes, node, level, place)
        return self._inside(node, place)

    def _inside(self, node: ast.Node, place: RulePlace) -> ast.Node:
        """Optimizes an expression that is not shared as a whole."""
        if place.is_in_document and (count := shortcuts.counted(node)):
            return count
        match node:
            case ast.Comparison("=", left, right) if membership := self._membership(left, right, place):
                return membership
            case ast.Comparison("=") if search := joins.as_sideways_search(node):
                return self._operands(search, place)
            case ast.Step(_, _, (_, *_)) if search := self._sideways(node, place):
                return search
            case ast.Comparison() if (search := shortcuts.streamed(node)) is not node:
                return self._operands(search, place)
            case ast.FunctionCall(_, (ast.SetOperation("intersect", ast.ContextItem() as item, nodes),)) if (
                ast.is_call(node, ast.FN, "exists")
                and place.gives_document_nodes(ast.children(node)[1])
                and (level := self._level(nodes, place))
            ):
                return NodeMembership(item, self._shared(Shared, nodes, level, place))
            case ast.Path(left, ast.Step() as step) if filtered := self._filtered_later(left, step, place):
                return filtered
            case ast.Filter(base, predicate) if self._level(base, place) and not is_positional(predicate):
                return self._filtered(base, [predicate], place) or self._operands(node, place)
        return self._operands(node, place)

    def _operands(self, node: ast.Node, place: RulePlace) -> ast.Node:
        """The operand of a shared function call, such as the path in `count(//a)`, is not shared once more."""
        is_shared_call = isinstance(node, ast.FunctionCall) and node.arity == 1 and self._level(node, place)
        is_once = is_shared_call and shortcuts.is_node_path(ast.children(node)[1])
        return descended(node, place, self._inside if is_once else self._optimized)

    def _membership(self, left: ast.Expr, right: ast.Expr, place: RulePlace) -> Membership | None:
        """Looks the side that varies up in the side that does not."""
        item, collection = sorted((left, right), key=lambda side: self._level(side, place))
        level = self._level(collection, place)
        if level == self._level(item, place) or not _may_be_long(collection):
            return None
        shared = collection if isinstance(collection, Shared) else self._shared(Shared, collection, level, place)
        values = SharedValues(shared.definition, shared.argument, shared.owner)
        return Membership(_expression(self._optimized(item, place)), values, collection is left)

    def _filtered_later(self, left: ast.Expr, step: ast.Step, place: RulePlace) -> ast.Expr | None:
        """Splits `//a[p][q]` into `(//a[p])[q]`, where `q` is the first predicate that needs a local variable.

        Without one, `q` is the first that compares a key, since other assertions tend to ask for other values of it.
        """
        is_fixed = [self._reach.of(each).variables.isdisjoint(place.variables) for each in step.predicates]
        if all(is_fixed):
            is_fixed = [not joins.is_selection_by_code(each) for each in step.predicates]
        if all(is_fixed):
            return None
        fixed, later = step.predicates[: is_fixed.index(False)], step.predicates[is_fixed.index(False) :]
        base = ast.Path(left, replace(step, predicates=fixed))
        if any(map(is_positional, later)) or not self._level(base, place):
            return None
        return self._filtered(base, later, place)

    def _filtered(self, base: ast.Expr, predicates: Sequence[ast.Expr], place: RulePlace) -> ast.Expr | None:
        """Filters shared nodes. If the first predicate compares a key with a value from outside, an index helps."""
        if not place.gives_lasting_nodes(base):
            return None
        tests = self._predicates(predicates, place.focused_on(base))
        if join := joins.join_in(predicates[0], self._reach, place):
            nodes: ast.Expr = self._keyed(base, join, tests.pop(0) if join.is_whole else None, place)
        else:
            nodes = self._shared(SharedNodes, base, self._level(base, place), place)
        return reduce(ast.Filter, tests, nodes)

    def _sideways(self, step: ast.Step, place: RulePlace) -> ast.Expr | None:
        """Looks the nodes of `preceding::a[key = probe]` and the like up by their key, and then tests their order."""
        parts = joins.SidewaysStep.of(step) if place.is_in_document else None
        if not parts or any(map(is_positional, step.predicates)):
            return None
        if not (join := joins.join_in(step.predicates[0], self._reach, place)) or isinstance(join.probe, ast.Literal):
            return None
        tests = [parts.is_on_axis, *self._predicates(step.predicates, place.focused_on(step))]
        nodes: ast.Expr = self._keyed(parts.nodes, join, None, place)
        return parts.from_here(reduce(ast.Filter, tests, nodes))

    def _predicates(self, predicates: Sequence[ast.Expr], place: RulePlace) -> list[ast.Expr]:
        """None of them is positional, which `boolean` keeps evident."""
        return [call("boolean", _expression(self._optimized(each, place))) for each in predicates]

    def _keyed(self, base: ast.Expr, join: joins.Join, test: ast.Expr | None, place: RulePlace) -> KeyedNodes:
        nodes = self._shared(SharedNodes, base, self._level(base, place), place)
        key, probe = (_expression(self._optimized(side, place.focused_on(base))) for side in (join.key, join.probe))
        keys = replace(nodes.definition, body=ast.SimpleMap(nodes.definition.body, key))
        if keys.lifetime is Lifetime.RULE_SET and self._reach.of(join.key).uses_document:
            keys = replace(keys, lifetime=Lifetime.DOCUMENT)
        keys = self._definitions.setdefault((nodes.definition, _identity(join.key)), keys)
        return KeyedNodes(nodes, Shared(keys, nodes.argument, nodes.owner), probe, test)

    def _shared(self, kind: type[Shared], node: ast.Expr, level: int, place: RulePlace) -> Shared:
        key = _identity(node)
        if key not in self._definitions:
            lifetime = {CONSTANT: Lifetime.RULE_SET, WHOLE_DOCUMENT: Lifetime.DOCUMENT}.get(level, Lifetime.NODE)
            body = _expression(self._inside(node, self._top))
            self._definitions[key] = SharedDefinition(body, lifetime, place.gives_document_nodes(node))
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
    return level >= WHOLE_DOCUMENT or any(
        isinstance(part, ast.Step) and part.axis not in _UPWARDS for part in ast.walk(node)
    )


def _may_be_long(node: ast.Expr) -> bool:
    if isinstance(node, ast.FunctionCall):
        return ast.is_call(node, ast.FN, "tokenize", "distinct-values", "data") or node.name.uri not in (ast.FN, ast.XS)
    return isinstance(node, ast.Path | ast.Filter | ast.SetOperation | ast.SequenceExpr | ast.VariableRef | Shared)


def _is_filtered(node: ast.Expr) -> bool:
    """Whether a path ends in a predicate, so that its result may be much smaller than the work for it."""
    last = segments_of(node)[-1]
    return isinstance(last, ast.Filter) or (isinstance(last, ast.Step) and bool(last.predicates))


def _identity(node: ast.Expr) -> tuple[ast.Expr, tuple[type, ...]]:
    """Equal trees may differ in the types of their numbers, as `1` and `1e0` do."""
    return node, tuple(type(part.value) for part in ast.walk(node) if isinstance(part, ast.Literal))


def _expression(node: ast.Node) -> ast.Expr:
    assert isinstance(node, ast.Expr)
    return node
