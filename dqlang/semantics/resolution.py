"""Resolves all names of a program or a query, and reports those that are unknown or declared twice."""

from collections.abc import Iterable
from dataclasses import replace

from dqlang import ast, functions
from dqlang.errors import Diagnostics, suggestion
from dqlang.runtime.casts import CONSTRUCTORS
from dqlang.semantics.scopes import Bindings, bound_by, walk_scoped
from dqlang.semantics.symbols import SymbolTable

_RESERVED_PREFIXES = ("xml", "xs", "xsi", "fn", "math", "map", "array", "qs")
_RESERVED_NAMESPACES = {ast.XQUERY, *(ast.PREDECLARED_NAMESPACES[prefix] for prefix in _RESERVED_PREFIXES)}


def resolve(symbols: SymbolTable, diagnostics: Diagnostics) -> None:
    """Resolves the table's whole tree, and reports every bad name of a variable or a function, also in unused code."""
    checker = _NameChecker(symbols, diagnostics)
    for root in symbols.roots:
        checker.check(root)


def is_reserved(name: ast.Name) -> bool:
    """Whether a name is in a namespace in which programs cannot declare functions or annotations."""
    return name.uri in _RESERVED_NAMESPACES


class _NameChecker:
    def __init__(self, symbols: SymbolTable, diagnostics: Diagnostics) -> None:
        self._symbols = symbols
        self._error = diagnostics.error

    def check(self, root: ast.Node) -> None:
        if unknown := {id(node) for node, symbol in self._symbols.references(root) if symbol is None}:
            for node, bindings in walk_scoped(root):
                if id(node) in unknown and not _is_checked_with_clause(node, root):
                    self._report_unknown(node, bindings)
        for node in ast.walk(root):
            match node:
                case ast.VariableDecl(name) if self._symbols.variables[name.expanded] is not node:
                    self._error("XQST0049", f"the variable ${name} is declared twice", node.position)
                case ast.FunctionDecl():
                    self._check_function_name(node)
                    self._check_parameters(node.parameters)
                case ast.InlineFunction(parameters):
                    self._check_parameters(parameters)
                case ast.ForClause():
                    self._check_distinct("XQST0089", node)
                case ast.WindowClause():
                    self._check_distinct("XQST0103", node)
                case ast.Flwor(clauses):
                    self._check_grouping_keys(clauses)

    def _check_function_name(self, function: ast.FunctionDecl) -> None:
        name, arity, position = function.name, len(function.parameters), function.position
        if not name.uri:
            self._error("XQST0060", f"a function needs a namespace; write local:{name.local}", position)
        elif is_reserved(name):
            self._error("XQST0045", f"{name} is in a reserved namespace; write local:{name.local}", position)
        elif self._symbols.functions[name.expanded, arity] is not function:
            self._error("XQST0034", f"the function {name}#{arity} is declared twice", position)

    def _check_parameters(self, parameters: Iterable[ast.Variable]) -> None:
        for name in _repeated(parameter.name for parameter in parameters):
            self._error("XQST0039", f"there are two parameters ${name}", name.position)

    def _check_distinct(self, code: str, clause: ast.Clause) -> None:
        for name in _repeated(bound_by(clause)):
            self._error(code, f"this clause binds ${name} twice", name.position)

    def _check_grouping_keys(self, clauses: Iterable[ast.Clause]) -> None:
        bound = set[tuple[str, str]]()
        for clause in clauses:
            bound.update(name.expanded for name in bound_by(clause))
            for key in clause.keys if isinstance(clause, ast.GroupByClause) else ():
                if (name := key.variable.name).expanded not in bound:
                    self._error("XQST0094", f"${name} is not bound by this FLWOR expression", key.position)

    def _report_unknown(self, node: ast.Node, bindings: Bindings) -> None:
        """A grouping key has an error of its own."""
        if isinstance(node, ast.FunctionCall | ast.FunctionRef) and not self._may_be_declared("function", node.name):
            self._error("XPST0017", self._unknown_function(node.name, node.arity), node.name.position or node.position)
        elif isinstance(node, ast.VariableRef) and not self._may_be_declared("variable", node.name):
            name = node.name
            known = [f"${local}" for _, local in (*bindings, *self._symbols.variables) if local != name.local]
            self._error("XPST0008", f"there is no variable ${name}{suggestion(f'${name}', known)}", node.position)

    def _may_be_declared(self, kind: str, name: ast.Name) -> bool:
        """Whether a statement or a file that could not be parsed may declare the name. That error is enough."""
        tree = self._symbols.tree
        return isinstance(tree, ast.Program) and tree.may_declare(kind, name.local)

    def _unknown_function(self, name: ast.Name, arity: int) -> str:
        declared = self._symbols.functions
        arities = {*functions.overloads(*name.expanded), *(count for key, count in declared if key == name.expanded)}
        arities |= {1} if name.uri == ast.XS and name.local in CONSTRUCTORS else set()
        if arities:
            return f"the number of arguments of {name} must be {' or '.join(map(str, sorted(arities)))}, not {arity}"
        siblings = [*functions.names(name.uri), *(local for (uri, local), _ in declared if uri == name.uri)]
        siblings += CONSTRUCTORS if name.uri == ast.XS else ()
        known = [str(replace(name, local=local)) for local in siblings]
        known += [str(function.name) for function in declared.values()]
        if name.local in functions.names(ast.QS) or name.local in CONSTRUCTORS:
            known = [f"{'xs' if name.local in CONSTRUCTORS else 'qs'}:{name.local}"]
        return f"there is no function {name}{suggestion(str(name), known)}"


def _is_checked_with_clause(node: ast.Node, root: ast.Node) -> bool:
    """In a view, an unknown variable is an unsafe one, and the head may call `count()` without an argument."""
    if not isinstance(root, ast.ViewDecl):
        return False
    if ast.is_call(node, ast.FN, "count", arity=0):
        return any(node is part for column in root.columns for part in ast.walk(column))
    return isinstance(node, ast.VariableRef)


def _repeated(names: Iterable[ast.Name]) -> list[ast.Name]:
    """The names that an earlier one has taken."""
    first: dict[tuple[str, str], int] = {}
    return [name for index, name in enumerate(names) if first.setdefault(name.expanded, index) != index]
