"""Digests of all that the value of a key or a `require` depends on, beside the messages."""

import hashlib
from collections.abc import Iterable, Mapping

import msgspec

from dqlang import ast, query
from dqlang.errors import XQueryError
from dqlang.printer import print_expression, print_module
from dqlang.runtime.variables import passed_for
from topology.fingerprints.keys import key_expressions
from topology.model.application import Application
from topology.model.reach import Reach

_SETTINGS = (ast.Setter, ast.DecimalFormatDecl)
_PROLOG = (*_SETTINGS, ast.NamespaceDecl, ast.DefaultNamespaceDecl)
_NUMERIC_NAMES = {
    *((ast.FN, name) for name in ("sum", "avg", "min", "max", "number", "abs", "ceiling", "floor", "round")),
    *((ast.FN, name) for name in ("round-half-to-even", "format-number", "parse-json", "function-lookup")),
    *((ast.XS, name) for name in ("double", "float", "numeric")),
}


class Meanings:
    def __init__(self, application: Application, configuration: Mapping[str, object] | None = None) -> None:
        """`configuration` has the values that external variables were given."""
        self._application = application
        self._configuration = configuration or {}
        self._reach = Reach(application.program)
        self._prologs: dict[int, list[ast.Declaration]] = {}
        """The settings and namespaces of each declaration's module."""
        for module in application.program.modules:
            prolog: list[ast.Declaration] = [found for found in module.declarations if isinstance(found, _PROLOG)]
            self._prologs.update((id(declaration), prolog) for declaration in module.declarations)
        self._values: dict[tuple[str, str], str | None] = {}

    def digest(self, declaration: ast.Declaration, expression: ast.Expr) -> str:
        """Of an expression that stands in the declaration."""
        definitions, nodes = self._reach.definitions(expression), list(self._reach.nodes(expression))
        names = [node for node in nodes if isinstance(node, ast.Name | ast.NameTest)]
        resolves_prefixes = any((name.uri, name.local) == (ast.XS, "QName") for name in names)
        kinds = _PROLOG if resolves_prefixes else _SETTINGS
        return digest_of(
            print_expression(expression),
            _printed(definitions),
            [name.uri for name in names],
            [_printed(self._prolog(owner, kinds)) for owner in (declaration, *definitions)],
            self.variables(expression),
            self._application.limits.untyped_numbers if any(map(_computes, nodes)) else None,
        )

    def variables(self, expression: ast.Expr) -> dict[str, str]:
        """A digest of each external variable that the expression uses and that does not have its default value."""
        used = (found for found in self._reach.definitions(expression) if isinstance(found, ast.VariableDecl))
        values = {str(variable.name): self._value(variable) for variable in used if variable.external}
        return {name: digest_of(value) for name, value in values.items() if value is not None}

    def is_configurable(self, expression: ast.Expr) -> bool:
        return any(isinstance(used, ast.VariableDecl) and used.external for used in self._reach.definitions(expression))

    def intricate_keys(self) -> list[str]:
        """The digests of the keys that are not plain."""
        keys = key_expressions(self._application)
        return sorted(self.digest(key.owner, key.value) for key in keys if not self._is_plain(key.owner, key.value))

    def _is_plain(self, declaration: ast.Declaration, key: ast.Expr) -> bool:
        """Whether a key's text and its variables' values tell all about it: no signature, setting or number type."""
        definitions = self._reach.definitions(key)
        return not (
            any(isinstance(found, ast.FunctionDecl) or found.name.uri for found in definitions)
            or any(self._prolog(owner, _SETTINGS) for owner in (declaration, *definitions))
            or any(map(_computes, self._reach.nodes(key)))
        )

    def _prolog(self, owner: ast.Declaration, kinds: tuple[type, ...]) -> list[ast.Declaration]:
        return [found for found in self._prologs[id(owner)] if isinstance(found, kinds)]

    def _value(self, variable: ast.VariableDecl) -> str | None:
        name = variable.name.expanded
        if name not in self._values:
            self._values[name] = None
            if (spelling := passed_for(variable.name, self._configuration)) is not None:
                others = {key: value for key, value in self._configuration.items() if key != spelling}
                given = self._evaluated(variable, self._configuration)
                if given is None:
                    self._values[name] = repr(self._configuration[spelling])
                elif given != self._evaluated(variable, others):
                    self._values[name] = given
        return self._values[name]

    def _evaluated(self, variable: ast.VariableDecl, configuration: Mapping[str, object]) -> str | None:
        """The value as text, which is the same for `--set n=07` and for the integer 7. A map has none."""
        reference = ast.VariableRef(variable.name)
        definitions = self._reach.definitions(reference)
        names = (found.name for found in definitions if isinstance(found, ast.VariableDecl))
        given = {key: configuration[key] for name in names if (key := passed_for(name, configuration))}
        joined = ast.FunctionCall(ast.Name(ast.FN, "string-join"), (reference, ast.Literal("\n")))
        try:
            return str(query.run(ast.Query(ast.Module("", tuple(definitions)), joined), None, given)[0])
        except XQueryError:
            return None


def digest_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


def _printed(declarations: Iterable[ast.Declaration]) -> str:
    return print_module(ast.Module("", tuple(declarations)))


def _computes(node: ast.Node) -> bool:
    """Whether the node may make a floating-point number, or take untyped text for one."""
    match node:
        case ast.Arithmetic() | ast.Unary() | ast.Literal(float()):
            return True
        case ast.Comparison(_, left, right):
            return not any(isinstance(side, ast.Literal) and isinstance(side.value, str) for side in (left, right))
        case ast.Name():
            return node.expanded in _NUMERIC_NAMES or node.uri == ast.PREDECLARED_NAMESPACES["math"]
    return False
