"""Gives `position()` and `last()` their values where the focus is a rule's node."""

from dataclasses import replace
from typing import cast

from dqlang import ast
from dqlang.functions.traits import FocusUse
from dqlang.schematron.reading.generated import filled
from dqlang.semantics.scopes import focus_use

_TEMPLATES = {
    "position": """1 + count(
      if (self::attribute()) then let $g:node := . return ../@*[. << $g:node] else preceding-sibling::node())""",
    "last": "if (self::attribute()) then count(../@*) else max((1, count(../node())))",
}


def with_positions(expression: ast.Expr) -> ast.Expr:
    """As in SchXslt, the two functions count all children of the node's parent, or all its attributes."""
    return cast(ast.Expr, _replaced(expression))


def _replaced(node: ast.Node) -> ast.Node:
    if not focus_use(node) & (FocusUse.POSITION | FocusUse.SIZE):
        return node
    match node:
        case ast.FunctionCall(name) if ast.is_call(node, ast.FN, *_TEMPLATES):
            return filled(_TEMPLATES[name.local], node.position)
        case ast.Path(left) | ast.SimpleMap(left):
            return replace(node, left=with_positions(left))
        case ast.Filter(base):
            return replace(node, base=with_positions(base))
    return ast.map_children(node, _replaced)
