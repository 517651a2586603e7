"""Computes the digests of format 1, which hash printed source, to recognize an application in what that format stored.

Nothing here may change, and no digest from here is stored. If the printer's text changes, an unchanged application
counts as changed. It is then migrated once, which discards nothing without `--drop`.
`tests/test_format_upgrades.py` holds the digests of every kind of expression, and so shows such a change.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from dqlang import ast
from dqlang.printer import print_expression, print_module
from dqlang.semantics.symbols import Definition
from topology.fingerprints.digests import (
    Differences,
    Digester,
    KeyExpression,
    compare,
    differing,
    key_expressions,
    queue_fingerprints,
)
from topology.formats.fingerprint import Digests, PrintedDigests
from topology.formats.plan import Plan
from topology.formats.records import EPOCH_DIGITS
from topology.model.application import Application

_SETTINGS = (ast.Setter, ast.DecimalFormatDecl)
_PROLOG = (*_SETTINGS, ast.NamespaceDecl, ast.DefaultNamespaceDecl)
_NUMERIC_NAMES = {
    *((ast.FN, name) for name in ("sum", "avg", "min", "max", "number", "abs", "ceiling", "floor", "round")),
    *((ast.FN, name) for name in ("round-half-to-even", "format-number", "parse-json", "function-lookup")),
    *((ast.XS, name) for name in ("double", "float", "numeric")),
}


def differences(
    stored: PrintedDigests,
    application: Application,
    configuration: Mapping[str, object],
    stored_names: Mapping[str, str] = {},
) -> Differences:
    """The first release has one digest for a slicing's keys and its `require`, and computed keys with doubles.

    Where that digest differs, the slicing counts as changed. Its key counts too if a variable can be the cause.
    """
    printed = _PrintedDigester(application, configuration, stored_names)
    if stored.keys is not None:
        return compare(Digests(stored.keys, stored.cuts, stored.variables), printed.digests())
    changed = differing(stored.slicings, printed.slicings())
    configurable = {key.name for key in key_expressions(application) if printed.is_configurable(key.value)}
    return Differences(changed & configurable, changed, set(), has_stale_keys=bool(printed.intricate_keys()))


def layout_epoch(application: Application, plan: Plan) -> str:
    printed = _PrintedDigester(application, {})
    layout = [
        sorted((group.name, group.partitions) for group in plan.groups),
        dict(sorted(plan.placements.items())),
        plan.intake,
        printed.key_texts(),
        {"queues": queue_fingerprints(application), "slicings": printed.slicings()},
        *printed.intricate_keys(),
    ]
    return _hashed(msgspec.json.encode(layout))[:EPOCH_DIGITS]


def source_digest(program: ast.Program) -> str:
    return _hashed(msgspec.json.encode([print_module(module) for module in program.modules]))[:EPOCH_DIGITS]


class _PrintedDigester(Digester):
    def __init__(
        self, application: Application, configuration: Mapping[str, object], stored_names: Mapping[str, str] = {}
    ) -> None:
        super().__init__(application, configuration, stored_names)
        self._configuration = configuration

    def key_texts(self) -> dict[str, list[str]]:
        texts = {}
        for key in key_expressions(self._application):
            name = f"{key.name} {key.queue}" if isinstance(key.owner, ast.SlicingDecl) else key.queue
            texts[name] = [*self._texts(key.value), *sorted({found.uri or "" for found in self._names(key.value)})]
        return dict(sorted(texts.items()))

    def slicings(self) -> dict[str, str]:
        keys, digests = self.key_texts(), {}
        for name, slicing in sorted(self._application.slicings.items()):
            declaration = slicing.declaration
            used = {found.name.local for found in self._definitions(declaration) if isinstance(found, ast.VariableDecl)}
            digests[name] = _digest(
                {self._stored_name(queue): keys[f"{name} {queue}"] for queue in slicing.queues},
                self._texts(declaration.require) if declaration.require else [],
                {variable: str(value) for variable, value in self._configuration.items() if variable in used},
            )
        return digests

    def intricate_keys(self) -> list[str]:
        """The digests of the keys whose text does not tell all about them."""
        keys = filter(self._is_intricate, key_expressions(self._application))
        return sorted(self._of_expression(key.owner, key.value) for key in keys)

    def is_configurable(self, expression: ast.Expr) -> bool:
        return any(isinstance(used, ast.VariableDecl) and used.external for used in self._definitions(expression))

    def _is_intricate(self, key: KeyExpression) -> bool:
        definitions = self._definitions(key.value)
        return (
            any(isinstance(found, ast.FunctionDecl) or found.name.uri for found in definitions)
            or any(self._prolog(owner, _SETTINGS) for owner in (key.owner, *definitions))
            or any(map(_computes, self._nodes(key.value)))
        )

    def _of_expression(self, owner: ast.Declaration, expression: ast.Expr) -> str:
        definitions, names = self._definitions(expression), self._names(expression)
        kinds = _PROLOG if any((name.uri, name.local) == (ast.XS, "QName") for name in names) else _SETTINGS
        return _digest(
            print_expression(expression),
            _printed(definitions),
            [name.uri for name in names],
            [_printed(self._prolog(found, kinds)) for found in (owner, *definitions)],
            {str(name): _digest(value) for name, value in self._values_in(expression).items()},
            self._application.limits.untyped_numbers if any(map(_computes, self._nodes(expression))) else None,
        )

    def _values_in(self, expression: ast.Expr) -> dict[ast.Name, str]:
        return self._values.among(self._definitions(expression))

    def _combined(self, value: object) -> str:
        return _digest(value)

    def _texts(self, expression: ast.Expr) -> list[str]:
        used = [
            found.body if isinstance(found, ast.FunctionDecl) else found.value
            for found in self._definitions(expression)
        ]
        return [print_expression(part) for part in (expression, *used) if part]

    def _prolog(self, owner: ast.Declaration, kinds: tuple[type, ...]) -> list[ast.Declaration]:
        return [found for found in self._application.symbols.module_of(owner).declarations if isinstance(found, kinds)]

    def _names(self, root: ast.Node) -> list[ast.Name | ast.NameTest]:
        return [node for node in self._nodes(root) if isinstance(node, ast.Name | ast.NameTest)]

    def _nodes(self, root: ast.Node) -> Iterator[ast.Node]:
        return (node for part in (root, *self._definitions(root)) for node in ast.walk(part))

    def _definitions(self, root: ast.Node) -> list[Definition]:
        """Unlike `SymbolTable.definitions`, it also finds a global variable that a local one hides."""
        found: dict[int, Definition] = {}
        pending = [root]
        while pending:
            for definition in (used for node in ast.walk(pending.pop()) for used in self._named_by(node)):
                if id(definition) not in found:
                    found[id(definition)] = definition
                    pending.append(definition)
        return list(found.values())

    def _named_by(self, node: ast.Node) -> Iterable[Definition]:
        symbols = self._application.symbols
        match node:
            case ast.FunctionCall(name) | ast.FunctionRef(name) if name.expanded == (ast.FN, "function-lookup"):
                return symbols.functions.values()
            case ast.FunctionCall(name) | ast.FunctionRef(name):
                return filter(None, [symbols.functions.get((name.expanded, node.arity))])
            case ast.VariableRef(name):
                return filter(None, [symbols.variables.get(name.expanded)])
        return ()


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


def _printed(declarations: Iterable[ast.Declaration]) -> str:
    return print_module(ast.Module("", tuple(declarations)))


def _digest(*parts: object) -> str:
    return _hashed(msgspec.json.encode(parts, order="sorted"))[:16]


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
