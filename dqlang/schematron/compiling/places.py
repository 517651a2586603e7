"""Rewrites a tree from the top, knowing at each place the local variables and whether the focus is in the document."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.schematron.compiling.nodes import DOCUMENT, Shared
from dqlang.schematron.model import CURRENT
from dqlang.semantics.scopes import VariableKey, scoped_children

_Node = TypeVar("_Node", bound=ast.Node)
_WITHOUT_EXPRESSIONS = (ast.Name, ast.NameTest, ast.Literal)


class Place(NamedTuple):
    """A place is where an expression stands. The default is the top of a rule."""

    is_in_document: bool = True
    """Whether the context item is known to be a node of the validated document."""
    variables: frozenset[VariableKey] = frozenset([CURRENT.expanded])

    def gives_document_nodes(self, node: ast.Node) -> bool:
        """Whether an expression here is known to give nothing but nodes of the validated document."""
        match node:
            case ast.Step() | ast.ContextItem() | ast.Root():
                return self.is_in_document
            case ast.Path(left, right) | ast.SimpleMap(left, right):
                return self.focused_on(left).gives_document_nodes(right)
            case ast.Filter(base):
                return self.gives_document_nodes(base)
            case ast.SetOperation() | ast.SequenceExpr():
                return all(map(self.gives_document_nodes, ast.children(node)))
            case ast.VariableRef(name):
                return name.expanded == CURRENT.expanded
            case Shared(definition):
                return definition.gives_document_nodes
        return node == DOCUMENT

    def focused_on(self, items: ast.Node) -> "Place":
        return Place(self.gives_document_nodes(items), self.variables)


def descended(parent: _Node, place: Place, change: Callable[[ast.Node, Place], ast.Node]) -> _Node:
    """Returns the node with each child changed at that child's place."""
    changed, has_changed = [], False
    for index, (child, names) in enumerate(scoped_children(parent)):
        if names:
            place = Place(place.is_in_document, place.variables.union(name.expanded for name in names))
        inner = place
        if index and isinstance(parent, ast.Path | ast.SimpleMap | ast.Filter):
            inner = place.focused_on(ast.children(parent)[0])
        elif isinstance(parent, ast.InlineFunction):
            inner = place._replace(is_in_document=False)
        changed.append(child if isinstance(child, _WITHOUT_EXPRESSIONS) else change(child, inner))
        has_changed |= changed[-1] is not child
    remaining = iter(changed)
    return ast.map_children(parent, lambda _: next(remaining)) if has_changed else parent
