"""The run-time side of the node constructors (XQuery 3.1, 3.9).

An element is first a `Draft`, which `to_element` makes a node and `to_markup` makes text. A draft may stand in the
content of another, which saves parsing and copying it. The names of computed constructors come from `dqlang.xdm.names`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lxml import etree

from dqlang.errors import XQueryError
from dqlang.xdm import markup, nodes, trees
from dqlang.xdm.atomic import QName, lexical
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.items import Array, Item, atomize, is_atomic
from dqlang.xdm.markup import escape_attribute, escape_text
from dqlang.xdm.nodes import XML, XMLNS, Attribute, Document, Element, Namespace, Text


@dataclass(frozen=True, slots=True)
class Mode:
    """The settings that constructors take from the static context: the copy-namespaces mode and the base URI."""

    preserve: bool = True
    inherit: bool = True
    base_uri: str | None = None


DEFAULT_MODE = Mode()

Content: TypeAlias = Iterable[Iterable["Item | Draft"]]
"""One sequence for each enclosed expression, nested constructor or run of literal text."""


class Draft:
    """An element whose content has been checked, but which is no node yet."""

    __slots__ = ("attributes", "bindings", "children", "name")

    def __init__(self, name: QName) -> None:
        self.name = name
        self.bindings: dict[str, str] = {}
        self.attributes: dict[QName, str] = {}
        self.children: list[str | Element | Draft] = []
        """Strings are markup already; nodes are still to be copied."""

    def _add(self, items: Iterable["Item | Draft"], after_atomic: bool = False) -> bool:
        """Adds items to the content, and returns whether the last was atomic, since a space separates atomic values."""
        for item in items:
            if isinstance(item, (Element, Draft)):
                self.children.append(item)
                after_atomic = False
            elif is_atomic(item):
                self._add_text(f" {lexical(item)}" if after_atomic else lexical(item))
                after_atomic = True
            elif isinstance(item, Array):
                after_atomic = self._add(flattened([item]), after_atomic)
            else:
                self._add_other(item)
                after_atomic = False
        return after_atomic

    def _add_other(self, item: Item) -> None:
        if isinstance(item, Text):
            self._add_text(item.value)
        elif isinstance(item, Attribute):
            self._add_attribute(item.name, item.value)
        elif isinstance(item, Namespace):
            self._add_namespace(item.key, item.value)
        elif isinstance(item, Document):
            self._add(nodes.children(item))
        else:
            raise XQueryError("XQTY0105", "a map or a function cannot be the content of a node")

    def _add_text(self, text: str) -> None:
        if text:
            self.children.append(escape_text(text))

    def _add_attribute(self, name: QName, value: str) -> None:
        self._check_before_children("an attribute")
        if name in self.attributes:
            raise XQueryError("XQDY0025", f"the element {self.name} gets two attributes named {name}")
        self.attributes[name] = value

    def _add_namespace(self, prefix: str, uri: str) -> None:
        self._check_before_children("a namespace node")
        if self.bindings.setdefault(prefix, uri) != uri or not (prefix or self.name.uri):
            raise XQueryError("XQDY0102", f'the element {self.name} cannot bind the prefix "{prefix}" to {uri}')

    def _check_before_children(self, what: str) -> None:
        if self.name is _HOLDER:
            raise XQueryError("XPTY0004", f"{what} cannot be the content of a document")
        if self.children:
            raise XQueryError("XQTY0024", f"{what} comes after other content")

    def _fix_namespaces(self) -> None:
        """Binds the prefix of each name, and changes a prefix that is taken (XQuery 3.1, 3.9.4)."""
        if self.name.uri:
            self.name = self._bound(self.name)
        else:
            self.bindings[""] = ""
        if self.attributes and any(name.uri for name in self.attributes):
            self.attributes = {self._bound(name) if name.uri else name: text for name, text in self.attributes.items()}

    def _bound(self, name: QName) -> QName:
        prefix, attempt = name.prefix, 0
        while self.bindings.setdefault(prefix, name.uri) != name.uri:
            attempt += 1
            prefix = f"{name.prefix or 'ns'}_{attempt}"
        return QName(name.uri, name.local, prefix) if attempt else name


_HOLDER = QName("", trees.HOLDER)
_TEMPLATE = QName("", "template")


def flattened(items: Iterable[Item]) -> Iterator[Item]:
    """Replaces each array by its members."""
    for item in items:
        if isinstance(item, Array):
            for member in item.members:
                yield from flattened(member)
        else:
            yield item


def draft(
    name: QName,
    content: Content,
    attributes: Iterable[tuple[QName, str]] = (),
    declared: Mapping[str, str] | None = None,
    enclosing: Mapping[str, str] | None = None,
) -> Draft:
    """`attributes` are those in a direct constructor's tag, and `declared` its namespace declaration attributes.

    `enclosing` are the declarations of the direct constructors around it, which yield to any other binding.
    """
    result = Draft(name)
    if declared:
        result.bindings.update(declared)
    for attribute_name, value in attributes:
        result._add_attribute(attribute_name, _normalized(attribute_name, value))
    for items in content:
        result._add(items)
    result._fix_namespaces()
    if enclosing:
        result.bindings = {**enclosing, **result.bindings}
    return result


def _without_unused_namespaces(element: Element) -> Draft:
    name = QName(*nodes.split_tag(element.tag), element.prefix or "")
    return draft(name, (nodes.attributes(element), nodes.children(element)))


def opening(element: Draft, scope: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """The start tag up to its attributes, and the bindings in scope inside it."""
    tag = f"<{element.name}"
    new = {prefix: uri for prefix, uri in element.bindings.items() if scope.get(prefix, "") != uri and uri != XML}
    if new:
        tag += "".join(markup.declaration(prefix, uri) for prefix, uri in new.items())
        scope = {**scope, **new}
    return tag, scope


def _start_tag(element: Draft, scope: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """Returns the start tag without its closing bracket."""
    tag, scope = opening(element, scope)
    for name, value in element.attributes.items():
        tag += f' {name}="{escape_attribute(value)}"'
    return tag, scope


def _pieces(content: Iterable[str | Element | Draft], scope: Mapping[str, str], mode: Mode) -> Iterator[str]:
    open_elements = [(iter(content), scope, "")]
    while open_elements:
        children, scope, end_tag = open_elements[-1]
        for child in children:
            if type(child) is Element and not (mode.preserve and mode.inherit):
                if not mode.preserve:
                    child = _without_unused_namespaces(child)
                if not mode.inherit:
                    child = _isolated(child, scope)
            if isinstance(child, str):
                yield child
            elif isinstance(child, Element):
                yield markup.copy_markup(child, scope.get("", ""))
            else:
                tag, inner_scope = _start_tag(child, scope)
                if child.children:
                    yield f"{tag}>"
                    open_elements.append((iter(child.children), inner_scope, f"</{child.name}>"))
                    break
                yield f"{tag}/>"
        else:
            yield end_tag
            open_elements.pop()


def _isolated(element: Element | Draft, scope: Mapping[str, str]) -> str | Draft:
    if isinstance(element, Element):
        return markup.isolated_markup(element, scope)
    element.bindings = {prefix: nodes.UNDECLARED if prefix else "" for prefix in scope} | element.bindings
    return element


def to_markup(element: Draft, mode: Mode = DEFAULT_MODE, scope: Mapping[str, str] | None = None) -> str:
    """`scope` has the bindings of the place where the markup will stand."""
    return markup.joined(_pieces((element,), scope or {}, mode))


def to_element(element: Draft, mode: Mode = DEFAULT_MODE) -> Element:
    return markup.parse_markup(to_markup(element, mode), trees.PARENTLESS, mode.base_uri)


def content_markup(items: Sequence[Item], default_namespace: str = "") -> str:
    """One enclosed expression in a string template, under `copy-namespaces preserve, inherit`.

    The start tag is closed by then, so an attribute or a namespace node is XQTY0024.
    """
    if len(items) == 1:
        item = items[0]
        if isinstance(item, Element):
            return markup.copy_markup(item, default_namespace)
        if isinstance(item, Text):
            return escape_text(item.value)
        if is_atomic(item):
            return escape_text(lexical(item))
    parent = Draft(_TEMPLATE)
    parent.children.append("")
    parent._add(items)
    return markup.joined(_pieces(parent.children, {"": default_namespace}, DEFAULT_MODE))


def document(items: Iterable[Item | Draft], mode: Mode = DEFAULT_MODE) -> Document:
    holder = Draft(_HOLDER)
    holder._add(items)
    return Document(markup.parse_markup(to_markup(holder, mode), trees.FRAGMENT, mode.base_uri), True)


def _normalized(name: QName, value: str) -> str:
    if name.uri == XML and name.local == "id":
        return collapse_whitespace(value)
    return value


def attribute(name: QName, value: str) -> Attribute:
    if name.uri and not name.prefix:
        name = QName(name.uri, name.local, "xml" if name.uri == XML else "ns")
    if _misuses_reserved_name(name) or (name.local == "xmlns" and not name.uri):
        raise XQueryError("XQDY0044", f"an attribute cannot be named {name}")
    return Attribute.parentless(name, _normalized(name, value))


def checked_element_name(name: QName) -> QName:
    """Checks the name that a computed constructor gives an element."""
    if name.uri == XML and not name.prefix:
        return QName(XML, name.local, "xml")
    if _misuses_reserved_name(name):
        raise XQueryError("XQDY0096", f"an element cannot be named {name}")
    return name


def _misuses_reserved_name(name: QName) -> bool:
    return name.prefix == "xmlns" or name.uri == XMLNS or (name.prefix == "xml") != (name.uri == XML)


def text(items: Iterable[Item]) -> Text | None:
    values = atomize(items)
    return Text(None, "text", " ".join(map(lexical, values))) if values else None


def _parentless(node: Element) -> Element:
    """lxml labels a tree through its root element, so the node stands beside one that no axis reaches."""
    markup.parse_markup("<none/>").addprevious(node)
    return node


def comment(value: str) -> Element:
    if "--" in value or value.endswith("-"):
        raise XQueryError("XQDY0072", 'a comment cannot contain "--" or end in "-"')
    return _parentless(etree.Comment(markup.check_text(value)))


def processing_instruction(target: str, value: str) -> Element:
    if target.lower() == "xml":
        raise XQueryError("XQDY0064", f"a processing instruction cannot be named {target}")
    if "?>" in value:
        raise XQueryError("XQDY0026", 'a processing instruction cannot contain "?>"')
    return _parentless(etree.ProcessingInstruction(target, markup.check_text(value).lstrip(markup.WHITESPACE) or None))


def namespace(prefix: str, items: Iterable[Item]) -> Namespace:
    values = atomize(items)
    if len(values) > 1 or not all(isinstance(value, str) for value in values):
        raise XQueryError("XPTY0004", "the URI of a namespace node must be one string")
    uri = "".join(map(lexical, values))
    if not uri or _misuses_reserved_name(QName(uri, "", prefix)):
        raise XQueryError("XQDY0101", f'the prefix "{prefix}" cannot be bound to "{uri}"')
    return Namespace(None, prefix, uri)
