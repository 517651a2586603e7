"""Compiles one step from one node."""

from dataclasses import dataclass

from dqlang import ast
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.python.code import Code, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Result, iterating, provided
from dqlang.compiler.values.forms import ROOT, FormKind, Value, computed, mapped, on_demand
from dqlang.compiler.values.types import Order, Type
from dqlang.semantics.declared_types import node_type
from dqlang.xdm import axes
from dqlang.xdm.axes import NodeTest
from dqlang.xdm.nodes import NODE_CLASSES, Attribute, Document, Element, child_texts, fast_tag, parent
from dqlang.xdm.trees import HOLDER

_ORDER = {
    **dict.fromkeys(("child", "attribute", "following-sibling"), Order.PEERS),
    **dict.fromkeys(("descendant", "descendant-or-self", "following"), Order.SORTED),
}
_ELEMENTS_BY_TAG = {
    "child": "{}.iterchildren({})",
    "descendant": "{}.iterdescendants({})",
    "descendant-or-self": "{}.iter({})",
}


@dataclass(frozen=True)
class Selector:
    """An axis with a node test."""

    axis: str
    test: NodeTest
    further: ast.KindTest | None = None
    """A test that asks for more than a kind and a name."""

    @classmethod
    def of(cls, step: ast.Step) -> "Selector":
        test = step.test
        if isinstance(test, ast.NameTest):
            return cls(
                step.axis, NodeTest("attribute" if step.axis == "attribute" else "element", test.uri, test.local)
            )
        wanted = node_type(test)
        name = (wanted.name.uri, wanted.name.local) if wanted.name else (None, None)
        return cls(step.axis, NodeTest(wanted.kind, *name), test if wanted.annotation or wanted.element else None)

    @property
    def type(self) -> Type:
        """The type of what it selects from one node."""
        kind = self.test.kind or ("attribute" if self.axis == "attribute" else None)
        classes = frozenset([types.CLASS_OF_KIND[kind]]) if kind else NODE_CLASSES
        if self.axis not in ("attribute", "self") and not self.axis.endswith("-or-self") and not kind:
            classes = types.CHILD_NODES | (types.DOCUMENT.classes if self.axis in ("parent", "ancestor") else set())
        is_single = self.axis in ("self", "parent") or self.attribute_key is not None
        return Type(classes, True, not is_single, _ORDER.get(self.axis, Order.UNKNOWN))

    @property
    def tag(self) -> str | None:
        """The filter for lxml's iterators, if that is the whole test."""
        return None if self.further else self.test.tag

    @property
    def attribute_key(self) -> str | None:
        is_named = self.axis == "attribute" and self.test.kind == "attribute" and not self.further
        return self.test.key if is_named else None


def selected(scope: Scope, node: Value, selector: Selector) -> Result:
    """Returns the selected nodes, in the direction of the axis."""
    w = scope.w
    if scope.unit.is_indexed and (indexed := _through_index(w, node, selector)):
        return indexed
    if scope.optimize and (direct := _through_lxml(w, node, selector)):
        return direct
    found = w.call(axes.AXES[selector.axis], node.code, w.constant(selector.test))
    if selector.further:
        found = py("filter({}.matches, {})", w.constant(node_type(selector.further)), found)
    return iterating(w, found, selector.type)


def _through_index(w: Writer, node: Value, selector: Selector) -> Result | None:
    if selector.tag and not selector.test.key and selector.axis == "child" and node.type.is_only(Element):
        children = py("{}.iterchildren({}) if len({}) else ()", node.code, w.constant(selector.tag), node.code)
        return iterating(w, py("({})", children), selector.type)
    if not (selector.tag and (name := selector.test.key)):
        return None
    if selector.axis == "descendant" and node.offers(ROOT):
        return iterating(w, py("ev.index.named({}, {})", node.form(ROOT), w.constant(name)), selector.type)
    if selector.axis == "child" and not node.offers(ROOT):
        return computed(w, py("ev.children[{}].get({}, ())", node.code, w.constant(name)), selector.type)
    return None


def _through_lxml(w: Writer, node: Value, selector: Selector) -> Result | None:
    axis, tag = selector.axis, selector.tag
    if tag and node.offers(ROOT) and axis == "child":
        return _root_element(w, node, selector.test)
    if tag and node.offers(ROOT) and axis == "descendant":
        return iterating(w, py("{}.iter({})", node.form(ROOT), w.constant(fast_tag(tag))), selector.type)
    if not node.type.is_only(Element):
        return None
    if tag and axis in _ELEMENTS_BY_TAG:
        return iterating(w, py(_ELEMENTS_BY_TAG[axis], node.code, w.constant(fast_tag(tag))), selector.type)
    if tag and selector.test.key not in (None, HOLDER) and axis in ("self", "parent", "ancestor"):
        return _upwards(w, node, selector)
    if axis == "parent" and selector.test.uri is None and selector.test.local is None and not selector.further:
        return _parent(w, node, selector)
    if axis == "child" and selector.test.kind == "text":
        element, test = w.let(node.code), w.constant(selector.test)
        texts = on_demand(w, lambda: w.call(child_texts, element))
        items = on_demand(w, lambda: py("list({})", w.call(axes.child, element, test)))
        return Value.in_forms(selector.type, {FormKind.TEXT: texts, FormKind.ITEM: items})
    return _attribute(w, w.let(node.code), selector.attribute_key) if selector.attribute_key else None


def _upwards(w: Writer, element: Value, selector: Selector) -> Result:
    name = w.constant(selector.tag)
    if selector.axis == "ancestor":
        return iterating(w, py("{}.iterancestors({})", element.code, name), selector.type)
    found = w.let(element.code if selector.axis == "self" else py("{}.getparent()", element.code))
    return provided(w, py("{} is not None and {}.tag == {}", found, found, name), Value.of(found, types.ELEMENT))


def _parent(w: Writer, element: Value, selector: Selector) -> Result:
    found = computed(w, w.call(parent, element.code), types.one(Element, Document).or_empty)
    if selector.test.kind is None:
        return found
    wanted = w.constant(types.CLASS_OF_KIND[selector.test.kind])
    return provided(w, py("type({}) is {}", found.code, wanted), found.typed(selector.type.item))


def _root_element(w: Writer, document: Value, test: NodeTest) -> Result:
    root = computed(w, document.form(ROOT), types.ELEMENT)
    if test.key:
        return provided(w, py("{}.tag == {}", root.code, w.constant(test.key)), root)
    is_any = test.uri is None and test.local is None
    return root if is_any else provided(w, py("{}.matches({})", w.constant(test), root.code), root)


def _attribute(w: Writer, element: Code, key: str) -> Value:
    type = types.one(Attribute).or_empty
    text = w.let(py("{}.get({})", element, w.constant(fast_tag(key))))

    def item() -> Code:
        return mapped(text, type, lambda value: w.call(Attribute, element, w.constant(key), value))

    return Value.in_forms(type, {FormKind.TEXT: lambda: text, FormKind.ITEM: item})
