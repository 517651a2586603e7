"""The schema graph: which nodes a schema allows inside which, without their order and their number.

The graph allows all that the schema allows, and may allow more. So a step that matches nothing in it matches nothing
in any valid message.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dqlang import ast

NodeKind = Literal["document", "element", "attribute", "other"]
"""`other` stands for text, comments and processing instructions."""

_XSI = ast.PREDECLARED_NAMESPACES["xsi"]
_ALWAYS_ALLOWED = [
    *((_XSI, local) for local in ("type", "nil", "schemaLocation", "noNamespaceSchemaLocation")),
    *((ast.XML, local) for local in ("lang", "space", "base", "id")),
]


@dataclass(eq=False, slots=True)
class ContentModel:
    """A content model lists the children and attributes that the elements of one type, or a document, may have."""

    graph: "SchemaGraph"
    children: "list[SchemaNode]" = field(default_factory=list)
    attributes: "list[SchemaNode]" = field(default_factory=list)
    holders: "list[SchemaNode]" = field(default_factory=list)
    """The nodes that have this content."""
    is_simple: bool = False
    """Whether the type is simple, so that only `xsi:type` can give its elements attributes."""

    def add(self, kind: NodeKind, uri: str, local: str, content: "ContentModel | None" = None) -> None:
        """Adds a named child or attribute."""
        self._add(SchemaNode(kind, uri, local, self, content))

    def add_wildcard(self, kind: NodeKind, allows: Callable[[str], bool]) -> None:
        """Adds any element or any attribute whose namespace `allows` accepts."""
        content = self.graph.any_content if kind == "element" else None
        self._add(SchemaNode(kind, "", "", self, content, allows))

    def _add(self, node: "SchemaNode") -> None:
        (self.attributes if node.kind == "attribute" else self.children).append(node)
        if node.content:
            node.content.holders.append(node)


@dataclass(eq=False, slots=True, repr=False)
class SchemaNode:
    """A schema node stands for all the nodes of valid messages that have one name in one content model."""

    kind: NodeKind
    uri: str
    local: str
    """Empty for a wildcard, and for a node that has no name."""
    parent: ContentModel | None
    content: ContentModel | None
    wildcard: Callable[[str], bool] | None = None
    """Tells whether a wildcard allows a namespace."""

    @property
    def graph(self) -> "SchemaGraph":
        model = self.parent or self.content
        assert model, "only a document has no parent"
        return model.graph

    @property
    def is_declared(self) -> bool:
        """Whether the schema names this element or attribute."""
        return bool(self.local) and not (self.kind == "attribute" and (self.uri, self.local) in _ALWAYS_ALLOWED)

    def has_name(self, uri: str | None, local: str | None) -> bool:
        """Whether one of its nodes may have the name. `None` stands for any namespace, or any local name."""
        if self.wildcard:
            return uri is None or self.wildcard(uri)
        return uri in (None, self.uri) and local in (None, self.local)


class SchemaGraph:
    """A schema graph has the nodes of one schema, and the documents from which they are reached."""

    def __init__(self, name: str, prefixes: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.prefixes = prefixes or {}
        """The prefix that the schema's files use for each namespace."""
        self.any_content = self.element_content()
        self.any_content.add_wildcard("element", lambda _: True)
        self.any_content.add_wildcard("attribute", lambda _: True)
        self.own_roots, self.imported_roots = self._document_content(), self._document_content()
        """Any global element may be the root of a valid message, but one from an imported namespace hardly ever is."""

    def documents(self, *, with_imported_roots: bool) -> list[SchemaNode]:
        return self.own_roots.holders + (self.imported_roots.holders if with_imported_roots else [])

    @cached_property
    def names(self) -> set[tuple[NodeKind, str, str]]:
        """The kind, the namespace and the local name of all that the schema declares, once the graph is complete."""
        elements = along("descendant", self.documents(with_imported_roots=True))
        nodes = elements + along("attribute", elements)
        return {(node.kind, node.uri, node.local) for node in nodes if node.is_declared}

    def element_content(self) -> ContentModel:
        """A new content model, with what any element may have."""
        content = ContentModel(self)
        content.add("other", "", "")
        for uri, local in _ALWAYS_ALLOWED:
            content.add("attribute", uri, local)
        return content

    def _document_content(self) -> ContentModel:
        content = ContentModel(self)
        content.add("other", "", "")
        content.holders.append(SchemaNode("document", "", "", None, content))
        return content


def along(axis: str, nodes: Collection[SchemaNode]) -> list[SchemaNode]:
    """The nodes that the axis may reach from any of `nodes`. Their order does not depend on the process."""
    match axis:
        case "self":
            return list(nodes)
        case "child":
            return [child for content in _contents(nodes) for child in content.children]
        case "attribute":
            return [attribute for content in _contents(nodes) for attribute in content.attributes]
        case "parent":
            return [holder for content in _parents(nodes) for holder in content.holders]
        case "following-sibling" | "preceding-sibling":
            return [sibling for content in _parents(nodes) for sibling in content.children]
        case "descendant":
            return _closure("child", nodes)
        case "ancestor":
            return _closure("parent", nodes)
        case "descendant-or-self" | "ancestor-or-self":
            return list(dict.fromkeys([*nodes, *along(axis.removesuffix("-or-self"), nodes)]))
    return along("descendant", along("ancestor", nodes))  # `following` and `preceding`


def _contents(nodes: Iterable[SchemaNode]) -> Iterable[ContentModel]:
    return dict.fromkeys(node.content for node in nodes if node.content)


def _parents(nodes: Iterable[SchemaNode]) -> Iterable[ContentModel]:
    return dict.fromkeys(node.parent for node in nodes if node.parent)


def _closure(axis: str, nodes: Collection[SchemaNode]) -> list[SchemaNode]:
    found: dict[SchemaNode, None] = {}
    while nodes := [node for node in along(axis, nodes) if node not in found]:
        found.update(dict.fromkeys(nodes))
    return list(found)
