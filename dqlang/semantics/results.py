"""Static facts about the result of an expression, as far as its tree shows them."""

from collections.abc import Iterator, Sequence

from dqlang import ast, functions
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import FocusUse
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.scopes import focus_use

_NEVER_NUMBERS = (ast.Comparison, ast.Logical, ast.Quantified, ast.InstanceOf, ast.Castable, ast.Step, ast.SetOperation)
_ATOMIC = (
    *(ast.Literal, ast.Logical, ast.Comparison, ast.Arithmetic, ast.Unary, ast.Concatenation, ast.RangeExpr),
    *(ast.InstanceOf, ast.Cast, ast.Castable, ast.StringConstructor, ast.Quantified),
)


def outcomes(node: ast.Node) -> list[ast.Expr] | None:
    """Returns the parts whose results an expression passes on unchanged, or `None` if it computes its own."""
    match node:
        case ast.SequenceExpr(items):
            return list(items)
        case ast.IfExpr(branches, otherwise):
            return [*(branch.result for branch in branches), otherwise]
        case ast.Switch(_, cases, default):
            return [*(case.result for case in cases), default]
        case ast.Typeswitch(_, type_cases, last):
            return [case.result for case in (*type_cases, last)]
        case ast.TryCatch(body, catches):
            return [body, *(catch.result for catch in catches)]
        case ast.Flwor(_, result) | ast.Ordered(_, result) | ast.Extension(_, ast.Expr() as result):
            return [result]
    return None


def subexpressions(parent: ast.Node) -> Iterator[tuple[ast.Node, ast.Expr]]:
    """Yields the outermost expressions inside a node, each after its parent, which may be a clause or a case."""
    for child in ast.children(parent):
        if isinstance(child, ast.Expr):
            yield parent, child
        else:
            yield from subexpressions(child)


def is_partial(call: ast.FunctionCall | ast.DynamicCall) -> bool:
    """Whether a call has placeholders, and so gives a function."""
    return any(isinstance(argument, ast.Placeholder) for argument in call.arguments)


def is_positional(predicate: ast.Expr) -> bool:
    """Whether a predicate may select by position."""
    last = predicate
    while isinstance(last, ast.Path):
        last = last.right
    builtin = functions.builtin_of(last) if isinstance(last, ast.FunctionCall) else None
    is_test = isinstance(last, _NEVER_NUMBERS) or (builtin is not None and builtin.returns == "xs:boolean")
    return not is_test or uses_position(predicate)


def uses_position(node: ast.Expr) -> bool:
    """Whether an expression uses the context position or the context size."""
    return bool(focus_use(node) & (FocusUse.POSITION | FocusUse.SIZE))


def stays_in_tree(node: ast.Expr) -> bool:
    """Whether an expression gives only nodes from the tree of its context item."""
    match node:
        case ast.Path(left, right) | ast.SetOperation(_, left, right):
            return stays_in_tree(left) and stays_in_tree(right)
        case ast.Filter(base):
            return stays_in_tree(base)
        case ast.SequenceExpr(items):
            return all(map(stays_in_tree, items))
    return isinstance(node, ast.Step | ast.ContextItem | ast.Root)


class AtomicResults:
    """Tells which expressions of a program give only atomic values. Each function is looked into once."""

    def __init__(self, effects: EffectAnalysis) -> None:
        self._effects = effects
        self._functions: dict[int, bool] = {}

    def __contains__(self, node: ast.Expr) -> bool:
        match node:
            case ast.Path(_, last) | ast.SimpleMap(_, last) | ast.Filter(last):
                parts: Sequence[ast.Expr] | None = (last,)
            case ast.FunctionCall() if not is_partial(node):
                function = self._effects.symbols.function(node)
                if isinstance(function, ast.FunctionDecl):
                    return self._returns_atomic(function)
                return function.returns.startswith("xs:") if isinstance(function, Builtin) else True
            case _:
                parts = outcomes(node)
        return isinstance(node, _ATOMIC) if parts is None else all(part in self for part in parts)

    def _returns_atomic(self, function: ast.FunctionDecl) -> bool:
        if function.returns:
            return isinstance(function.returns.item, ast.AtomicType)
        if id(function) not in self._functions:
            body = None if self._effects.is_recursive(function) else function.body
            self._functions[id(function)] = body is not None and body in self
        return self._functions[id(function)]
