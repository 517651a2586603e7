"""Compiles `if`, `switch`, `typeswitch` and `try`."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from dqlang import ast
from dqlang.compiler.core.conversions import condition, single_atomic
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import FALSE, TRUE, Code, joined, py
from dqlang.compiler.python.statements import Assign, Except, If, Raise, Try
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Exit, Flow, Result, alternatives, exits_of
from dqlang.compiler.values.forms import Value, fitted, from_sequence, sequence
from dqlang.errors import W3C_ERRORS, XQueryError
from dqlang.runtime import failures, sequences
from dqlang.semantics.declared_types import sequence_type

_Case = tuple[Callable[[], Code], Callable[[], Result]]
"""Writes a test and gives its outcome; writes a result."""


@compiles(ast.IfExpr)
def _conditional(scope: Scope, node: ast.IfExpr) -> Flow:
    def case(branch: ast.Branch) -> _Case:
        return lambda: condition(scope, branch.condition), lambda: scope.result(branch.result)

    return _first_that_holds(scope.w, map(case, node.branches), lambda: scope.result(node.otherwise))


@compiles(ast.Switch)
def _switch(scope: Scope, node: ast.Switch) -> Flow:
    w = scope.w
    operand = w.let(single_atomic(scope, node.operand, "the operand of switch").code)
    collation = w.constant(scope.prolog.static.collation())

    def matches(values: Iterable[ast.Expr]) -> Code:
        found = w.variable(FALSE)
        for value in values:
            with w.block(If(py("not {}", found))):
                candidate = single_atomic(scope, value, "a case of switch").code
                w.add(Assign(found, w.call(sequences.is_same_case, operand, candidate, collation)))
        return found

    def case(listed: ast.SwitchCase) -> _Case:
        return lambda: matches(listed.values), lambda: scope.result(listed.result)

    return _first_that_holds(w, map(case, node.cases), lambda: scope.result(node.default))


@compiles(ast.Typeswitch)
def _typeswitch(scope: Scope, node: ast.Typeswitch) -> Flow:
    w = scope.w
    operand = scope.value(node.operand)
    items = w.let(sequence(w, operand))

    def case(listed: ast.TypeCase) -> _Case:
        wanted = list(map(sequence_type, listed.types))

        def result() -> Result:
            if listed.variable is None:
                return scope.result(listed.result)
            bound = from_sequence(w, items, types.either(map(types.of_declared, wanted))) if wanted else operand
            return scope.binding(listed.variable, bound).result(listed.result)

        return lambda: joined(" or ", (py("{}.matches({})", w.constant(each), items) for each in wanted)), result

    return _first_that_holds(w, map(case, node.cases), case(node.default)[1])


def _first_that_holds(w: Writer, cases: Iterable[_Case], otherwise: Callable[[], Result]) -> Flow:
    """A flag stands in for `elif`, whose test could not take statements, and keeps a long chain flat."""
    start, is_open = w.hole(), w.variable(TRUE)
    branches: list[tuple[Result, tuple[Exit, ...]]] = []
    for test, write_result in cases:
        with w.block(If(is_open)) if branches else w.inside(w.hole()), w.block(If(test())):
            w.add(Assign(is_open, FALSE))
            branches.append((result := write_result(), exits_of(w, result)))
    with w.block(If(is_open)):
        branches.append((result := otherwise(), exits_of(w, result)))
    return alternatives(start, branches)


@compiles(ast.TryCatch)
def _try(scope: Scope, node: ast.TryCatch) -> Value:
    """Values leave only after the `try`, so that it catches nothing of their consumer's."""
    w = scope.w
    depth, target, error = w.variable(py("ev.depth")), w.local(), w.local()
    with w.block(Try()):
        outcomes = [(scope.value(node.body), w.hole())]
    with w.block(Except(w.helper(XQueryError), error)):
        w.add(Assign(py("ev.depth"), depth))
        tests = [[(test.uri, test.local) for test in catch.errors] for catch in node.catches]
        chosen = w.let(w.call(failures.handler_for, error, w.constant(tests)))
        w.add_if(py("{} is None", chosen), Raise())
        inner = _with_error_variables(scope, error)
        for number, catch in enumerate(node.catches):
            with w.block(If(py("{} == {}", chosen, number))):
                outcomes.append((inner.value(catch.result), w.hole()))
    type = types.either(value.type for value, _ in outcomes)
    for value, hole in outcomes:
        with w.inside(hole):
            w.add(Assign(target, fitted(w, value, type)))
    return Value.of(target, type)


def _with_error_variables(scope: Scope, error: Code) -> Scope:
    w = scope.w
    details = w.let(w.call(failures.details, error))
    variables = {
        (W3C_ERRORS, name): Value.of(py("{}[{}]", details, index), types.ANYTHING)
        for index, name in enumerate(failures.DETAILS)
    }
    return replace(scope, variables={**scope.variables, **variables})
