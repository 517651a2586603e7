"""The canonical encoding of syntax trees, from which every stored fingerprint is computed.

Two trees that differ only in positions, comments, quoting, namespace prefixes or the names of local variables have one
encoding. A node is encoded as the name of its class and those fields that do not have their default, so a new field
with a default changes nothing. Renaming a class or a field of the tree does, as `tests/dqlang/semantics` will show.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.errors import Diagnostics
from dqlang.functions.traits import Dependency
from dqlang.semantics.effects import node_effects
from dqlang.semantics.options import untyped_numbers
from dqlang.semantics.scopes import VariableKey, referenced_variable, scoped_children
from dqlang.semantics.symbols import SymbolTable

ENCODING_VERSION = 1
"""Every digest depends on it. Stored digests then change, so raising it takes a new format version."""

_NAME_VARIABLES = (ast.VariableRef, ast.Variable, ast.ForClause, ast.CountClause, ast.TypeCase, ast.WindowCondition)
_NAME_NEW_NODES = (ast.DirectElement, ast.DirectAttribute, ast.ComputedNode)
_SETTINGS = (ast.Setter, ast.DecimalFormatDecl)
_NAMESPACES = (ast.NamespaceDecl, ast.DefaultNamespaceDecl)
_GENERAL_COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")


def digest(*parts: object) -> str:
    """Returns 16 hexadecimal digits that identify the parts; see `encode`."""
    return hashlib.sha256(encode((ENCODING_VERSION, *parts))).hexdigest()[:16]


def encode(value: object) -> bytes:
    """Encodes nodes, strings, bytes, numbers, booleans and `None`, and any nesting of tuples, lists and mappings.

    The keys of a mapping must be sortable. A variable that the tree does not bind is encoded by its expanded name.
    """
    tokens, pending = [], [value]
    while pending:  # Not recursive, since a chain of operators or steps nests as deep as it is long.
        match item := pending.pop():
            case str():
                tokens.append(json.dumps(item))
            case _Scoped():
                fields = sorted(_fields(item).items())
                tokens.append(f"{type(item.node).__name__}({','.join(name for name, _ in fields)})")
                pending += [part for _, part in reversed(fields)]
            case ast.Node():
                pending.append(_Scoped(item, {}, 0))
            case tuple() | list():
                tokens.append(f"[{len(item)}]")
                pending += reversed(item)
            case Mapping():
                tokens.append(f"{{{len(item)}}}")
                pending += [part for key in sorted(item, reverse=True) for part in (item[key], key)]
            case _:
                tokens.append(_atom(item))
    return " ".join(tokens).encode()


def closure(symbols: SymbolTable, root: ast.Node, module: ast.Module) -> object:
    """Returns, for `digest`, an expression or a table of the module with all the source that its value depends on.

    That is the functions and global variables that it uses, the settings of their files and, where they can matter,
    the namespace prefixes and the option `qs:untyped-numbers`. The values of external variables are not included.
    """
    definitions = sorted(symbols.definitions(root), key=_sort_key)
    nodes = list(symbols.reachable_nodes(root))
    kinds = (*_SETTINGS, *(_NAMESPACES if any(map(_resolves_prefixes, nodes)) else ()))
    parts = [(root, module), *((definition, symbols.module_of(definition)) for definition in definitions)]
    settings = (found for file in symbols.modules for found in symbols.settings(file))
    return (
        [
            (part, sorted(encode(found) for found in symbols.settings(file) if isinstance(found, kinds)))
            for part, file in parts
        ],
        untyped_numbers(settings, "decimal", Diagnostics()) if any(map(_reads_number_type, nodes)) else None,
    )


def program_digest(program: ast.Program) -> str:
    """Identifies a program, however its declarations are ordered and spread over files. The order of rules counts.

    Each declaration is taken with the settings of its file. The prefix of an external variable counts, for `--set`.
    """
    kinds = (*_SETTINGS, *(_NAMESPACES if any(map(_resolves_prefixes, ast.walk(program))) else ()))
    parts = []
    for module in program.modules:
        settings = digest(sorted(encode(found) for found in module.declarations if isinstance(found, kinds)))
        for found in module.declarations:
            if not isinstance(found, (ast.Import, *_SETTINGS, *_NAMESPACES)):
                prefix = found.name.prefix if isinstance(found, ast.VariableDecl) and found.external else None
                parts.append((found, settings, prefix))
    return digest(sorted(parts, key=lambda part: (type(part[0]).__name__, _sort_key(part[0]))))


class _Scoped(NamedTuple):
    """A node with the local variables around it. Each is numbered by how many were bound before it."""

    node: ast.Node
    numbers: Mapping[VariableKey, int]
    bound: int


def _fields(scoped: _Scoped) -> dict[str, object]:
    """The fields of a node that count, with each child in its scope."""
    node, children = scoped.node, _children(scoped)

    def in_scope(value: object) -> object:
        if not isinstance(value, ast.Node):
            return value
        child = next(children)
        return "$" if isinstance(value, ast.Name) and isinstance(node, _NAME_VARIABLES) else child

    fields: dict[str, object] = {}
    kind: type = type(node)
    for name, default in _defaults(kind):
        value = getattr(node, name)
        encoded = tuple(map(in_scope, value)) if isinstance(value, tuple) else in_scope(value)
        if value != default:
            fields[name] = encoded
    if variable := referenced_variable(node):
        fields["$"] = scoped.numbers.get(variable.expanded, variable.expanded)
    elif isinstance(node, ast.Name | ast.NameTest):
        fields.pop("prefix", None)
    elif isinstance(node, _NAME_NEW_NODES) and isinstance(node.name, ast.Name):
        fields["prefix"] = node.name.prefix  # It is part of the result.
    return fields


def _children(scoped: _Scoped) -> Iterator[_Scoped]:
    parent, numbers, bound = scoped
    for child, names in scoped_children(parent):
        if isinstance(parent, ast.Catch):  # The language names its variables, so their names are their identity.
            numbers = {key: number for key, number in numbers.items() if all(key != name.expanded for name in names)}
        elif names:
            numbers = {**numbers, **{name.expanded: number for number, name in enumerate(names, bound)}}
            bound += len(names)
        yield _Scoped(child, numbers, bound)


@cache
def _defaults(kind: type) -> list[tuple[str, object]]:
    """The fields that take part in equality, each with its default or `MISSING`."""
    return [
        (field.name, field.default if field.default_factory is dataclasses.MISSING else field.default_factory())
        for field in dataclasses.fields(kind)
        if field.compare
    ]


def _atom(value: object) -> str:
    match value:
        case None | bool():
            return json.dumps(value)
        case int():
            return hex(value)  # Python limits the number of decimal digits.
        case float():
            return f"double:{value.hex()}"
        case Decimal():
            return "decimal:{:x}/{:x}".format(*value.as_integer_ratio())
        case bytes():
            return f"bytes:{value.hex()}"
    raise TypeError(f"a {type(value).__name__} has no canonical encoding")


def _sort_key(declaration: ast.Declaration) -> tuple[VariableKey, int]:
    """Declarations whose order can matter, such as rules or two options of one name, have the same key."""
    match declaration:
        case ast.FunctionDecl():
            return declaration.name.expanded, len(declaration.parameters)
        case ast.VariableDecl() | ast.OptionDecl():
            return declaration.name.expanded, -1
        case ast.QueueDecl() | ast.SlicingDecl() | ast.ClassDecl() | ast.RelationDecl() | ast.ViewDecl():
            return ("", declaration.name), -1
    return ("", ""), -1


def _resolves_prefixes(node: ast.Node) -> bool:
    """Whether a node may resolve a prefix at run time, or give a QName that shows one or is compared with text."""
    match node:
        case ast.Name():
            return node.expanded == (ast.XS, "QName")
        case ast.ComputedNode("element" | "attribute", ast.Expr()):
            return True
        case ast.OptionDecl():
            return node.name.uri != ast.QS
        case ast.FunctionCall() | ast.FunctionRef() if builtin := functions.builtin_of(node):
            return "QName" in builtin.returns or Dependency.PREFIXES in node_effects(node).depends
    return False


def _reads_number_type(node: ast.Node) -> bool:
    """Whether a node may take untyped text for a number, whose type the option `qs:untyped-numbers` decides."""
    match node:
        case ast.Name():
            return node.expanded == (ast.XS, "numeric")
        case ast.Arithmetic() | ast.Unary():
            return True
        case ast.Comparison(operator, left, right):
            return operator in _GENERAL_COMPARISONS and not _has_string((left, right))
        case ast.FunctionCall() | ast.FunctionRef() if builtin := functions.builtin_of(node):
            takes_number = any("numeric" in parameter for parameter in builtin.parameter_types(node.arity))
            return takes_number or builtin.parses_numbers or Dependency.FUNCTION_LOOKUP in builtin.depends
    return False


def _has_string(operands: Iterable[ast.Expr]) -> bool:
    return any(isinstance(operand, ast.Literal) and isinstance(operand.value, str) for operand in operands)
