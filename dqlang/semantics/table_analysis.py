"""Builds the model of a program's relations and views, and reports their errors.

Views are typed stratum by stratum, so the cost follows the size of the program.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from dqlang import ast
from dqlang.errors import Diagnostics, alternatives, counted, suggestion
from dqlang.errors.codes import BAD_RECURSION, DUPLICATE_NAME, TYPE_MISMATCH, UNKNOWN_NAME, UNKNOWN_TYPE
from dqlang.semantics.clause_checks import ClauseChecker, aggregate_of, declared_column
from dqlang.semantics.clause_typing import ClauseTyping, Heading, column_type
from dqlang.semantics.components import components
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.expression_types import (
    NUMBERS,
    PENDING,
    UNKNOWN,
    InferredType,
    TypeInference,
    can_cast,
    common_type,
)
from dqlang.semantics.tables import Table, TableModel, ViewGroup
from dqlang.tables.schema import Column, ColumnType, TableKind


def analyze_tables(effects: EffectAnalysis, diagnostics: Diagnostics) -> TableModel:
    """Passes over what is unknown, so that a program with errors has a model too, which further checks can use."""
    declarations = [found for found in effects.symbols.declarations if isinstance(found, ast.TableDecl)]
    return _TableAnalysis(effects, diagnostics).model(declarations) if declarations else TableModel({}, ())


def resolve_table(reference: ast.Ref, known: Collection[str], program: ast.Program, diagnostics: Diagnostics) -> None:
    """Reports a name that is not among the known tables, unless a broken statement may declare it."""
    name = reference.name
    if name in known or any(program.may_declare(kind.keyword, name) for kind in (ast.RelationDecl, ast.ViewDecl)):
        return
    histories = (found for found in program.declarations if isinstance(found, ast.QueueDecl | ast.SlicingDecl))
    if other := next((found for found in histories if found.name == name), None):
        problem = f"{name} is a {other.keyword}, not a relation or a view; declare `create relation … from {name}`"
    else:
        problem = f"there is no relation or view {name}{suggestion(name, known)}"
    diagnostics.error(UNKNOWN_NAME, problem, reference.position)


class _TableAnalysis:
    def __init__(self, effects: EffectAnalysis, diagnostics: Diagnostics) -> None:
        self._symbols = effects.symbols
        self._diagnostics = diagnostics
        self._checker = ClauseChecker(effects, diagnostics)
        self._views: defaultdict[str, list[ast.ViewDecl]] = defaultdict(list)
        self._headings: dict[str, Heading] = {}
        self._tables: dict[str, Table] = {}
        self._untyped: set[str] = set()
        """The tables with a column whose type is unknown. That has been reported, so their readers are excused."""
        self._global_types: dict[int, InferredType] = {}

    def model(self, declarations: list[ast.TableDecl]) -> TableModel:
        first: dict[str, ast.TableDecl] = {}
        for declaration in declarations:
            self._declare(declaration, first.setdefault(declaration.name, declaration))
        for clauses in self._views.values():
            for view in clauses:
                self._check_clause(view, clauses)
        order = {name: number for number, name in enumerate(first)}
        strata = [
            self._stratum(sorted(members, key=order.__getitem__))
            for name in self._views
            for members in components(name, self._inputs, self._tables)
        ]
        return TableModel({name: self._tables[name] for name in first}, tuple(strata))

    def _declare(self, declaration: ast.TableDecl, first: ast.TableDecl) -> None:
        name = declaration.name
        if declaration is first:
            names = tuple(column.name for column in first.columns)
            places = {column: place for place, column in enumerate(names)}
            self._headings[name] = Heading(places, names, [PENDING] * len(names))
        elif not (isinstance(declaration, ast.ViewDecl) and isinstance(first, ast.ViewDecl)):
            self._error(DUPLICATE_NAME, f"there is already a {first.keyword} named {name}", declaration)
            return
        elif len(declaration.columns) != len(first.columns):
            problem = f"the first clause of {name} has {counted(len(first.columns), 'column')}"
            self._error(TYPE_MISMATCH, f"{problem}, but this one has {len(declaration.columns)}", declaration)
            return
        self._declare_types(declaration)
        if isinstance(declaration, ast.ViewDecl):
            self._views[name].append(declaration)
        else:
            self._add_relation(declaration)

    def _declare_types(self, declaration: ast.TableDecl) -> None:
        types = self._headings[declaration.name].types
        for place, node in enumerate(declaration.columns):
            if not (column := declared_column(node)):
                self._untyped.update([declaration.name] if node.type else [])
            elif types[place].name in (PENDING.name, column.type):
                types[place] |= InferredType(column.type, column.is_optional)
            else:
                problem = f"an earlier clause of {declaration.name} declares this column as {types[place].name}"
                self._error(TYPE_MISMATCH, problem, node)

    def _add_relation(self, relation: ast.RelationDecl) -> None:
        self._checker.check_relation(relation)
        self._check_casts(relation)
        name, source = relation.name, relation.source.name if relation.source else None
        slicing = self._symbols.slicings.get(source or "")
        queues = frozenset(slicing.queues if slicing else [source] if source else [])
        kind = TableKind.HISTORY if source else TableKind.CLIENT
        self._tables[name] = Table(name, kind, self._columns(name), (relation,), queues=queues, source=source)

    def _check_casts(self, relation: ast.RelationDecl) -> None:
        inference = TypeInference(self._symbols, relation, partial(self._error, TYPE_MISMATCH), self._global_types)
        for node in relation.columns:
            if node.value and (column := declared_column(node)):
                given = inference.of(node.value).name
                if not can_cast(given, column.type):
                    problem = f"the column {column.name} is an {column.type}, to which an {given} cannot be cast"
                    self._error(TYPE_MISMATCH, problem, node.value)

    def _check_clause(self, view: ast.ViewDecl, clauses: list[ast.ViewDecl]) -> None:
        self._checker.check_clause(view, is_first=view is clauses[0], is_alone=len(clauses) == 1)
        assert isinstance(self._symbols.tree, ast.Program)
        for atom in view.atoms:
            resolve_table(atom.table, self._headings, self._symbols.tree, self._diagnostics)

    def _inputs(self, name: str) -> Iterator[str]:
        names = (atom.table.name for view in self._views[name] for atom in view.atoms)
        return (found for found in dict.fromkeys(names) if found in self._headings)

    def _stratum(self, names: list[str]) -> ViewGroup:
        members, read = set(names), dict.fromkeys(found for name in names for found in self._inputs(name))
        inputs = tuple(name for name in read if name not in members)
        typings = {name: [self._typing(view) for view in self._views[name]] for name in names}
        all_typings = [typing for name in names for typing in typings[name]]
        for typing in all_typings:
            self._check_recursion(typing.view, members)
        declared = {name: [each.is_known for each in self._headings[name].types] for name in names}
        heads = self._infer(all_typings, declared)
        is_excused = any(typing.has_errors for typing in all_typings) or not self._untyped.isdisjoint([*read, *names])
        queues = _union(self._tables[name].queues for name in inputs)
        for name in names:
            views = self._views[name]
            for place, is_declared in enumerate(declared[name]):
                given = [(view.columns[place], heads[id(view)][place]) for view in views]
                self._check_column(name, place, given, is_declared=is_declared, is_excused=is_excused)
            columns = self._columns(name)
            clauses = tuple(typing.finish(columns) for typing in typings[name])
            own_inputs = tuple(self._inputs(name))
            self._tables[name] = Table(name, TableKind.VIEW, columns, tuple(views), own_inputs, queues, clauses=clauses)
        return ViewGroup(tuple(names), inputs, is_recursive=len(inputs) < len(read))

    def _typing(self, view: ast.ViewDecl) -> ClauseTyping:
        return ClauseTyping(view, self._headings, self._symbols, self._global_types, self._diagnostics)

    def _check_recursion(self, view: ast.ViewDecl, members: set[str]) -> None:
        aggregates = any(aggregate_of(column.value) for column in view.columns)
        for atom in view.atoms:
            if (name := atom.table.name) in members and (atom.is_negated or aggregates):
                cycle = f"{view.name} uses itself" if name == view.name else f"{view.name} and {name} use each other"
                through = "`not`" if atom.is_negated else "an aggregate"
                self._error(BAD_RECURSION, f"{cycle}, and recursion cannot go through {through}", atom)

    def _infer(self, typings: list[ClauseTyping], declared: dict[str, list[bool]]) -> dict[int, list[InferredType]]:
        """Widens the undeclared columns of a stratum until they hold what its clauses give, which it returns."""
        readers = defaultdict(list)
        for typing in typings:
            for name in dict.fromkeys(atom.table.name for atom in typing.view.atoms):
                readers[name].append(typing)
        heads, pending, queued = {}, deque(typings), set(typings)
        while pending:
            queued.remove(typing := pending.popleft())
            name, head = typing.view.name, typing.infer()
            heads[id(typing.view)], types = head, self._headings[name].types
            wider = [
                old if fixed else _widened(old, new)
                for old, new, fixed in zip(types, head, declared[name], strict=True)
            ]
            if wider != types:
                types[:] = wider
                pending += (reader for reader in readers[name] if reader not in queued)
                queued.update(readers[name])
        return heads

    def _check_column(
        self,
        view: str,
        place: int,
        given: list[tuple[ast.ColumnDecl, InferredType]],
        *,
        is_declared: bool,
        is_excused: bool,
    ) -> None:
        """`given` has the column of each clause, with the type of its value."""
        heading = self._headings[view]
        wanted, column = heading.types[place], f"the column {heading.names[place]} of {view}"
        for node, inferred in given:
            if wanted.name == ColumnType.INTEGER and inferred.name in NUMBERS and _is_whole(node.value):
                continue
            if inferred.is_known and wanted.is_known and common_type(wanted.name, inferred.name) != wanted.name:
                advice = f"; convert it with {wanted.name}(…)" if column_type(wanted) else ""
                problem = f"{column} is an {wanted.name}, but this is an {inferred.name}"
                self._error(TYPE_MISMATCH, problem + advice, node)
        if is_declared:
            return
        if wanted.is_known and not column_type(wanted):
            problem = f"{column} would be an {wanted.name}, but a column is an {alternatives(ColumnType)}"
            self._error(TYPE_MISMATCH, problem, given[0][0])
        elif unknown := [node for node, inferred in given if not wanted.is_known or inferred.name == UNKNOWN]:
            if not is_excused:
                problem = f"the type of {column} cannot be inferred; write `{unknown[0].name} as TYPE := …`"
                self._error(UNKNOWN_TYPE, problem, unknown[0])
        else:
            return
        heading.types[place] = PENDING
        self._untyped.add(view)

    def _columns(self, name: str) -> tuple[Column, ...]:
        heading = self._headings[name]
        return tuple(
            Column(column, column_type(inferred) or ColumnType.STRING, inferred.is_optional)
            for column, inferred in zip(heading.names, heading.types, strict=True)
        )

    def _error(self, code: str, problem: str, node: ast.Node) -> None:
        self._diagnostics.error(code, problem, node.position)


def _is_whole(value: ast.Expr | None) -> bool:
    """Whether a number has no fraction, and so fits a column of integers whatever its type is."""
    return bool(value and ast.is_call(value, ast.FN, "floor", "ceiling", "round", "round-half-to-even", arity=1))


def _widened(column: InferredType, value: InferredType) -> InferredType:
    """A column keeps its first known type, unless a number promotes it. A value that does not fit is an error later."""
    widens = {column.name, value.name}.issubset(NUMBERS) or (value.is_known and not column.is_known)
    name = common_type(column.name, value.name) if widens else column.name
    return InferredType(name, column.is_optional or value.is_optional)


def _union(parts: Iterable[frozenset[str]]) -> frozenset[str]:
    """Shares the set if there is only one, so that a long chain of views does not copy it."""
    distinct = list({id(part): part for part in parts}.values())
    return distinct[0] if len(distinct) == 1 else frozenset().union(*distinct)
