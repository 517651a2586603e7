"""Converts between terms and the focus: an `Item` term stands for the context item or for a `for` variable."""

from dqlang import ast
from topology.keys.terms import TRIGGER, UNKNOWN, Item, bounded, is_closed, is_single


def is_in_trigger(focus: ast.Expr) -> bool:
    """Whether the term gives only nodes of the trigger."""
    while isinstance(focus, Item) or (isinstance(focus, ast.Path) and isinstance(focus.right, ast.Step)):
        focus = focus.source if isinstance(focus, Item) else focus.left
    return focus == TRIGGER


def relative_to(focus: Item, term: ast.Expr) -> ast.Expr:
    """The term with `.` for the focus. Any other item would be taken for the wrong one, and becomes unknown."""

    def change(node: ast.Node) -> ast.Node:
        if isinstance(node, Item):
            return ast.ContextItem() if node.binding == focus.binding else UNKNOWN
        if isinstance(node, ast.Path) and isinstance(node.left, Item) and isinstance(node.right, ast.Step):
            return node.right if node.left.binding == focus.binding else UNKNOWN
        return ast.map_children(node, change)

    relative = change(term)
    assert isinstance(relative, ast.Expr)
    return relative


def only_items(term: ast.Expr) -> ast.Expr:
    """The term with each item of a source that never has more than one replaced by that source."""

    def change(node: ast.Node) -> ast.Node:
        return node.source if isinstance(node, Item) and is_single(node.source) and is_closed(node.source) else node

    settled = ast.transform(bounded(term), change)
    assert isinstance(settled, ast.Expr)
    return settled
