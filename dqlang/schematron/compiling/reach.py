"""Works out what the value of an expression depends on, and so for which nodes it is the same."""

from collections.abc import Iterable
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.compiler.paths.paths import segments_of
from dqlang.functions.traits import Dependency
from dqlang.schematron.compiling.nodes import PARENT, Lifetime, Shared
from dqlang.semantics.effects import EffectAnalysis, Effects, node_effects
from dqlang.semantics.scopes import VariableKey, referenced_variable, scoped_children

WHOLE_DOCUMENT = 1_000_000
CONSTANT = WHOLE_DOCUMENT + 1


class Reach(NamedTuple):
    """A reach says what an expression depends on."""

    level: int
    """It has one value for all context nodes whose ancestor at this distance is the same. So 0 says nothing."""
    variables: frozenset[VariableKey] = frozenset()
    """The variables that it uses and does not bind. The level holds only if none of them is a local one."""
    is_repeatable: bool = True
    uses_document: bool = False
    """Whether it depends on the document in another way than through its focus."""


class ReachAnalysis:
    """Computes the reach of expressions, each once."""

    def __init__(self, effects: EffectAnalysis) -> None:
        self._effects = effects
        self._known: dict[int, tuple[ast.Node, Reach]] = {}
        """By the identity of the node, which is held so that no other can take it."""

    def of(self, node: ast.Node) -> Reach:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._compute(node)
        return self._known[id(node)][1]

    def _compute(self, node: ast.Node) -> Reach:
        match node:
            case ast.Literal() | ast.Name() | ast.NameTest():
                return Reach(CONSTANT)
            case ast.ContextItem() | ast.Root() | ast.Lookup(None):
                return _joined([Reach(0), *map(self.of, ast.children(node))])
            case ast.Step(axis, _, predicates):
                return _joined([Reach(int(axis in ("parent", "ancestor"))), *map(self._under_own_focus, predicates)])
            case ast.Path(left, right) if right == PARENT and all(segment == PARENT for segment in segments_of(node)):
                return Reach(self.of(left).level + 1)
            case ast.Path(left, right) | ast.SimpleMap(left, right) | ast.Filter(left, right):
                return _joined([self.of(left), self._under_own_focus(right)])
            case Shared(definition, None):
                return _without_focus(definition.lifetime is Lifetime.RULE_SET)
        parts, bound = [self._own(node)], set[VariableKey]()
        for child, names in scoped_children(node):
            bound.update(name.expanded for name in names)
            reach = self.of(child)
            parts.append(reach._replace(variables=reach.variables - bound) if bound else reach)
        return _joined(parts)

    def _under_own_focus(self, node: ast.Expr) -> Reach:
        """The reach of a predicate or a later step."""
        reach = self.of(node)
        return reach._replace(level=WHOLE_DOCUMENT if reach.uses_document else CONSTANT)

    def _own(self, node: ast.Node) -> Reach:
        symbols = self._effects.symbols
        if name := referenced_variable(node):
            variable = symbols.variables.get(name.expanded)
            is_constant = variable is None or self._effects.of(variable).is_constant
            return _without_focus(is_constant)._replace(variables=frozenset([name.expanded]))
        if isinstance(node, ast.FunctionCall | ast.FunctionRef):
            if (builtin := functions.builtin_of(node)) and builtin.focus_use:
                return _of_effects(node_effects(node))._replace(level=0)
            if isinstance(function := symbols.function(node), ast.FunctionDecl):
                return _of_effects(node_effects(node) | self._effects.of(function))
        return _of_effects(node_effects(node))


def _of_effects(effects: Effects) -> Reach:
    return _without_focus(effects.is_constant)._replace(is_repeatable=not effects.depends & Dependency.UNREPEATABLE)


def _without_focus(is_constant: bool) -> Reach:
    return Reach(CONSTANT if is_constant else WHOLE_DOCUMENT, uses_document=not is_constant)


def _joined(parts: Iterable[Reach]) -> Reach:
    levels, variables, repeatable, uses_document = zip(*parts, strict=True)
    return Reach(min(levels), frozenset().union(*variables), all(repeatable), any(uses_document))
