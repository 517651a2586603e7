"""Plans a delta rule: starts from the changed atom, and goes on with the atom that the bound variables narrow most."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.views.bodies import Hint, JoinAtom, JoinBody
from dqlang.compiler.views.operands import Operand
from dqlang.semantics.scopes import VariableKey
from dqlang.views.access import AccessPath


class JoinStep(NamedTuple):
    """A join step looks up the rows of a positive atom."""

    number: int
    atom: JoinAtom
    keys: Mapping[int, Operand]
    """By column, in their order."""
    computed: tuple[Hint, ...] = ()
    """The bound variables that equal expressions over the atom's own. A key table finds the rows by these."""

    @property
    def path(self) -> AccessPath:
        columns = self.atom.columns
        doubles = (place for place, key in self.keys.items() if key.promotes(columns[place].type))
        return AccessPath(tuple(self.keys), tuple(doubles))

    @property
    def is_point(self) -> bool:
        """Whether the keys are a whole row."""
        return len(self.keys) == len(self.atom.columns) and not self.path.doubles

    def without_failing_keys(self) -> "JoinStep":
        """The look-up that finds the failed matches if a key cannot be computed."""
        return self._replace(keys={place: key for place, key in self.keys.items() if key.is_total})


def join_order(body: JoinBody, driver: int | None, recursive: Container[str]) -> list[JoinStep]:
    """Orders the positive atoms other than the driver. Negated ones are tested as soon as they can be."""
    waiting = {number: atom for number, atom in enumerate(body.atoms) if not atom.is_negated and number != driver}
    hints, bound, steps = list(body.hints), set[VariableKey](), list[JoinStep]()
    joined = None if driver is None else body.atoms[driver]
    while True:
        if joined:
            bound.update(joined.variables.values())
            hints += joined.hints
        if not waiting:
            return steps
        solved = _solved(hints, bound)
        plain = (JoinStep(number, atom, _keys(atom, body, bound, solved)) for number, atom in waiting.items())
        known = [hint for hint in hints if hint[0] in bound and not hint[1].variables <= bound]
        candidates = (_with_computed_keys(step, known, body, recursive) for step in plain) if known else plain
        steps.append(best := max(candidates, key=lambda step: _merit(step, recursive)))
        joined = waiting.pop(best.number)


def _solved(hints: list[Hint], bound: set[VariableKey]) -> dict[VariableKey, Operand]:
    """The first hint for a variable counts, but one that cannot fail goes before all that can."""
    usable = [hint for hint in reversed(hints) if hint[1].variables <= bound]
    return dict(sorted(usable, key=lambda hint: hint[1].is_total))


def _with_computed_keys(step: JoinStep, hints: list[Hint], body: JoinBody, recursive: Container[str]) -> JoinStep:
    """Takes the hints for bound variables, and keeps those that narrow the step beyond its columns."""
    atom = step.atom
    if atom.table.name in recursive or step.path.doubles or not all(key.is_total for key in step.keys.values()):
        return step
    own, looked_up = set(atom.variables.values()), {atom.variables[column] for column in step.keys}
    computed = (
        (key, operand)
        for key, operand in hints
        if operand.variables <= own and operand.variables - looked_up and not operand.promotes(body.variables[key].type)
    )
    return step._replace(computed=tuple(computed))


def _keys(
    atom: JoinAtom, body: JoinBody, bound: set[VariableKey], solved: Mapping[VariableKey, Operand]
) -> dict[int, Operand]:
    keys = {}
    for place, key in atom.variables.items():
        if argument := atom.arguments.get(place):
            if argument.variables <= bound:
                keys[place] = argument
        elif key in bound:
            variable = body.variables[key]
            keys[place] = Operand(ast.VariableRef(variable.name), variable.type, frozenset([key]), True)
        elif key in solved:
            keys[place] = solved[key]
    return keys


def _merit(step: JoinStep, recursive: Container[str]) -> tuple[int, ...]:
    """Without statistics, an atom counts as narrow if it is connected, and has few columns left open.

    Among equals, an input comes before a recursive view, which is mostly the larger, and then the written order holds.
    """
    connected = sum(bool(key.variables) for key in step.keys.values())
    open_columns = len(step.atom.columns) - len(step.keys)
    return (
        step.is_point,
        connected > 0,
        bool(step.computed),
        bool(step.keys),
        -open_columns,
        connected,
        step.atom.table.name not in recursive,
    )
