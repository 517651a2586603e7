"""Compiles the expressions of `nodes`. Importing this module registers them with the compiler."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from dqlang import ast
from dqlang.compiler.core.conversions import atomized, condition, exists
from dqlang.compiler.core.scope import FocusValues, Scope, compiles
from dqlang.compiler.core.unit import Unit
from dqlang.compiler.python.code import EV, NONE, Code, Identifier, called, py
from dqlang.compiler.python.statements import Assign, If, Return
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Result, append, check_time, collected, each, iterating, provided, retyped
from dqlang.compiler.values.forms import TEXT, Value, as_sequence, computed, sequence, spelled
from dqlang.compiler.values.types import Type
from dqlang.errors import Diagnostics
from dqlang.schematron.compiling.nodes import (
    KeyedNodes,
    Lifetime,
    Membership,
    NodeMembership,
    PathCount,
    Shared,
    SharedNodes,
    SharedValues,
    call,
)
from dqlang.schematron.model import CURRENT, GENERATED, false_on_error
from dqlang.schematron.running.shared_nodes import KeyIndex, gathered
from dqlang.semantics.model import SemanticModel
from dqlang.xdm.atomic import STRING_CLASSES, Untyped
from dqlang.xdm.collations import CODEPOINT

_TEXTS = STRING_CLASSES | {Untyped}
_ITEMS = ast.Name(GENERATED, "items", None)
_Body = Callable[[Scope, ast.Expr], Value]
"""Writes the code for a definition's body, in one of the representations that consumers want."""


@dataclass(frozen=True)
class _Function:
    name: Identifier
    type: Type
    number: int


class RuleSetUnit(Unit):
    """A rule set's unit also holds the functions of its shared expressions."""

    is_lenient = True

    def __init__(self, model: SemanticModel, *, optimize: bool) -> None:
        super().__init__(model, lambda _: None, Diagnostics(), optimize=optimize, is_indexed=optimize)
        self.shared: dict[Hashable, _Function] = {}
        self.constants = self.writer.constant({})
        """Holds the values of those that are the same for all documents, by number."""


def _unit(scope: Scope) -> RuleSetUnit:
    assert isinstance(scope.unit, RuleSetUnit)
    return scope.unit


def on_node(scope: Scope, node: Value) -> Scope:
    """Returns the scope with the node as its context item and as `current()`."""
    return scope.binding(CURRENT, node).focused(FocusValues(node))


@compiles(Shared)
def _shared(scope: Scope, node: Shared) -> Value:
    return _kept(scope, node, Scope.value)


@compiles(SharedNodes)
def _shared_nodes(scope: Scope, node: SharedNodes) -> Result:
    nodes = _kept(scope, node, _lazily_failing)
    return iterating(scope.w, nodes.code, nodes.type)


def _lazily_failing(scope: Scope, body: ast.Expr) -> Value:
    w = scope.w
    with w.function(1) as fill:
        result = scope.result(body)
        loop = each(w, result)
        with w.inside(loop.hole):
            append(w, fill.parameters[0], loop.item.code)
    return computed(w, w.call(gathered, fill.name, EV, *fill.captured), result.type.or_empty)


@compiles(KeyedNodes)
def _keyed_nodes(scope: Scope, node: KeyedNodes) -> Result:
    w = scope.w
    found = w.variable(NONE)
    if _is_exact(scope):
        index = _kept(scope, node.keys, _by_key).code
        with w.block(If(index)):
            # A probe that fails leaves the search to the predicate, which may never come to evaluate it.
            is_safe = isinstance(node.probe, ast.Literal)
            probes = sequence(w, scope.value(node.probe if is_safe else false_on_error(call("data", node.probe))))
            w.add(Assign(found, py("{}.nodes_with({})", index, probes)))
    candidates = w.variable(found)
    with w.block(If(py("{} is None", found))):
        nodes = _kept(scope, node.nodes, _lazily_failing)
        w.add(Assign(candidates, nodes.code))
    result = iterating(w, candidates, nodes.type)
    if node.test is None:
        return result
    loop = each(w, result)
    with w.inside(loop.hole):
        holds = w.variable(py("{} is not None", found))
        with w.block(If(py("not {}", holds))):
            check_time(w)
            w.add(Assign(holds, condition(scope.focused(FocusValues(loop.item)), node.test)))
        kept = provided(w, holds, loop.item)
    return retyped(loop.giving(w, kept), nodes.type)


