"""Compiles predicates, and the loop that gives an expression its focus."""

from dataclasses import replace

from dqlang import ast
from dqlang.compiler.core.conversions import truth
from dqlang.compiler.core.scope import FocusValues, Scope
from dqlang.compiler.history.chains import edge_selected_by
from dqlang.compiler.history.nodes import HistoryEdge
from dqlang.compiler.python.code import ONE, Code, py
from dqlang.compiler.python.statements import Assign, If
from dqlang.compiler.values.flows import Loop, Result, collected, counter, each, first, provided, retyped
from dqlang.compiler.values.forms import Value, from_sequence, is_present, item_at, sequence
from dqlang.functions.traits import FocusUse
from dqlang.runtime import sequences
from dqlang.semantics.results import is_positional
from dqlang.semantics.scopes import focus_use
from dqlang.xdm.atomic import NUMERIC_CLASSES


def focused_loop(scope: Scope, source: Result, uses: FocusUse) -> tuple[Loop, Scope]:
    """A loop over the source, and the scope inside it."""
    w, position, size = scope.w, ONE, ONE
    if source.type.many and FocusUse.SIZE in uses:
        source = collected(w, source)
        size = w.let(source.size())
    loop = each(w, source, timed=True)
    if source.type.many and FocusUse.POSITION in uses:
        position = counter(w, loop)
    return loop, scope.focused(FocusValues(loop.item, position, size))


def filtered(scope: Scope, source: Result, predicate: ast.Expr) -> Result:
    w, uses = scope.w, focus_use(predicate)
    if (edge := edge_selected_by(predicate)) is HistoryEdge.FIRST:
        return first(w, source)
    if edge is HistoryEdge.LAST:
        return item_at(w, collected(w, source), -1) if source.type.many else source
    if not uses & ~FocusUse.SIZE:
        return _by_one_test(scope, collected(w, source), predicate)
    loop, inner = focused_loop(scope, source, uses | (FocusUse.POSITION if is_positional(predicate) else FocusUse.NONE))
    with w.inside(loop.hole):
        kept = provided(w, _test(inner, inner.result(predicate)), loop.item)
    return retyped(loop.giving(w, kept), source.type.or_empty)


def _test(scope: Scope, outcome: Result) -> Code:
    w = scope.w
    if outcome.type.classes.isdisjoint(NUMERIC_CLASSES):
        return truth(w, outcome)
    return w.let(w.call(sequences.selects, sequence(w, collected(w, outcome)), scope.require_focus().position))


def _by_one_test(scope: Scope, source: Value, predicate: ast.Expr) -> Value:
    """A predicate that is the same for all items is evaluated once, so that `$items[$n]` takes no walk."""
    w = scope.w
    kept = w.variable(py("[]"))
    with w.block(If(is_present(source))):
        outcome = scope.focused(FocusValues(source, size=w.let(source.size()))).value(predicate)
        w.add(Assign(kept, w.call(sequences.selected, sequence(w, source), sequence(w, outcome))))
    is_number = outcome.type.within(NUMERIC_CLASSES)
    return from_sequence(w, kept, replace(source.type, optional=True, many=source.type.many and not is_number))
