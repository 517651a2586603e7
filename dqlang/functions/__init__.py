"""The built-in functions: a module for each family, each of which registers its functions when imported."""

import functools
import importlib
import pkgutil

from dqlang import ast
from dqlang.functions.registry import BUILTINS, Builtin


@functools.cache
def _families_loaded() -> dict[tuple[str, str], dict[int, Builtin]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return BUILTINS


def overloads(uri: str, local: str) -> dict[int, Builtin]:
    """The functions of this name, by arity. A variadic one stands under its least arity."""
    return _families_loaded().get((uri, local), {})


def lookup(uri: str, local: str, arity: int) -> Builtin | None:
    """The function of this name that takes `arity` arguments."""
    candidates = overloads(uri, local)
    if arity in candidates:
        return candidates[arity]
    return next((builtin for least, builtin in candidates.items() if builtin.variadic and arity > least), None)


def names(uri: str) -> list[str]:
    """The local names of the functions in a namespace."""
    return [local for namespace, local in _families_loaded() if namespace == uri]


def builtin_of(node: ast.Node) -> Builtin | None:
    """The built-in function that a node calls or refers to. No declaration can hide one: its namespace is reserved."""
    if isinstance(node, ast.FunctionCall | ast.FunctionRef):
        return lookup(node.name.uri, node.name.local, node.arity)
    return None
