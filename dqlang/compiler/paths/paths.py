"""Compiles paths, filters and `!`. Nodes are sorted only where the axes leave their order in doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from dqlang import ast
from dqlang.compiler.core.conversions import UnsortedPath
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.paths.extracts import Extract
from dqlang.compiler.paths.predicates import filtered, focused_loop
from dqlang.compiler.paths.steps import Selector, selected
from dqlang.compiler.python.code import called, commas, py
from dqlang.compiler.python.statements import Evaluate
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Flow, Result, collected, each, iterating, retyped
from dqlang.compiler.values.forms import ROOT, Value, computed
from dqlang.compiler.values.types import Order, Type
from dqlang.runtime import paths
from dqlang.semantics.results import is_positional
from dqlang.semantics.scopes import focus_use
from dqlang.xdm.atomic import ATOMIC_CLASSES
from dqlang.xdm.nodes import NODE_CLASSES, Element

BELOW = ast.Step("descendant-or-self", ast.KindTest("node"))
_REVERSE = ("ancestor", "ancestor-or-self", "preceding", "preceding-sibling")
_WITHOUT_REPEATS = ("child", "attribute", "self")
"""From different nodes, these axes select different nodes."""


@compiles(ast.Root)
def _root(scope: Scope, _: ast.Root) -> Value:
    item = scope.require_focus().item
    if item.offers(ROOT):
        return item
    return computed(scope.w, scope.w.call(paths.document_of, _node(scope.w, item, "XPTY0020").code), types.DOCUMENT)


@compiles(ast.Step)
def _step(scope: Scope, node: ast.Step) -> Result:
    item = scope.require_focus().item
    return _extracted(scope, item, [node]) or _sorted(scope, _from_node(scope, _node(scope.w, item, "XPTY0020"), node))


@compiles(ast.Filter)
def _filter(scope: Scope, node: ast.Filter) -> Result:
    return filtered(scope, scope.result(node.base), node.predicate)


@compiles(ast.SimpleMap)
def _simple_map(scope: Scope, node: ast.SimpleMap) -> Result:
    loop, inner = focused_loop(scope, scope.result(node.left), focus_use(node.right))
    with scope.w.inside(loop.hole):
        mapped = inner.result(node.right)
    return loop.giving(scope.w, mapped)


@compiles(ast.Path)
def _path(scope: Scope, node: ast.Expr, is_sorted: bool = True) -> Result:
    head, *segments = segments_of(node)
    start = scope.result(head)
    steps = list(takewhile(lambda segment: isinstance(segment, ast.Step), segments))
    if extracted := _extracted(scope, start, steps):
        return _followed(scope, extracted, segments[len(steps) :], is_sorted)
    return _followed(scope, start, segments, is_sorted)


@compiles(UnsortedPath)
def _unsorted_path(scope: Scope, node: UnsortedPath) -> Result:
    head, *_ = segments = segments_of(node.path)
    if isinstance(head, ast.Step) and head.axis in _REVERSE:
        return _followed(scope, _node(scope.w, scope.require_focus().item, "XPTY0020"), segments, is_sorted=False)
    return _path(scope, node.path, is_sorted=False)


def _extracted(scope: Scope, start: Result, segments: Sequence[ast.Expr]) -> Extract | None:
    if not (isinstance(start, Extract) and start.reaches(segments)):
        return None
    steps = [segment for segment in segments if isinstance(segment, ast.Step)]
    return start.followed(scope, steps, lambda: collected(scope.w, _followed(scope, _items_of(start), [*steps])))


def _items_of(start: Extract) -> Value:
    return Value.of(start.code, start.type) if start.steps else start


def _followed(scope: Scope, result: Result, segments: list[ast.Expr], is_sorted: bool = True) -> Result:
    if owners := _attribute_owners(scope, result, segments):
        result, segments = owners, segments[1:]
    is_from_steps, is_distinct = False, result.type.order >= Order.SORTED
    for segment in _shortened(segments):
        keeps_distinct = isinstance(segment, ast.Step) and segment.axis in _WITHOUT_REPEATS
        is_from_one = not result.type.many
        if is_from_steps and not keeps_distinct:
            result = _sorted(scope, result)
        result = _stepped(scope, result, segment) if isinstance(segment, ast.Step) else _mapped(scope, result, segment)
        is_from_steps = isinstance(segment, ast.Step)
        is_distinct = (is_distinct and keeps_distinct) or is_from_one or result.type.order >= Order.SORTED
    return _sorted(scope, result) if is_from_steps and (is_sorted or not is_distinct) else result


def _attribute_owners(scope: Scope, start: Result, segments: list[ast.Expr]) -> Result | None:
    """For `//@a`, the index has the elements that are worth looking at."""
    match segments:
        case [first, ast.Step() as step, *_] if first == BELOW and (key := Selector.of(step).attribute_key):
            if scope.unit.is_indexed and isinstance(start, Value) and start.type.is_one and start.offers(ROOT):
                owners = py("ev.index.having({}, {})", start.form(ROOT), scope.w.constant(key))
                return iterating(scope.w, owners, types.many([Element], Order.SORTED))
    return None


def segments_of(node: ast.Expr) -> list[ast.Expr]:
    """Splits a path at its slashes."""
    segments = []
    while isinstance(node, ast.Path):
        segments.append(node.right)
        node = node.left
    return [node, *reversed(segments)]


def _shortened(segments: list[ast.Expr]) -> Iterator[ast.Expr]:
    """`//a` is `descendant::a`, unless a predicate counts, and so for `//(a | b)`. Only elements have attributes."""
    for before, segment, after in zip([None, *segments], segments, [*segments[1:], None], strict=False):
        if segment == BELOW and isinstance(after, ast.Step) and after.axis == "attribute":
            yield replace(BELOW, test=ast.NameTest(None, None))
        elif before == BELOW and (descendants := _as_descendants(segment)):
            yield descendants
        elif segment != BELOW or not _as_descendants(after):
            yield segment


def _as_descendants(node: ast.Expr | None) -> ast.Expr | None:
    match node:
        case ast.Step("child", _, predicates) if not any(map(is_positional, predicates)):
            return replace(node, axis="descendant")
        case ast.SetOperation("union", left, right):
            first, second = _as_descendants(left), _as_descendants(right)
            return replace(node, left=first, right=second) if first and second else None
    return None


def _node(w: Writer, item: Value, code: str) -> Value:
    if item.type.within(NODE_CLASSES):
        return item
    w.add(Evaluate(w.call(paths.require_node, item.code, w.constant(code))))
    return item.typed(Type(item.type.classes & NODE_CLASSES or NODE_CLASSES))


def _from_node(scope: Scope, node: Value, step: ast.Step) -> Result:
    result = selected(scope, node, Selector.of(step))
    for predicate in step.predicates:
        result = filtered(scope, result, predicate)
    return result


def _stepped(scope: Scope, source: Result, step: ast.Step) -> Result:
    w = scope.w
    is_one_loop = len(source.exits) == 1 if isinstance(source, Flow) else scope.unit.is_indexed
    is_cheap = is_one_loop and step.axis in _WITHOUT_REPEATS
    loop = each(w, source, timed=not is_cheap)
    with w.inside(loop.hole):
        inner = _from_node(scope, _node(w, loop.item, "XPTY0019"), step)
    result = loop.giving(w, inner)
    if not source.type.many:
        return result
    return retyped(result, replace(result.type, order_of_many=_order_after(source.type.order, step.axis, inner.type)))


def _order_after(source: Order, axis: str, selection: Type) -> Order:
    if axis == "self":
        return source
    if axis == "attribute" and source >= Order.SORTED:
        return Order.PEERS
    stays_inside = axis in ("child", "descendant", "descendant-or-self")
    return selection.order if stays_inside and source is Order.PEERS else Order.UNKNOWN


def _mapped(scope: Scope, source: Result, right: ast.Expr) -> Result:
    """Compiles `source/right`, where `right` is no step."""
    w, is_walked = scope.w, scope.optimize and not scope.unit.is_indexed
    loop, inner = focused_loop(scope, source, focus_use(right))
    with w.inside(loop.hole):
        item = _node(w, loop.item, "XPTY0019")
        tags = _child_tags(right) if is_walked and item.type.is_only(Element) else None
        if tags:
            children = py("{}.iterchildren({})", item.code, commas(map(w.constant, tags)))
            found: Result = iterating(w, children, types.many([Element], Order.PEERS))
        else:
            found = inner.focused(inner.require_focus()._replace(item=item)).result(right)
    result = loop.giving(w, found)
    if tags and source.type.order is Order.PEERS:
        return retyped(result, replace(result.type, order_of_many=Order.PEERS))
    if result.type.within(ATOMIC_CLASSES) or not result.type.many:
        return result
    if result.type.within(NODE_CLASSES):
        return _sorted(scope, result)
    return computed(w, w.call(paths.nodes_or_values, collected(w, result).code), result.type.of(result.type.classes))


def _child_tags(node: ast.Expr) -> list[str] | None:
    """The names in a union of plain child steps, such as `(a | b)`, which lxml finds in one pass."""
    if isinstance(node, ast.SetOperation) and node.operator == "union":
        left, right = _child_tags(node.left), _child_tags(node.right)
        return left + right if left and right else None
    is_plain = isinstance(node, ast.Step) and node.axis == "child" and not node.predicates
    tag = Selector.of(node).tag if isinstance(node, ast.Step) and is_plain else None
    return [tag] if tag else None


def _sorted(scope: Scope, nodes: Result) -> Result:
    if nodes.type.order >= Order.SORTED or not nodes.type.classes:
        return nodes
    w = scope.w
    sort = py("ev.index.in_document_order") if scope.unit.is_indexed else w.helper(paths.in_document_order)
    code = called(sort, collected(w, nodes).code)
    return computed(w, code, replace(nodes.type, order_of_many=Order.SORTED))
