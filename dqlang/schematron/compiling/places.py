"""Rewrites a tree from the top, knowing at each place the local variables and whether the focus is in the document."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.schematron.compiling.nodes import DOCUMENT, Shared
from dqlang.schematron.model import CURRENT
from dqlang.semantics.scopes import VariableKey, scoped_children

_Node = TypeVar("_Node", bound=ast.Node)
_WITHOUT_EXPRESSIONS = (ast.Name, ast.NameTest, ast.Literal)


class RulePlace(NamedTuple):
    """A place is where an expression stands."""

    document_variables: frozenset[VariableKey]
    """The global variables that are known to hold nothing but nodes of the validated document."""
    is_on_rule_node: bool = True
    is_in_document: bool = True
    """Whether the context item is known to be a node of the validated document."""
    variables: frozenset[VariableKey] = frozenset([CURRENT.expanded])
    """The local ones."""

    @classmethod
    def of_rules(cls, variables: Mapping[VariableKey, ast.VariableDecl]) -> "RulePlace":
        """The place of a rule's own expressions, given the global variables."""
        place = cls(frozenset())
        for name, variable in variables.items():
            if variable.value and place.gives_document_nodes(variable.value):
                place = cls(place.document_variables | {name})
        return place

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
                is_local = name.expanded in self.variables
                return name.expanded == CURRENT.expanded if is_local else name.expanded in self.document_variables
            case Shared(definition):
                return definition.gives_document_nodes
        return node == DOCUMENT

    def gives_lasting_nodes(self, node: ast.Node) -> bool:
        """Whether each evaluation gives the same nodes and no copies, as does a path into a global's code list."""
        match node:
            case ast.Path(ast.VariableRef(name), ast.Step()) if name.expanded not in self.variables:
                return True
            case ast.Path(left, ast.Step()) | ast.Filter(left):
                return self.gives_lasting_nodes(left)
        return self.gives_document_nodes(node)

    def focused_on(self, items: ast.Node) -> "RulePlace":
        return RulePlace(self.document_variables, False, self.gives_document_nodes(items), self.variables)


def descended(parent: _Node, place: RulePlace, change: Callable[[ast.Node, RulePlace], ast.Node]) -> _Node:
    """Returns the node with each child changed at that child's place."""
    changed, has_changed = [], False
    for index, (child, names) in enumerate(scoped_children(parent)):
        if names:
            place = place._replace(variables=place.variables.union(name.expanded for name in names))
        inner = place
        if index and isinstance(parent, ast.Path | ast.SimpleMap | ast.Filter):
            inner = place.focused_on(ast.children(parent)[0])
        elif isinstance(parent, ast.Step | ast.InlineFunction):
            inner = place.focused_on(parent)
        changed.append(child if isinstance(child, _WITHOUT_EXPRESSIONS) else change(child, inner))
        has_changed |= changed[-1] is not child
    remaining = iter(changed)
    return ast.map_children(parent, lambda _: next(remaining)) if has_changed else parent
