"""Compiles FLWOR and quantified expressions. Each clause is written inside the loops of those before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dqlang import ast
from dqlang.compiler.core.conversions import checked, condition, exists, single_atomic
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.expressions.late_lets import with_late_lets
from dqlang.compiler.python.code import NONE, Code, Identifier, boolean, commas, py
from dqlang.compiler.python.statements import For, If, Return
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Loop, Result, append, check_time, collected, counter, each
from dqlang.compiler.values.forms import NOTHING, Value, computed, sequence
from dqlang.compiler.values.types import Type
from dqlang.runtime import tuples
from dqlang.semantics.declared_types import sequence_type
from dqlang.semantics.scopes import VariableKey, free_variables

_UNUSED = Identifier("_")
_ROUNDS = types.many([tuple])


@compiles(ast.Flwor)
def _flwor(scope: Scope, node: ast.Flwor) -> Result:
    node = with_late_lets(node)
    w, stream = scope.w, _Stream(scope)
    with w.inside(stream.home):
        for index, clause in enumerate(node.clauses):
            w.position = clause.position
            stream.add(clause, [*node.clauses[index:], node.result])
        result = stream.scope.result(node.result)
        hole = w.current
    return Loop(stream.start, hole, NOTHING, stream.rounds).giving(w, result)


@compiles(ast.Quantified)
def _quantified(scope: Scope, node: ast.Quantified) -> Value:
    """Searches for a binding that decides the result."""
    is_some = node.quantifier == "some"
    test = node.condition if is_some else ast.FunctionCall(ast.Name(ast.FN, "not"), (node.condition,))
    search = ast.Flwor((*node.bindings, ast.WhereClause(test, position=node.position)), ast.Literal(1))
    found = exists(scope.w, scope.result(search))
    return computed(scope.w, found if is_some else py("not ({})", found), types.BOOLEAN)


class _Stream:
    """The tuple stream of the clauses so far. Its variables are bound in the writer's current block."""

    def __init__(self, scope: Scope) -> None:
        self._w = scope.w
        self.scope = scope
        self.start, self.home = self._w.hole(), self._w.hole()
        self.rounds = _ROUNDS.item
        """How often the writer's place is reached."""
        self._bound: dict[VariableKey, None] = {}

    def add(self, clause: ast.Clause, rest: Sequence[ast.Node]) -> None:
        """`rest` is the clause and all that follows it."""
        w = self._w
        if w.too_deep and w.current is not self.home:
            self._start_anew(rest, [], lambda rows: rows)
        match clause:
            case ast.ForClause():
                self._for(clause)
            case ast.LetClause(variable, value):
                self._bind(variable, self.scope.value(value))
            case ast.WhereClause(test):
                w.current = w.add(If(condition(self.scope, test)))
                self.rounds = self.rounds.or_empty
            case ast.CountClause(name):
                count = counter(w, Loop(self.start, w.current, NOTHING, self.rounds))
                self._bind(ast.Variable(name), Value.of(count, types.INTEGER))
            case ast.OrderByClause():
                self._order(clause, rest)
            case ast.GroupByClause():
                self._group(clause, rest)
            case ast.WindowClause():
                self._window(clause)

    def _bind(self, variable: ast.Variable, value: Value) -> None:
        if variable.type:
            value = checked(self._w, value, sequence_type(variable.type), f"the variable ${variable.name}")
        self.scope = self.scope.binding(variable.name, value)
        self._bound[variable.name.expanded] = None

    def _loop_over(self, names: Sequence[Code], iterable: Code) -> None:
        self._w.current = self._w.add(For((py("{},", commas(names)), iterable)))
        self.rounds = _ROUNDS
        check_time(self._w)

    def _for(self, clause: ast.ForClause) -> None:
        w, source = self._w, self.scope.result(clause.source)
        position: Code
        if clause.allowing_empty:
            items, position, item = collected(w, source), w.local(), w.local()
            self._loop_over([position, item], w.call(tuples.numbered_or_empty, sequence(w, items)))
            self._bind(clause.variable, Value.of(item, items.type.item.or_empty))
        else:
            loop = each(w, source, timed=True)
            position = counter(w, loop) if clause.at else NONE
            w.current, self.rounds = loop.hole, self.rounds.for_each(source.type.of([tuple]))
            self._bind(clause.variable, loop.item)
        if clause.at:
            self._bind(ast.Variable(clause.at), Value.of(position, types.INTEGER))

    def _live(self, rest: Sequence[ast.Node]) -> dict[VariableKey, Value]:
        mentioned = free_variables(*rest)
        return {key: self.scope.variables[key] for key in self._bound if key in mentioned}

    def _rows(self, columns: Sequence[Code]) -> Code:
        """Gathers the stream in a list, and leaves its loops."""
        w = self._w
        with w.inside(self.start):
            rows = w.variable(py("[]"))
        append(w, rows, py("({},)", commas([*columns, NONE])))
        w.current = self.home
        return rows

    def _rebind(self, types_by_key: dict[VariableKey, Type], skipped: int, iterable: Code) -> None:
        """Starts a loop over rows whose columns, after the first few, hold these variables."""
        names = {key: self._w.local() for key in types_by_key}
        self._loop_over([*[_UNUSED] * skipped, *names.values(), _UNUSED], iterable)
        values = {key: Value.of(names[key], type) for key, type in types_by_key.items()}
        self.scope = replace(self.scope, variables={**self.scope.variables, **values})

    def _start_anew(self, rest: Sequence[ast.Node], keys: Sequence[Code], arrange: Callable[[Code], Code]) -> None:
        live = self._live(rest)
        rows = self._rows([*keys, *(value.code for value in live.values())])
        self._rebind({key: value.type for key, value in live.items()}, len(keys), arrange(rows))

    def _order(self, clause: ast.OrderByClause, rest: Sequence[ast.Node]) -> None:
        w, prolog = self._w, self.scope.prolog
        keys = [w.let(single_atomic(self.scope, key.value, "a key of order by").code) for key in clause.keys]
        orders = [
            tuples.Ordering(
                prolog.collation(key.collation),
                key.descending,
                key.empty == "greatest" if key.empty else prolog.empty_greatest,
            )
            for key in clause.keys
        ]
        self._start_anew(rest[1:], keys, lambda rows: w.call(tuples.ordered, rows, w.constant(orders)))

    def _group(self, clause: ast.GroupByClause, rest: Sequence[ast.Node]) -> None:
        w = self._w
        for key in clause.keys:
            if key.value:
                self._bind(key.variable, single_atomic(self.scope, key.value, "a key of group by"))
        keys: dict[VariableKey, Value] = {}
        collations = {}
        for key in clause.keys:
            name = key.variable.name
            keys[name.expanded] = single_atomic(self.scope, ast.VariableRef(name), "a key of group by")
            collations[name.expanded] = self.scope.prolog.collation(key.collation)
        others = {key: value for key, value in self._live(rest[1:]).items() if key not in keys}
        rows = self._rows([*(key.code for key in keys.values()), *(sequence(w, value) for value in others.values())])
        columns = {key: value.type for key, value in keys.items()}
        columns |= {key: types.many(value.type.classes) for key, value in others.items()}
        self._rebind(columns, 0, w.call(tuples.grouped, rows, w.constant(list(collations.values()))))

    def _window(self, clause: ast.WindowClause) -> None:
        w, outer = self._w, self.scope
        conditions = [clause.start, clause.end] if clause.end else [clause.start]
        source = outer.value(clause.source)
        items, item_type = w.let(sequence(w, source)), source.type.item

        def bind_at(indexes: Sequence[Code]) -> None:
            for each_condition, index in zip(conditions, indexes, strict=False):
                self._bind_around(each_condition, items, index, item_type)

        tests = []
        for count, each_condition in enumerate(conditions, 1):
            with w.function(count) as function:
                check_time(w)
                bind_at(function.parameters)
                w.add(Return(condition(self.scope, each_condition.when)))
            tests.append(py("lambda *at: {}", function.call(py("*at"))))
            self.scope = outer
        first, last = w.local(), w.local()
        settings = (py("len({})", items), boolean(clause.sliding), boolean(clause.only_end))
        self._loop_over([first, last], w.call(tuples.windows, *settings, *tests))
        bind_at([first, last])
        self._bind(clause.variable, computed(w, py("{}[{}:{} + 1]", items, first, last), replace(item_type, many=True)))

    def _bind_around(self, at: ast.WindowCondition, items: Code, index: Code, item: Type) -> None:
        for name, code, type in (
            (at.item, py("{}[{}]", items, index), item),
            (at.at, py("{} + 1", index), types.INTEGER),
            (at.previous, py("{}[{} - 1] if {} else None", items, index, index), item.or_empty),
            (at.next, py("{}[{} + 1] if {} + 1 < len({}) else None", items, index, index, items), item.or_empty),
        ):
            if name:
                self._bind(ast.Variable(name), computed(self._w, code, type))
