"""Writes a delta rule: a generator with one loop over the changed rows, and one for each look-up that follows."""

from collections.abc import Container, Sequence

from dqlang.compiler.python.code import NONE, Code, Identifier, called, joined, py
from dqlang.compiler.python.statements import Assign, Continue, Evaluate, For, If, Unpack
from dqlang.compiler.python.writer import MAX_DEPTH, Writer
from dqlang.compiler.views.bodies import Hint, JoinAtom, JoinBody
from dqlang.compiler.views.cell_tests import can_join
from dqlang.compiler.views.evaluations import ClauseEvaluations, row_of
from dqlang.compiler.views.join_order import JoinStep
from dqlang.compiler.views.operands import Operand, variable_of
from dqlang.errors import XQueryError
from dqlang.semantics.scopes import VariableKey
from dqlang.tables import keys
from dqlang.tables.schema import ColumnType, TableKind
from dqlang.views import key_tables, steps
from dqlang.views.access import VALUE, AccessPath

_UNUSED = Identifier("_")
ComputedKeys = list[tuple[int, tuple[Hint, ...]]]
"""For each key table of a clause, its atom and the equations whose values it hashes."""


class DeltaRuleWriter:
    """A delta rule writer writes one rule. A test that fails goes on with the next round of the innermost loop."""

    def __init__(
        self,
        w: Writer,
        body: JoinBody,
        evaluations: ClauseEvaluations,
        label: tuple[str, int],
        recursive: Container[str],
        computed_keys: ComputedKeys,
    ) -> None:
        """`label` is the view, and the clause's number in its stratum. `recursive` is empty without recursion.

        The writers of a clause share `computed_keys`, to which each adds those that its rule needs.
        """
        self._computed_keys = computed_keys
        self._w = w
        self._body = body
        self._evaluations = evaluations
        self._label = label
        self._recursive = recursive
        self.readers: dict[tuple[int, AccessPath], Code] = {}
        self.look_ups: list[tuple[JoinAtom, AccessPath]] = []
        """In the order in which the rule makes them."""
        self._cells: dict[VariableKey, Code] = {}
        self._rows: dict[int, Code] = {}
        """By atom."""
        self._keys: dict[tuple[int, int], Code] = {}
        """By atom and column, the arguments that have been computed."""
        self._errors: list[Code] = []
        """The results that may be errors."""
        self._guards = list(body.guards)
        self._equations = list(body.equations)
        self._negated = {number: atom for number, atom in enumerate(body.atoms) if atom.is_negated}
        self._uncompared: list[tuple[int, int]] = []
        """The atoms and columns whose cells have yet to be compared with their arguments."""
        self._weight: Code = NONE
        self._rank: Code | None = None

    def write(self, driver: int | None, order: Sequence[JoinStep]) -> Identifier:
        w = self._w
        with w.function(2, w.name("delta")) as function:
            changes, readers = function.parameters
            start = w.hole()
            self._drive(driver, changes)
            self._join(order)
            if self.readers:
                with w.inside(start):
                    w.add(Unpack(list(self.readers.values()), readers))
        return function.name

    def write_keys(self, number: int, computed: tuple[Hint, ...]) -> Identifier:
        """Writes a key rule instead of a delta rule."""
        w = self._w
        with w.function(1, w.name("keys")) as function:
            w.current = w.add(For((row := w.local(), function.parameters[0])))
            self._bind(number, self._body.atoms[number], row, ())
            self._test_guards()
            cells = [w.let(self._value_of(hint)) for hint in computed]
            for cell in cells:
                self._skip_if(py("{} == {}", cell, w.constant(keys.NO_CELL)))
            w.add(Evaluate(py("yield ({}, *{})", w.call(key_tables.key_hash, *cells), row)))
        return function.name

    def _drive(self, number: int | None, changes: Code) -> None:
        w = self._w
        row, value = w.local(), w.local()
        w.current = w.add(For((py("{}, {}", row, value), changes)))
        self._weight = value
        if number is not None:
            atom = self._body.atoms[number]
            if atom.table.name in self._recursive:
                self._weight, self._rank = py("ev.sign"), value
            self._negated.pop(number, None)
            self._bind(number, atom, row, ())
        self._test_what_is_bound()

    def _join(self, order: Sequence[JoinStep]) -> None:
        w = self._w
        for place, step in enumerate(order):
            cells = {column: self._key(step.number, column, key) for column, key in step.keys.items()}
            if step.is_point and all(key.is_total for key in step.keys.values()):
                row = w.let(row_of(list(cells.values())))
                value: Code | None = w.let(called(self._reader(step.number, VALUE), row))
                self._skip_if(py("{} is None", value or NONE))
                self._joined(step, step.path, row, value)
            elif w.current.depth > MAX_DEPTH:  # Python nests at most 20 loops in a function.
                with w.function(name=w.name("delta")) as function:
                    self._loop(step, cells)
                    self._join(order[place + 1 :])
                w.add(Evaluate(py("yield from {}", function.call())))
                return
            else:
                self._loop(step, cells)
        self._yield_match()

    def _loop(self, step: JoinStep, cells: dict[int, Code]) -> None:
        w, path, key = self._w, step.path, row_of(list(cells.values()))
        if step.computed:
            if (computed := (step.number, step.computed)) not in self._computed_keys:
                self._computed_keys.append(computed)
            path = path._replace(key_table=self._computed_keys.index(computed) + 1)
            hashed = w.call(key_tables.key_hash, *(self._cells[variable] for variable, _ in step.computed))
            rows = w.call(key_tables.rows_by_hash, self._reader(step.number, path), hashed, key)
        else:
            rows = called(self._reader(step.number, path), key)
        if failing := [cells[column] for column, key in step.keys.items() if not key.is_total]:
            wider = step.without_failing_keys()
            others = called(self._reader(step.number, wider.path), row_of([cells[column] for column in wider.keys]))
            rows = py("{} if {} else ev.failing_rows({})", rows, _are_cells(failing), others)
        w.current = w.add(For((row := w.local(), rows)))
        self._joined(step, path, row, None)

    def _joined(self, step: JoinStep, path: AccessPath, row: Code, value: Code | None) -> None:
        w, atom = self._w, step.atom
        self.look_ups.append((atom, path))
        self._bind(step.number, atom, row, {column for column, key in step.keys.items() if key.is_total})
        self._test_what_is_bound()
        if atom.table.name in self._recursive:
            rank = w.variable(py("{}[0]", value or called(self._reader(step.number, VALUE), row)))
            if self._rank:
                w.add_if(py("{} < {}", rank, self._rank), Assign(rank, self._rank))
            self._rank = rank
        elif atom.table.kind is TableKind.HISTORY:
            self._weight = w.let(py("{} * {}", self._weight, value or called(self._reader(step.number, VALUE), row)))
            if sum(each.table.kind is TableKind.HISTORY for each in self._body.atoms) > 2:
                w.fail_if(py("abs({}) > {}", self._weight, steps.MAX_COPIES), steps.StepOverflow)

    def _bind(self, number: int, atom: JoinAtom, row: Code, looked_up: Container[int]) -> None:
        """Takes the cells of a row, or of the key that drives a negated atom."""
        w, variables = self._w, self._body.variables
        if not atom.is_negated:
            self._rows[number] = row
        is_settled = {
            column: column in looked_up and (key in self._cells or column in atom.arguments)
            for column, key in atom.variables.items()
        }
        cells = {column: w.local() for column, settled in is_settled.items() if not settled or column in atom.arguments}
        if cells:
            columns = atom.variables if atom.is_negated else range(len(atom.columns))
            w.add(Unpack([cells.get(column, _UNUSED) for column in columns], row))
        for column, cell in cells.items():
            key = atom.variables[column]
            if key in self._cells:
                self._skip_if(py("{} != {}", cell, self._cells[key]))
                continue
            self._cells[key] = cell
            if column in atom.arguments:
                self._uncompared += [] if is_settled[column] else [(number, column)]
                continue
            is_optional = atom.columns[column].is_optional
            if atom.is_negated or key in self._body.joined or (is_optional and not variables[key].is_optional):
                for test in can_join(w, cell, variables[key].type, is_optional):
                    self._skip_if(py("not {}", test))
            if variables[key].type is ColumnType.INTEGER and atom.columns[column].type is ColumnType.DECIMAL:
                self._skip_if(py('"." in {}', cell))

    def _test_guards(self) -> None:
        for guard in [guard for guard in self._guards if guard.variables <= self._cells.keys()]:
            self._guards.remove(guard)
            if not (test := self._evaluations.test(guard, self._cells)):
                self._errors.append(test := self._w.let(self._evaluations.truth(guard, self._cells)))
            self._skip_if(py("not ({})", test))

    def _test_what_is_bound(self) -> None:
        bound = self._cells.keys()
        self._test_guards()
        for hint in [hint for hint in self._equations if hint[0] in bound and hint[1].variables <= bound]:
            self._equations.remove(hint)
            key = self._w.let(self._value_of(hint))
            self._skip_if(joined(" and ", [py("{} != {}", self._cells[hint[0]], key), _are_cells([key])]))
        for number, column in list(self._uncompared):
            if self._body.atoms[number].arguments[column].variables <= bound:
                self._uncompared.remove((number, column))
                self._compare(number, column)
        for number in [number for number, atom in self._negated.items() if atom.needs() <= bound]:
            self._test_absence(number, self._negated.pop(number))

    def _value_of(self, hint: Hint) -> Code:
        """The cell that the variable must have, or an error."""
        variable, operand = hint
        return self._evaluations.key(operand, self._body.variables[variable].type, self._cells)

    def _compare(self, number: int, column: int) -> None:
        atom = self._body.atoms[number]
        argument, cell = atom.arguments[column], self._cells[atom.variables[column]]
        key = self._key(number, column, argument)
        if column in atom.doubles and not atom.is_negated:
            cell = self._w.call(keys.promoted, cell)
        # A failed argument leaves a match to fail, whatever a negated atom has gained or lost.
        may_fail = not (argument.is_total or atom.is_negated)
        self._skip_if(joined(" and ", [py("{} != {}", cell, key), *([_are_cells([key])] if may_fail else [])]))

    def _test_absence(self, number: int, atom: JoinAtom) -> None:
        self.look_ups.append((atom, negation_path(atom)))
        cells, tests = list[Code](), list[Code]()
        for column, key in atom.variables.items():
            if argument := atom.arguments.get(column):
                cells.append(self._key(number, column, argument))
                tests += [] if argument.is_total else [_are_cells(cells[-1:])]
            else:
                variable = self._body.variables[key]
                cells.append(self._cells[key])
                tests += can_join(self._w, cells[-1], variable.type, variable.is_optional)
        if len(cells) == len(atom.columns) and not atom.doubles:
            found = py("{} is not None", called(self._reader(number, VALUE), row_of(cells)))
        else:
            found = py("any({})", called(self._reader(number, negation_path(atom)), row_of(cells)))
        self._skip_if(joined(" and ", [*tests, found]))

    def _key(self, number: int, column: int, operand: Operand) -> Code:
        """The cell that a column must have, or an error."""
        w, atom = self._w, self._body.atoms[number]
        if (number, column) in self._keys:
            return self._keys[number, column]
        variable, column_type = variable_of(operand.value, self._body.variables), atom.columns[column].type
        if variable and (keys.cell_type(variable.type) is keys.cell_type(column_type) or operand.promotes(column_type)):
            key = self._cells[variable.name.expanded]
            if atom.variables[column] != variable.name.expanded:
                for test in can_join(w, key, variable.type, variable.is_optional):
                    key = py("{} if {} else {}", key, test, w.constant(keys.NO_CELL))
        else:
            key = self._evaluations.key(operand, column_type, self._cells)
        key = self._keys[number, column] = w.let(key)
        if not operand.is_total and column in atom.arguments:  # An equation fails in its turn among the conditions.
            self._errors.append(key)
        return key

    def _yield_match(self) -> None:
        w = self._w
        if (cells := self._evaluations.copied_row(self._cells)) is None:
            row: Code = w.let(self._evaluations.row(self._cells))
            self._skip_if(py("{} is None", row))
            self._errors.append(row)
        else:
            row = row_of(cells)
            if is_too_large := self._evaluations.is_too_large(cells):
                self._fail_if(is_too_large, w.call(steps.row_too_large, w.constant(w.position)))
        for result in self._errors:
            self._fail_if(py("{}.__class__ is {}", result, w.helper(XQueryError)), result)
        rank = [self._rank or py("0")] if self._recursive else []
        w.add(Evaluate(py("yield {}", joined(", ", [row, self._weight, *rank]))))

    def _fail_if(self, test: Code, error: Code) -> None:
        w, (view, clause) = self._w, self._label
        match = row_of([py("{}", clause), *(row for _, row in sorted(self._rows.items()))])
        with w.block(If(test)):
            w.add(Evaluate(py("ev.fail({}, {}, {}, {})", w.constant(view), match, error, self._weight)))
            w.add(Continue())

    def _reader(self, number: int, path: AccessPath) -> Code:
        if (number, path) not in self.readers:
            self.readers[number, path] = self._w.local()
        return self.readers[number, path]

    def _skip_if(self, test: Code) -> None:
        self._w.add_if(test, Continue())


def negation_path(atom: JoinAtom) -> AccessPath:
    return AccessPath(tuple(atom.variables), atom.doubles)


def _are_cells(results: Sequence[Code]) -> Code:
    return joined(" and ", [py("{}.__class__ is str", result) for result in results])
