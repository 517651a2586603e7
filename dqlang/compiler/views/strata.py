"""Compiles the views of a program, stratum by stratum."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

from dqlang.compiler.core.scope import Scope
from dqlang.compiler.core.unit import Unit
from dqlang.compiler.python.code import Identifier
from dqlang.compiler.views import explaining
from dqlang.compiler.views.bodies import JoinBody, join_body
from dqlang.compiler.views.delta_rules import ComputedKeys, DeltaRuleWriter, negation_path
from dqlang.compiler.views.evaluations import ClauseEvaluations, Output
from dqlang.compiler.views.join_order import join_order
from dqlang.semantics.canonical import closure, digest
from dqlang.semantics.tables import AggregateFunction, Table, ViewClause, ViewGroup
from dqlang.tables.schema import Column, TableKind
from dqlang.views.access import AccessPath
from dqlang.views.aggregates import AggregatePlan, GroupPlan
from dqlang.views.clauses import CompiledAtom, CompiledClause, DeltaRule, KeyRule
from dqlang.views.strata import CompiledStratum

_FUNCTIONS: dict[AggregateFunction, Literal["matches", "sum", "avg", "min", "max"]] = {
    AggregateFunction.COUNT: "matches",
    AggregateFunction.SUM: "sum",
    AggregateFunction.AVG: "avg",
    AggregateFunction.MIN: "min",
    AggregateFunction.MAX: "max",
}


class ViewCompiler:
    """A view compiler writes all delta rules into a unit's module. They can run once that has been loaded."""

    def __init__(self, unit: Unit, expression_seconds: float) -> None:
        self._unit = unit
        self._tables = unit.model.tables.tables
        self._seconds = expression_seconds
        self._unloaded: list[tuple[DeltaRule | KeyRule, Identifier]] = []
        self._strata = [self._stratum(stratum) for stratum in unit.model.tables.strata]

    def linked(self, function_named: Callable[[Identifier], Any]) -> list[CompiledStratum]:
        for rule, name in self._unloaded:
            rule.run = function_named(name)
        return self._strata

    def _stratum(self, stratum: ViewGroup) -> CompiledStratum:
        clauses, lines, groups = list[CompiledClause](), list[str](), None
        numbers = self._clause_numbers(stratum)
        for view in map(self._tables.__getitem__, stratum.names):
            for clause in view.clauses:
                scope = Scope(self._unit, self._unit.prolog(clause.declaration))
                body = join_body(clause, self._tables)
                lines.append(f"{clause.declaration.position}: a clause of {view.name}")
                with scope.w.at(clause.declaration.position):
                    outputs = _outputs(view, clause)
                    sources = _input_columns(outputs, body)
                    is_part_of_a_row = bool(sources) and (clause.is_aggregate or len(set(sources)) == len(sources))
                    evaluations = ClauseEvaluations(scope, body, outputs, may_be_too_large=not is_part_of_a_row)
                    clauses.append(self._clause(stratum, (view.name, numbers[len(clauses)]), body, evaluations, lines))
                if clause.is_aggregate:
                    groups = _group_plan(view, clause, sources)
                    lines += explaining.aggregate_lines(groups, body.atoms[0].table)
        lines += explaining.index_lines(path for clause in clauses for path in self._paths(clause))
        plan = (explaining.heading(stratum, groups), *(f"  {line}" for line in lines))
        ordered = tuple(clause for _, clause in sorted(zip(numbers, clauses, strict=True)))
        return CompiledStratum(stratum.names, stratum.inputs, ordered, groups, self._seconds, plan)

    def _clause_numbers(self, stratum: ViewGroup) -> list[int]:
        """Numbers the clauses by their content. Stored state has these numbers, and outlives a reordered source."""
        symbols = self._unit.model.symbols
        clauses = [clause.declaration for name in stratum.names for clause in self._tables[name].clauses]
        if len(clauses) == 1:
            return [0]
        digests = [digest(closure(symbols, clause, symbols.module_of(clause))) for clause in clauses]
        ranks = {place: rank for rank, place in enumerate(sorted(range(len(clauses)), key=digests.__getitem__))}
        return [ranks[place] for place in range(len(clauses))]

    def _clause(
        self,
        stratum: ViewGroup,
        label: tuple[str, int],
        body: JoinBody,
        evaluations: ClauseEvaluations,
        lines: list[str],
    ) -> CompiledClause:
        recursive = stratum.names if stratum.is_recursive else ()
        drivers: list[int | None] = [*range(len(body.atoms))]
        drivers += [None] if all(atom.is_negated for atom in body.atoms) else []
        rules, key_rules, computed_keys = [], list[KeyRule](), ComputedKeys()
        new_writer = partial(DeltaRuleWriter, self._unit.writer, body, evaluations, label, recursive, computed_keys)
        for driver in drivers:
            writer = new_writer()
            name = writer.write(driver, join_order(body, driver, recursive))
            rules.append(DeltaRule(tuple(writer.readers)))
            self._unloaded.append((rules[-1], name))
            lines += [] if driver is None else [f"  {explaining.rule_line(body.atoms[driver], writer.look_ups)}"]
        for atom, computed in computed_keys:
            key_rules.append(KeyRule(atom, f"keys{label[1]}-{len(key_rules)}"))
            self._unloaded.append((key_rules[-1], new_writer().write_keys(atom, computed)))
        atoms = (
            CompiledAtom(
                atom.table.name,
                len(atom.columns),
                is_weighted=atom.table.kind is TableKind.HISTORY,
                is_recursive=atom.table.name in recursive,
                negation=negation_path(atom) if atom.is_negated else None,
            )
            for atom in body.atoms
        )
        return CompiledClause(label[0], tuple(atoms), tuple(rules), tuple(key_rules))

    def _paths(self, clause: CompiledClause) -> Iterator[tuple[Table, AccessPath]]:
        for number, path in clause.reads():
            yield self._tables[clause.atoms[number].table], path