def _by_key(scope: Scope, body: ast.Expr) -> Value:
    assert isinstance(body, ast.SimpleMap)
    w = scope.w
    with w.function(1) as fill:
        loop = each(w, scope.result(body.left), timed=True)
        with w.inside(loop.hole):
            keys = sequence(w, _atoms(scope.focused(FocusValues(loop.item)), body.right))
            append(w, fill.parameters[0], py("({}, {})", loop.item.code, keys))
    return computed(
        w, w.call(KeyIndex.of, w.call(gathered, fill.name, EV, *fill.captured)), types.one(KeyIndex).or_empty
    )


@compiles(SharedValues)
def _shared_values(scope: Scope, node: SharedValues) -> Value:
    return _kept(scope, node, _atoms)


@compiles(NodeMembership)
def _node_membership(scope: Scope, node: NodeMembership) -> Value:
    nodes = _kept(scope, node.nodes, _node_set)
    return computed(scope.w, py("{} in {}", scope.value(node.item).code, nodes.code), types.BOOLEAN)


@compiles(Membership)
def _membership(scope: Scope, node: Membership) -> Result:
    w, values = scope.w, _function(scope, node.values, _atoms).type
    if not (values.many and values.within(_TEXTS) and _is_exact(scope)):
        sides = (node.values, node.item) if node.are_values_left else (node.item, node.values)
        return scope.result(ast.Comparison("=", *sides))
    items = atomized(w, scope.result(node.item))
    if items.type.within(_TEXTS):
        return _among_texts(scope, items, node.values)
    return scope.binding(_ITEMS, collected(w, items)).result(ast.Comparison("=", ast.VariableRef(_ITEMS), node.values))


def _among_texts(scope: Scope, items: Result, collection: Shared) -> Value:
    w = scope.w
    loop = each(w, items)
    with w.inside(loop.hole):
        test = py("{} in {}", spelled(w, loop.item, TEXT), _kept(scope, collection, _text_set).code)
        found = provided(w, test, loop.item)
    return computed(w, exists(w, loop.giving(w, found)), types.BOOLEAN)


def _is_exact(scope: Scope) -> bool:
    return scope.prolog.static.collation() is CODEPOINT


def _atoms(scope: Scope, body: ast.Expr) -> Value:
    return collected(scope.w, atomized(scope.w, scope.result(body)))


def _text_set(scope: Scope, body: ast.Expr) -> Value:
    texts = _atoms(scope, body)
    return _as_set(scope, spelled(scope.w, texts, TEXT), texts.type)


def _node_set(scope: Scope, body: ast.Expr) -> Value:
    nodes = scope.value(body)
    return _as_set(scope, nodes.code, nodes.type)


def _as_set(scope: Scope, items: Code, type: Type) -> Value:
    return computed(scope.w, py("frozenset({})", as_sequence(scope.w, items, type)), types.one(frozenset))


def _function(scope: Scope, node: Shared, write: _Body, argument: Value | None = None) -> _Function:
    """Returns the function for a definition, and writes it on the first request."""
    w, unit = scope.w, _unit(scope)
    if node.argument and not argument:
        argument = scope.value(node.argument)
    key = node.definition, write, argument and argument.type
    if key not in unit.shared:
        with w.function(bool(argument)) as function:
            inner = Scope(unit, scope.prolog)
            if argument:
                inner = on_node(inner, Value.of(function.parameters[0], argument.type))
            value = write(inner, node.definition.body)
            w.add(Return(value.code))
        unit.shared[key] = _Function(function.name, value.type, len(unit.shared))
    return unit.shared[key]


def _kept(scope: Scope, node: Shared, write: _Body) -> Value:
    """Writes the code that looks a value up, and computes it if it is not there."""
    w = scope.w
    argument = scope.value(node.argument) if node.argument else None
    function = _function(scope, node, write, argument)
    store = _unit(scope).constants if node.definition.lifetime is Lifetime.RULE_SET else py("ev.shared")
    key = py("{}", function.number)
    if node.owner:
        key = w.let(py("({}, {})", key, scope.value(node.owner).code))
    compute = called(function.name, EV, *([argument.code] if argument else []))
    known = py("{}[{}] if {} in {} else {}.setdefault({}, {})", store, key, key, store, store, key, compute)
    return computed(w, known, function.type)


@compiles(PathCount)
def _path_count(scope: Scope, node: PathCount) -> Value:
    w = scope.w
    count = py("ev.index.count({}, {})", scope.value(node.start).code, w.constant(node.steps))
    return computed(w, count, types.INTEGER)
