"""Follows a key such as `qs:json()?customer?id` into the map that a rule enqueues."""

from dqlang import ast, functions
from dqlang.ast import is_call
from topology.keys.terms import (
    ROOT_ELEMENT,
    TRIGGER,
    TRIGGER_JSON,
    UNKNOWN,
    is_from_json,
    may_be_floating,
    split_path,
    step_name,
)

_MAP = ast.PREDECLARED_NAMESPACES["map"]


def member_names(key: ast.Expr) -> list[ast.Literal]:
    """The names by which the key descends into its message's JSON, or none if it is another kind of key."""
    names: list[ast.Literal] = []
    while isinstance(key, ast.Lookup) and key.base and isinstance(key.key, ast.Literal) and _is_name(key.key):
        names.insert(0, key.key)
        key = key.base
    return names if key == TRIGGER_JSON else []


def member_key(message: ast.Expr, names: list[ast.Literal]) -> ast.Expr:
    """The term for that member of the new message."""
    value = TRIGGER_JSON if message in (TRIGGER, ROOT_ELEMENT) else message
    for name in names:
        value = _member(value, name)
    return value if _keeps_its_text(value) else UNKNOWN


def _member(value: ast.Expr, name: ast.Literal) -> ast.Expr:
    if isinstance(value, ast.MapConstructor):  # A map that had the name twice would be an error.
        return next((entry.value for entry in value.entries if entry.key == name), UNKNOWN)
    if is_call(value, _MAP, "put") and _is_name(value.arguments[1]):
        return value.arguments[2] if value.arguments[1] == name else _member(value.arguments[0], name)
    return ast.Lookup(value, name) if is_from_json(value) else UNKNOWN


def _is_name(term: ast.Expr) -> bool:
    return isinstance(term, ast.Literal) and isinstance(term.value, str)


def _keeps_its_text(value: ast.Expr) -> bool:
    """Whether the value gives the same key after its way through JSON. A double and a JSON tree's `10.50` do not."""
    if is_from_json(value):
        return True
    if may_be_floating(value):
        return False
    if steps := split_path(value)[1]:
        return steps[-1].axis == "attribute" or (step_name(steps[-1]) or (ast.FN,))[0] != ast.FN
    builtin = functions.builtin_of(value)
    return (
        builtin.returns.startswith("xs:") if builtin else isinstance(value, ast.Literal | ast.Concatenation | ast.Cast)
    )