def _outputs(view: Table, clause: ViewClause) -> list[Output]:
    """The cells of the columns that are no aggregates, and then the values for those that are."""
    valued = [(term.value, term, column) for term, column in zip(clause.head, view.columns, strict=True) if term.value]
    plain = [Output(value, column) for value, term, column in valued if not term.aggregate]
    return plain + [Output(value, Column(each.name, term.type, True)) for value, term, each in valued if term.aggregate]


def _group_plan(view: Table, clause: ViewClause, sources: tuple[int, ...]) -> GroupPlan:
    valued = [place for place, term in enumerate(clause.head) if term.aggregate and term.value]
    width = sum(not term.aggregate for term in clause.head)
    keys, values = (sources[:width], dict(zip(valued, sources[width:], strict=True))) if sources else ((), {})
    aggregates = []
    for place, term in enumerate(clause.head):
        if term.aggregate:
            is_extreme = term.aggregate in (AggregateFunction.MIN, AggregateFunction.MAX)
            source = values.get(place) if is_extreme and len({*keys, values.get(place)}) > width else None
            aggregates.append(AggregatePlan(place, _FUNCTIONS[term.aggregate], term.type, term.node.position, source))
    return GroupPlan(view.columns, tuple(aggregates), keys)


def _input_columns(outputs: list[Output], body: JoinBody) -> tuple[int, ...]:
    """The columns that the outputs copy, if each row of one table is a match and nothing is computed."""
    atom, *others = body.atoms
    if others or atom.is_negated or atom.arguments or body.guards or body.conditions or body.joined:
        return ()
    places = {key: place for place, key in atom.variables.items()}
    copied = [variable for output in outputs if (variable := output.copied(body.variables))]
    return tuple(places[variable.name.expanded] for variable in copied) if len(copied) == len(outputs) else ()
