"""Works out how much of each expression's nodes its consumers can observe.

The history need not be parsed for nodes that are only counted, atomized or copied. The analysis runs backwards, from
the uses of a variable or of the focus to the expression that supplies it. Whatever it does not know demands the nodes.
"""

from collections.abc import Iterable, Iterator, Sequence

from dqlang import ast, functions
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Demand, FocusUse
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.results import AtomicResults, is_partial, outcomes, subexpressions
from dqlang.semantics.scopes import VariableKey

Demands = dict[int, Demand]
"""By the identity of the expression."""
_Uses = dict[VariableKey | None, Demand]
"""The demands of an expression on its free variables and, under `None`, on its context item."""

_ATOMIZING = (
    *(ast.Arithmetic, ast.Unary, ast.Concatenation, ast.RangeExpr, ast.Cast, ast.Castable, ast.StringConstructor),
    *(ast.OrderKey, ast.GroupingKey, ast.Option, ast.Switch, ast.SwitchCase),
    *(ast.CreateQueueExpr, ast.DestroyQueueExpr),
)
_TESTING = (ast.Logical, ast.Branch, ast.WhereClause, ast.WindowCondition)


class DemandAnalysis:
    """Computes the demands within the bodies of one program. A function is analysed once for each demand on it."""

    def __init__(self, effects: EffectAnalysis, atomic: AtomicResults) -> None:
        self._effects = effects
        self._atomic = atomic
        self._functions: dict[tuple[int, Demand], tuple[Demands, list[Demand]]] = {}

    def in_expression(self, root: ast.Expr, demand: Demand) -> Demands:
        self._visit(root, demand, demands := Demands())
        return demands

    def in_function(self, function: ast.FunctionDecl, demand: Demand) -> tuple[Demands, list[Demand]]:
        """Returns the demands within the body, and those on the arguments."""
        if (id(function), demand) not in self._functions:
            assert function.body
            uses = self._visit(function.body, _converted(function.returns, demand), demands := Demands())
            arguments = [_converted(each.type, uses.get(each.name.expanded)) for each in function.parameters]
            self._functions[id(function), demand] = demands, arguments
        return self._functions[id(function), demand]

    def _visit(self, node: ast.Expr, demand: Demand, demands: Demands) -> _Uses:
        demands[id(node)] = max(demand, demands.get(id(node), demand))  # A rewrite may have used a node twice.
        passed_on = max(demand, Demand.COUNT)
        match node:
            case ast.VariableRef(name):
                return {name.expanded: passed_on}
            case ast.ContextItem():
                return {None: passed_on}
            case ast.Root():
                return {None: Demand.NODES}
            case ast.Step(predicates=predicates):
                return {**self._visit_all(((each, Demand.TRUTH) for each in predicates), demands), None: Demand.NODES}
            case ast.Filter(base, predicate):
                return self._focused(base, passed_on, self._visit(predicate, Demand.TRUTH, demands), demands)
            case ast.SimpleMap(left, right):
                return self._focused(left, Demand.COUNT, self._visit(right, passed_on, demands), demands)
            case ast.Path(left, right):
                is_map = isinstance(left, ast.VariableRef | ast.ContextItem) and right in self._atomic
                least = Demand.COUNT if is_map else Demand.NODES
                return self._focused(left, least, self._visit(right, Demand.NODES, demands), demands)
            case ast.Flwor(clauses, result):
                return self._bound(clauses, self._visit(result, passed_on, demands), demands)
            case ast.Quantified(_, clauses, condition):
                return self._bound(clauses, self._visit(condition, Demand.TRUTH, demands), demands)
            case ast.DirectElement():
                operands = list(_element_operands(node))
                # An element that takes attributes from its content is built from nodes, and not written as markup.
                is_built = any(isinstance(parent, ast.Enclosed) and _has_attributes(each) for parent, each in operands)
                content = Demand.NODES if is_built else Demand.COPY
                return self._visit_all(
                    ((each, content if isinstance(parent, ast.Enclosed) else Demand.TEXT) for parent, each in operands),
                    demands,
                )
            case ast.FunctionCall() | ast.FunctionRef():
                return self._call(node, passed_on, demands)
        results = set(map(id, outcomes(node) or ()))
        wanted = (
            (operand, passed_on if id(operand) in results else _demand_of(parent, operand))
            for parent, operand in subexpressions(node)
        )
        uses = self._visit_all(wanted, demands)
        return {**uses, None: Demand.NODES} if isinstance(node, ast.Lookup) and node.base is None else uses

    def _visit_all(self, operands: Iterable[tuple[ast.Expr, Demand]], demands: Demands) -> _Uses:
        uses: _Uses = {}
        for operand, demand in operands:
            _merge(uses, self._visit(operand, demand, demands))
        return uses

    def _focused(self, items: ast.Expr, least: Demand, uses: _Uses, demands: Demands) -> _Uses:
        """Visits the expression that supplies the focus for these uses."""
        return _merge(uses, self._visit(items, max(least, uses.pop(None, least)), demands))

    def _bound(self, clauses: Sequence[ast.Clause], uses: _Uses, demands: Demands) -> _Uses:
        """Visits the clauses that precede these uses. A variable of another kind of clause counts as still free."""
        for clause in reversed(clauses):
            if isinstance(clause, ast.ForClause | ast.LetClause):
                demand = uses.pop(clause.variable.name.expanded, Demand.COUNT)
                value = clause.source if isinstance(clause, ast.ForClause) else clause.value
                operands = [(value, max(demand, Demand.COPY) if clause.variable.type else demand)]
            else:
                operands = [(operand, _demand_of(parent, operand)) for parent, operand in subexpressions(clause)]
            if isinstance(clause, ast.GroupByClause):
                _merge(uses, {key.variable.name.expanded: Demand.TEXT for key in clause.keys})
            _merge(uses, self._visit_all(operands, demands))
        return uses

    def _call(self, node: ast.FunctionCall | ast.FunctionRef, demand: Demand, demands: Demands) -> _Uses:
        function = self._effects.symbols.function(node)
        arguments = node.arguments if isinstance(node, ast.FunctionCall) else ()
        is_call = isinstance(node, ast.FunctionCall) and not is_partial(node)
        if not is_call:
            wanted = [Demand.NODES] * len(arguments)
        elif isinstance(function, Builtin):
            wanted = _argument_demands(function, len(arguments))
        elif isinstance(function, ast.FunctionDecl) and self._effects.is_recursive(function):
            wanted = [_converted(each.type, Demand.NODES) for each in function.parameters]
        elif isinstance(function, ast.FunctionDecl):
            _, wanted = self.in_function(function, demand)
        else:
            wanted = [Demand.TEXT]
        uses = self._visit_all(zip(arguments, wanted, strict=True), demands)
        if isinstance(function, Builtin) and function.focus_use & (FocusUse.ITEM | FocusUse.ROOT):
            explicit = is_call and function.context and functions.lookup(*node.name.expanded, node.arity + 1)
            _merge(uses, {None: _argument_demands(explicit, node.arity + 1)[-1] if explicit else Demand.NODES})
        return uses


