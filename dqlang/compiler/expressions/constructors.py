"""Compiles node constructors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.core.conversions import atomic_sequence, joined_text
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.expressions.primaries import interpolated
from dqlang.compiler.expressions.templates import Template, fits_template
from dqlang.compiler.python.code import NONE, Code, commas, py
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import Form, FormKind, Value, computed, on_demand, sequence
from dqlang.semantics.declared_types import qname
from dqlang.xdm import construction, names
from dqlang.xdm.atomic import QName
from dqlang.xdm.nodes import XML, Attribute, Comment, Namespace, ProcessingInstruction, Text


class _Parts(NamedTuple):
    """A direct element constructor whose expressions have been evaluated."""

    name: QName
    attributes: list[tuple[QName, Code]]
    declared: dict[str, str]
    enclosing: dict[str, str]
    content: "list[str | Value | _Parts]"


@compiles(ast.DirectElement)
def _direct_element(scope: Scope, node: ast.DirectElement) -> Value:
    parts = _evaluated(scope, node)
    if scope.optimize and scope.prolog.mode.preserve and scope.prolog.mode.inherit and (found := _template(parts)):
        return found.value(scope.w, scope.prolog.mode.base_uri)
    return _drafted(scope, _draft(scope, parts))


def _evaluated(scope: Scope, node: ast.DirectElement) -> _Parts:
    declared = {found.prefix: found.uri for found in node.namespaces}
    enclosing = {prefix: uri for prefix, uri in scope.enclosing.items() if uri or not prefix}
    inner = replace(scope, enclosing={**enclosing, **declared})
    attributes = [(qname(each.name), interpolated(inner, each.parts).code) for each in node.attributes]
    content: list[str | Value | _Parts] = []
    for part in node.content:
        if isinstance(part, str):
            content.append(part)
        elif isinstance(part, ast.DirectElement):
            content.append(_evaluated(inner, part))
        else:
            content.append(inner.value(part.expression if isinstance(part, ast.Enclosed) else part))
    return _Parts(qname(node.name), attributes, declared, enclosing, content)


def _template(parts: _Parts) -> Template | None:
    """Returns a template, if the element's attributes and namespaces are all known at compile time."""
    content: list[str | Value | Template] = []
    for part in parts.content:
        fitting = _template(part) if isinstance(part, _Parts) else part
        if fitting is None or (isinstance(fitting, Value) and not fits_template(fitting.type)):
            return None
        content.append(fitting)
    if any(name == QName(XML, "id") for name, _ in parts.attributes):
        return None
    empty = construction.draft(
        parts.name, (), [(name, "") for name, _ in parts.attributes], parts.declared, parts.enclosing
    )
    return Template(empty, [value for _, value in parts.attributes], content)


def _draft(scope: Scope, parts: _Parts) -> Code:
    w = scope.w
    content = [
        py("[{}]", _draft(scope, part))
        if isinstance(part, _Parts)
        else w.constant([part])
        if isinstance(part, str)
        else sequence(w, part)
        for part in parts.content
    ]
    attributes = commas((py("({}, {})", w.constant(name), value) for name, value in parts.attributes))
    namespaces = w.constant(parts.declared), w.constant(parts.enclosing)
    return w.let(
        w.call(
            construction.draft, w.constant(parts.name), py("[{}]", commas(content)), py("[{}]", attributes), *namespaces
        )
    )


def _drafted(scope: Scope, draft: Code) -> Value:
    w, mode = scope.w, scope.w.constant(scope.prolog.mode)
    element, hole = on_demand(w, lambda: w.call(construction.to_element, draft, mode)), w.hole()

    def make(form: Form) -> Code:
        if form.kind is FormKind.ITEM:
            return element()
        with w.inside(hole):
            return w.let(w.call(construction.to_markup, draft, mode, w.constant(dict(form.scope))))

    return Value(types.ELEMENT, (FormKind.MARKUP, FormKind.ITEM), make)


@compiles(ast.DirectComment)
def _direct_comment(scope: Scope, node: ast.DirectComment) -> Value:
    return computed(scope.w, scope.w.call(construction.comment, scope.w.constant(node.text)), types.one(Comment))


@compiles(ast.DirectInstruction)
def _direct_instruction(scope: Scope, node: ast.DirectInstruction) -> Value:
    w = scope.w
    code = w.call(construction.processing_instruction, w.constant(node.target), w.constant(node.text))
    return computed(w, code, types.one(ProcessingInstruction))


@compiles(ast.ComputedNode)
def _computed_node(scope: Scope, node: ast.ComputedNode) -> Value:
    w = scope.w

    def items() -> Code:
        return sequence(w, scope.value(node.content))

    def text() -> Code:
        return joined_text(w, atomic_sequence(scope, node.content), " ")

    match node.kind:
        case "element":
            name = w.call(construction.checked_element_name, _name(scope, node, names.element_name))
            draft = w.call(
                construction.draft, w.let(name), py("[{}]", items()), py("()"), NONE, w.constant(scope.enclosing)
            )
            return _drafted(scope, w.let(draft))
        case "attribute":
            code = w.call(construction.attribute, _name(scope, node, names.attribute_name), text())
            return computed(w, code, types.one(Attribute))
        case "processing-instruction":
            code = w.call(construction.processing_instruction, _ncname(scope, node, names.instruction_target), text())
            return computed(w, code, types.one(ProcessingInstruction))
        case "namespace":
            code = w.call(construction.namespace, _ncname(scope, node, names.namespace_prefix), items())
            return computed(w, code, types.one(Namespace))
        case "document":
            return computed(w, w.call(construction.document, items(), w.constant(scope.prolog.mode)), types.DOCUMENT)
        case "text":
            return computed(w, w.call(construction.text, items()), types.one(Text).or_empty)
    return computed(w, w.call(construction.comment, text()), types.one(Comment))


def _name(scope: Scope, node: ast.ComputedNode, read: Callable[..., QName]) -> Code:
    w = scope.w
    if isinstance(node.name, ast.Expr):
        return w.let(w.call(read, sequence(w, scope.value(node.name)), w.constant(scope.namespaces)))
    assert node.name, "elements and attributes have names"
    return w.constant(qname(node.name))


def _ncname(scope: Scope, node: ast.ComputedNode, read: Callable[..., str]) -> Code:
    w = scope.w
    if isinstance(node.name, ast.Expr):
        return w.let(w.call(read, sequence(w, scope.value(node.name))))
    return w.constant(str(node.name))
