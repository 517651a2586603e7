"""Checks that updates stand only where the XQuery Update Facility allows them (XQUF 1.0, 2.2.2)."""

from dqlang import ast
from dqlang.errors import Diagnostics
from dqlang.functions.registry import Builtin
from dqlang.semantics.results import outcomes, subexpressions
from dqlang.semantics.symbols import SymbolTable

_UPDATES = (ast.EnqueueExpr, ast.DeleteExpr, ast.CreateQueueExpr, ast.DestroyQueueExpr)


def check_placement(symbols: SymbolTable, diagnostics: Diagnostics) -> None:
    checker = _PlacementChecker(symbols, diagnostics)
    for root in symbols.roots:
        if isinstance(root, ast.RuleDecl):
            checker.require_updating(root.body, "a rule")
        elif isinstance(root, ast.FunctionDecl) and root.updating and root.body:
            checker.require_updating(root.body, "an updating function")
        else:
            checker.require_simple(root)


class _PlacementChecker:
    def __init__(self, symbols: SymbolTable, diagnostics: Diagnostics) -> None:
        self._symbols = symbols
        self._error = diagnostics.error

    def require_updating(self, node: ast.Expr, place: str, code: str = "XUST0002") -> None:
        """Each outcome of the expression must be an update, `()` or an error."""
        results = outcomes(node)
        passed_on = set(map(id, results or ()))
        for _, operand in subexpressions(node):
            if id(operand) not in passed_on:
                self.require_simple(operand)
        if results is not None:
            # Beside an update, a value is the fault that XUST0001 names.
            inner_code = "XUST0001" if code == "XUST0001" or any(map(self._has_update, results)) else code
            for result in results:
                self.require_updating(result, place, inner_code)
        elif self._is_value(node) and not any(map(self._is_update, ast.walk(node))):  # That one has been reported.
            problem = f"{place} gives updates or (), but this is a value; is `enqueue message … into …` missing?"
            self._error(code, problem, node.position)

    def require_simple(self, root: ast.Node) -> None:
        problem = "an update cannot stand here, only as the result of a rule or of a `declare updating function`"
        for node in ast.walk(root):
            if self._is_update(node):
                self._error("XUST0001", problem, node.position)

    def _has_update(self, node: ast.Expr) -> bool:
        return self._is_update(node) or any(map(self._has_update, outcomes(node) or ()))

    def _is_update(self, node: ast.Node) -> bool:
        if isinstance(node, ast.FunctionCall | ast.FunctionRef):
            function = self._symbols.function(node)
            return isinstance(function, ast.FunctionDecl) and function.updating
        return isinstance(node, _UPDATES)

    def _is_value(self, node: ast.Expr) -> bool:
        """A call of an unknown function has an error of its own, and might have been an update."""
        if isinstance(node, ast.FunctionCall):
            function = self._symbols.function(node)
            if function is None or (isinstance(function, Builtin) and function.raises):
                return False
        return not self._is_update(node)