def _argument_demands(builtin: Builtin, arity: int) -> list[Demand]:
    return [Demand.TEXT if type.startswith("xs:") else builtin.demand for type in builtin.parameter_types(arity)]


def _demand_of(parent: ast.Node, operand: ast.Expr) -> Demand:
    """Returns the demand of an expression or a clause on an operand that it does not pass on."""
    match parent:
        case ast.Comparison(operator):
            return Demand.NODES if operator in ("is", "<<", ">>") else Demand.TEXT
        case ast.EnqueueExpr(message):
            return Demand.COPY if operand is message else Demand.TEXT
        case ast.ComputedNode(kind, _, content):
            return Demand.NODES if operand is content and kind in ("element", "document") else Demand.TEXT
        case ast.MapEntry(key) | ast.Lookup(_, key) if operand is key:
            return Demand.TEXT
    if isinstance(parent, _ATOMIZING):
        return Demand.TEXT
    return Demand.TRUTH if isinstance(parent, _TESTING) else Demand.NODES


def _element_operands(element: ast.DirectElement) -> Iterator[tuple[ast.Node, ast.Expr]]:
    """Yields the expressions in an element and in the elements that are written directly inside it."""
    for parent, operand in subexpressions(element):
        if parent is element and isinstance(operand, ast.DirectElement):
            yield from _element_operands(operand)
        else:
            yield parent, operand


def _has_attributes(node: ast.Expr) -> bool:
    """Whether the tree shows that an expression may give attributes."""
    match node:
        case ast.Path(_, last) | ast.SimpleMap(_, last) | ast.Filter(last):
            return _has_attributes(last)
        case ast.Step("attribute") | ast.ComputedNode("attribute"):
            return True
    return any(map(_has_attributes, outcomes(node) or ()))


def _converted(type: ast.SequenceType | None, demand: Demand | None) -> Demand:
    """Returns the demand on a value that is converted to a type, given the demand on the converted value."""
    if type is None:
        return demand or Demand.COUNT
    return Demand.TEXT if isinstance(type.item, ast.AtomicType) else max(demand or Demand.COPY, Demand.COPY)


def _merge(uses: _Uses, more: _Uses) -> _Uses:
    for key, demand in more.items():
        uses[key] = max(demand, uses.get(key, demand))
    return uses
