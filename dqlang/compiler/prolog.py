"""The settings that a file's prolog makes, and their static errors (XQuery 3.1, 4)."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from dqlang import ast
from dqlang.context import FunctionFinder, StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.format_number import DecimalFormat
from dqlang.semantics.options import UntypedNumbers
from dqlang.xdm.collations import CODEPOINT_URI, Collation, find_collation
from dqlang.xdm.construction import Mode

_REPEATED = {
    "boundary-space": "XQST0068",
    "default collation": "XQST0038",
    "base-uri": "XQST0032",
    "construction": "XQST0067",
    "ordering": "XQST0065",
    "default order": "XQST0069",
    "copy-namespaces": "XQST0055",
}
_RESERVED_PREFIXES = ("xml", "xs", "xsi", "fn", "math", "map", "array", "qs")
_RESERVED_NAMESPACES = {ast.XQUERY, *(ast.PREDECLARED_NAMESPACES[prefix] for prefix in _RESERVED_PREFIXES)}


@dataclass(frozen=True, slots=True)
class Prolog:
    static: StaticContext
    mode: Mode
    empty_greatest: bool

    def collation(self, uri: str | None) -> Collation:
        """The one that an `order by` or a `group by` names."""
        found = self.static.collation() if uri is None else find_collation(uri, self.static.base_uri)
        if found is None:
            raise XQueryError("XQST0076", f"there is no collation {uri}")
        return found


def prolog_of(module: ast.Module, find_function: FunctionFinder, numbers: UntypedNumbers) -> Prolog:
    namespaces = dict(ast.PREDECLARED_NAMESPACES)
    setters: dict[str, ast.Setter] = {}
    for found in module.declarations:
        if isinstance(found, ast.NamespaceDecl):
            namespaces[found.prefix] = found.uri
        elif isinstance(found, ast.DefaultNamespaceDecl) and found.kind == "element":
            namespaces[""] = found.uri
        elif isinstance(found, ast.Setter) and setters.setdefault(found.name, found) is not found:
            raise XQueryError(_REPEATED[found.name], f"{found.name} is declared twice", found.position)
    settings = {name: setter.values for name, setter in setters.items()}
    (base_uri,), (collation,) = settings.get("base-uri", (None,)), settings.get("default collation", (CODEPOINT_URI,))
    if find_collation(collation, base_uri) is None:
        raise XQueryError("XQST0038", f"there is no collation {collation}", setters["default collation"].position)
    bound = {prefix: uri for prefix, uri in namespaces.items() if uri}
    static = StaticContext(bound, base_uri, collation, _decimal_formats(module), find_function, numbers)
    preserve, inherit = settings.get("copy-namespaces", ("preserve", "inherit"))
    mode = Mode(preserve == "preserve", inherit == "inherit", base_uri)
    return Prolog(static, mode, settings.get("default order") == ("greatest",))


def is_reserved(name: ast.Name) -> bool:
    return name.uri in _RESERVED_NAMESPACES


def check_annotations(annotations: Iterable[ast.Annotation], *, visibilities: int, code: str) -> None:
    """At most `visibilities` of them may be `%public` or `%private`; `code` is the error for one more."""
    for annotation in annotations:
        if annotation.name.expanded in ((ast.XQUERY, "public"), (ast.XQUERY, "private")):
            if (visibilities := visibilities - 1) < 0:
                raise XQueryError(code, f"%{annotation.name} cannot stand here", annotation.position)
        elif is_reserved(annotation.name):
            raise XQueryError("XQST0045", f"there is no annotation %{annotation.name}", annotation.position)


def _decimal_formats(module: ast.Module) -> dict[tuple[str, str] | None, dict[str, str]]:
    formats: dict[tuple[str, str] | None, dict[str, str]] = {}
    for found in module.declarations:
        if isinstance(found, ast.DecimalFormatDecl):
            name = found.name.expanded if found.name else None
            if name in formats:
                raise XQueryError("XQST0111", "this decimal format is declared twice", found.position)
            formats[name] = _properties(found)
    return formats


def _properties(declared: ast.DecimalFormatDecl) -> dict[str, str]:
    properties = dict(declared.properties)
    if len(properties) < len(declared.properties):
        raise XQueryError("XQST0114", "a property of this decimal format is given twice", declared.position)
    for name, value in properties.items():
        is_character = name in ("infinity", "NaN") or len(value) == 1
        if not is_character or (name == "zero-digit" and unicodedata.decimal(value, None) != 0):
            raise XQueryError("XQST0097", f'"{value}" cannot be the {name} of a decimal format', declared.position)
    symbols = DecimalFormat.declared(properties)._asdict()
    signs = [value for name, value in symbols.items() if name not in ("infinity", "nan", "minus_sign")]
    signs += [chr(ord(symbols["zero_digit"]) + digit) for digit in range(1, 10)]
    if len(set(signs)) < len(signs):
        raise XQueryError("XQST0098", "one character has two roles in this decimal format", declared.position)
    return properties
