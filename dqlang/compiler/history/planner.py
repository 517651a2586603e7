"""Runs the history pass over the rules and definitions of one program."""

from collections import deque
from dataclasses import replace

from dqlang import ast
from dqlang.compiler.history.chains import unlinked
from dqlang.compiler.history.demands import DemandAnalysis, Demands
from dqlang.compiler.history.lowering import Lowering
from dqlang.compiler.history.nodes import PartExpr, Specialization
from dqlang.compiler.history.selections import READING, Environment, SelectionAnalysis
from dqlang.functions.traits import Demand
from dqlang.semantics.model import SemanticModel
from dqlang.semantics.prolog import Prolog
from dqlang.semantics.results import AtomicResults

_KEY = ast.SequenceType(ast.AtomicType(ast.Name(ast.XS, "string")))


class HistoryPlanner:
    """Turns trees into trees in which `history.nodes` stand for all access to the history.

    A query has no history, so its trees stay as they are.
    """

    def __init__(self, model: SemanticModel, *, optimize: bool) -> None:
        self._model = model
        self._optimize = optimize
        self._has_history = isinstance(model.symbols.tree, ast.Program)
        self._atomic = AtomicResults(model.effects)
        self._demands = DemandAnalysis(model.effects, self._atomic)
        self._selections = SelectionAnalysis(model.effects, optimize=optimize)
        self._requested: deque[Specialization] = deque()
        self._variables: dict[int, ast.Expr] = {}

    def plan(
        self, body: ast.Expr, owner: ast.Declaration, slicing: str | None = None, is_condition: bool = False
    ) -> ast.Expr:
        """Lowers an expression of a rule or of another declaration, and all the specializations that it calls."""
        if not self.reads_history(owner):
            return body
        self._selections.start_body()
        demands = self._demands.in_expression(body, Demand.TRUTH if is_condition else Demand.NODES)
        lowered = self._lowering(self._model.prolog(owner), demands).lowered(body, Environment(slicing, is_condition))
        self._lower_requested()
        return lowered

    def function(self, declaration: ast.FunctionDecl) -> Specialization:
        """Returns the lowered function that serves any call."""
        generic = self._selections.generic(declaration)
        if generic.declaration is None:
            self._selections.start_body()
            self._requested.append(generic)
            self._lower_requested()
        return generic

    def variable(self, declaration: ast.VariableDecl) -> ast.Expr | None:
        """Returns the lowered value of a global variable."""
        if declaration.value and id(declaration) not in self._variables:
            self._variables[id(declaration)] = self.plan(declaration.value, declaration)
        return self._variables.get(id(declaration))

    def required_match(self, condition: ast.Expr, prolog: Prolog) -> PartExpr | None:
        """Returns the part of a `require` condition `exists(qs:history()/…)`, with or without the `exists`."""
        if ast.is_call(condition, ast.FN, "exists", arity=1):
            condition = condition.arguments[0]
        elif not (isinstance(condition, ast.Path) and isinstance(condition.right, ast.Step)):
            return None
        head, links = unlinked(condition)
        is_suffix = ast.is_call(head, ast.QS, "history", arity=0)
        return self._lowering(prolog, {}).part(links, Environment()) if is_suffix else None

    def reads_history(self, root: ast.Node) -> bool:
        return self._has_history and bool(self._model.effects.of(root).depends & READING)

    def _lowering(self, prolog: Prolog, demands: Demands) -> Lowering:
        effects, request = self._model.effects, self._requested.append
        return Lowering(effects, self._atomic, self._selections, prolog, demands, request, self._optimize)

    def _lower_requested(self) -> None:
        while self._requested:
            function = self._requested.popleft()
            if function.declaration is None:
                function.declaration = self._lowered_function(function)

    def _lowered_function(self, function: Specialization) -> ast.FunctionDecl:
        original = function.original
        if not (original.body and (any(function.parameters) or self.reads_history(original))):
            return original
        demands, _ = self._demands.in_function(original, function.demand)
        lowering = self._lowering(self._model.prolog(original), demands)
        body = (lowering.key if function.result else lowering.lowered)(original.body, Environment.inside(function))
        parameters = tuple(
            replace(parameter, type=_KEY) if selection else parameter
            for parameter, selection in zip(original.parameters, function.parameters, strict=True)
        )
        return replace(
            original, parameters=parameters, returns=None if function.result else original.returns, body=body
        )
