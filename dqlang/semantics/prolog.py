"""The settings that a file's prolog makes, and their static errors (XQuery 3.1, 4)."""

import unicodedata
from dataclasses import dataclass

from dqlang import ast
from dqlang.context import StaticContext, TableColumns, UntypedNumbers
from dqlang.errors import Diagnostics, XQueryError
from dqlang.functions.format_number import DecimalFormat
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


@dataclass(frozen=True, slots=True)
class Prolog:
    """A prolog holds the settings under which the expressions of one file are compiled."""

    module: ast.Module
    static: StaticContext
    mode: Mode
    empty_greatest: bool

    def collation(self, uri: str | None) -> Collation:
        """Returns the collation that an `order by` or a `group by` names, or else the default one."""
        found = self.static.collation() if uri is None else find_collation(uri, self.static.base_uri)
        if found is None:
            raise XQueryError("XQST0076", f"there is no collation {uri}")
        return found


def prolog_of(module: ast.Module, numbers: UntypedNumbers, tables: TableColumns, diagnostics: Diagnostics) -> Prolog:
    """Reads the settings of a file. One that is in error is reported, and keeps its default."""
    namespaces = dict(ast.PREDECLARED_NAMESPACES)
    setters: dict[str, ast.Setter] = {}
    formats: dict[tuple[str, str] | None, dict[str, str]] = {}
    for found in module.declarations:
        if isinstance(found, ast.NamespaceDecl):
            namespaces[found.prefix] = found.uri
        elif isinstance(found, ast.DefaultNamespaceDecl) and found.kind == "element":
            namespaces[""] = found.uri
        elif isinstance(found, ast.Setter) and setters.setdefault(found.name, found) is not found:
            diagnostics.error(_REPEATED[found.name], f"{found.name} is declared twice", found.position)
        elif isinstance(found, ast.DecimalFormatDecl):
            with diagnostics.recovering():
                if (name := found.name.expanded if found.name else None) in formats:
                    raise XQueryError("XQST0111", "this decimal format is declared twice", found.position)
                formats[name] = _properties(found)
    settings = {name: setter.values for name, setter in setters.items()}
    (base_uri,), (collation,) = settings.get("base-uri", (None,)), settings.get("default collation", (CODEPOINT_URI,))
    if find_collation(collation, base_uri) is None:
        diagnostics.error("XQST0038", f"there is no collation {collation}", setters["default collation"].position)
        collation = CODEPOINT_URI
    bound = {prefix: uri for prefix, uri in namespaces.items() if uri}
    static = StaticContext(bound, base_uri, collation, formats, untyped_numbers=numbers, tables=tables)
    preserve, inherit = settings.get("copy-namespaces", ("preserve", "inherit"))
    mode = Mode(preserve == "preserve", inherit == "inherit", base_uri)
    return Prolog(module, static, mode, settings.get("default order") == ("greatest",))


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
