"""Warns of `sum`, `count` and `avg` over a view whose head can merge rows.

A view is a set, so two bids of one amount are one row unless the head tells them apart. A head *identifies* an atom if
it determines the atom's key. An atom that only filters the matches, or looks a value up for them, needs no key.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Diagnostics
from dqlang.errors.codes import MERGED_ROWS
from dqlang.semantics.clause_typing import equalities
from dqlang.semantics.scopes import VariableKey, free_variables
from dqlang.semantics.tables import (
    AggregateFunction,
    BodyAtom,
    ClauseVariable,
    Comparand,
    HeadTerm,
    Table,
    TableModel,
    ViewClause,
)

_COUNTING = (AggregateFunction.COUNT, AggregateFunction.SUM, AggregateFunction.AVG)
_MAX_KEYS = 8
"""Keys could multiply with each view above a table."""

_Places = frozenset[int]
_Variables = set[VariableKey]


class _Identity(NamedTuple):
    keys: tuple[_Places, ...]
    """The sets of columns that tell rows apart. There is none if one row can stand for several messages or matches."""
    merged: _Places = frozenset()
    """The columns of a view in which one value can stand for several equal ones."""


def warn_of_merged_rows(model: TableModel, slicings: Mapping[str, ast.SlicingDecl], diagnostics: Diagnostics) -> None:
    """Takes the model of a program without errors."""
    tables = model.tables
    identities = {name: _of_relation(table, slicings) for name, table in tables.items() if not table.clauses}
    for stratum in model.strata:
        for table in map(tables.__getitem__, stratum.names):
            first, everything = table.clauses[0], frozenset(range(len(table.columns)))
            if stratum.is_recursive:  # The derivations of a row are nothing that one would count.
                identities[table.name] = _Identity((everything,))
            elif first.is_aggregate:
                identities[table.name] = _Identity((frozenset(n for n in everything if not first.head[n].aggregate),))
                _Clause(first, tables, identities).warn(diagnostics)
            else:
                parts = [_Clause(clause, tables, identities).identity() for clause in table.clauses]
                keys = (everything, *dict.fromkeys(key for part in parts for key in part.keys))[:_MAX_KEYS]
                merged = frozenset[int]().union(*(part.merged for part in parts))
                identities[table.name] = _Identity(keys if all(part.keys for part in parts) else (), merged)


def _of_relation(table: Table, slicings: Mapping[str, ast.SlicingDecl]) -> _Identity:
    relation, everything = table.declarations[0], frozenset(range(len(table.columns)))
    if not (isinstance(relation, ast.RelationDecl) and table.source):
        return _Identity((everything,))
    slicing = slicings.get(table.source)
    slice_keys = [member.value for member in slicing.members] if slicing and slicing.require else []
    messages, positions = [], []
    for place, column in enumerate(relation.columns):
        for part in _shown(column.value):
            is_slice_key = slice_keys and (part in slice_keys or ast.is_call(part, ast.QS, "slicekey"))
            messages += [place] if is_slice_key or ast.is_call(part, ast.QS, "id") else []
            positions += [place] if ast.is_call(part, ast.FN, "position") else []
    keys = [frozenset([message, *positions[:1]]) for message in messages if positions or _is_one_item(relation.each)]
    return _Identity((*keys, everything) if messages or slice_keys else ())


def _is_one_item(each: ast.Expr | None) -> bool:
    """Whether `each` gives at most one item, as `/order[@total gt 0]` does, which only filters the messages."""
    match each:
        case ast.Filter(base):
            return _is_one_item(base)
        case ast.Path(ast.Root() | ast.ContextItem(), ast.Step("child")) | ast.Step("child"):
            return True
    return each is None or isinstance(each, ast.Root | ast.ContextItem)


def _shown(node: ast.Expr | None) -> Iterator[ast.Expr]:
    """The expressions whose values can be read off the value of a column."""
    if isinstance(node, ast.Concatenation | ast.Unary) or (node and ast.is_call(node, ast.FN, "concat", "string")):
        yield from (part for child in ast.children(node) if isinstance(child, ast.Expr) for part in _shown(child))
    elif node:
        yield node


def _variables(atom: BodyAtom, places: Iterable[int] | None = None) -> _Variables:
    terms = atom.terms if places is None else (atom.terms[place] for place in places)
    return {term.name.expanded for term in terms if isinstance(term, ClauseVariable)}


class _Clause:
    def __init__(self, clause: ViewClause, tables: Mapping[str, Table], identities: Mapping[str, _Identity]) -> None:
        self._clause = clause
        self._tables = tables
        self._identities = identities
        self._atoms = [atom for atom in clause.atoms if not atom.is_negated]
        self._sources = {key: {key} for key in clause.variables}
        """For each variable, those of the atoms that it is computed from."""
        self._shown = dict(self._sources)
        """For each variable, those of the atoms that can be read off its value."""
        for let in (condition for condition in clause.conditions if isinstance(condition, ast.LetClause)):
            self._sources[let.variable.name.expanded] = self._used_by(let.value)
            self._shown[let.variable.name.expanded] = self._shown_by(let.value)

    def identity(self) -> _Identity:
        """The keys are those that the head takes over from its atoms, or else all its columns."""
        head = self._clause.head
        columns = {key: place for place, term in enumerate(head) for key in self._shown_by(term.value)}
        identified = self._identified(set(columns))
        exact = set[VariableKey]().union(*(self._exact_variables(atom) for atom, _ in identified))
        used = [self._used_by(term.value) for term in head]
        merged = frozenset(place for place, keys in enumerate(used) if keys and keys.isdisjoint(exact))
        of_messages = (_variables(atom) for atom in self._atoms if self._has_messages(atom))
        loses_messages = any(not keys.isdisjoint(used[place]) for keys in of_messages for place in merged)
        if self._atoms and (loses_messages or not identified):
            return _Identity((), merged)
        inherited = (keys for _, keys in identified if keys and keys <= columns.keys())
        keys = tuple(frozenset(map(columns.__getitem__, keys)) for keys in inherited)
        return _Identity(keys or (frozenset(range(len(head))),), merged)

    def warn(self, diagnostics: Diagnostics) -> None:
        for term in self._clause.head:
            if term.aggregate in _COUNTING and (atom := self._merging_atom(term)):
                problem = f"the head of {atom.table} can merge rows, so this aggregate takes equal ones once"
                advice = f"give {atom.table} a column that tells them apart, such as a relation's qs:id()"
                diagnostics.warning(MERGED_ROWS, f"{problem}; {advice}", (term.node.value or term.node).position)

    def _merging_atom(self, term: HeadTerm) -> BodyAtom | None:
        """The view whose merged rows the aggregate would miss."""
        if used := self._used_by(term.value):
            if any(not used.isdisjoint(self._exact_variables(atom)) for atom in self._atoms):
                return None
            return next(atom for atom in self._atoms if not used.isdisjoint(_variables(atom)))
        merging = [atom for atom in self._atoms if self._tables[atom.table].clauses and not self._keys(atom)]
        others = (atom for atom in self._atoms if all(atom is not found for found in merging))
        known = set[VariableKey]().union(*(_variables(atom) for atom in others))
        return next((atom for atom in merging if not _are_determined(atom, range(len(atom.terms)), known)), None)

    def _identified(self, known: _Variables) -> list[tuple[BodyAtom, _Variables]]:
        """The atoms of which the known variables determine one row, each with the variables of its key."""
        found: dict[int, tuple[BodyAtom, _Variables]] = {}
        equal = [pair for condition in self._clause.conditions for pair in equalities(condition)]
        size = -1
        while size < (size := len(known)):
            known.update(key for key, value in equal if self._used_by(value) <= known)
            for number, atom in enumerate(self._atoms):
                key = next((key for key in self._keys(atom) if _are_determined(atom, key, known)), None)
                if key is not None and number not in found:
                    found[number] = atom, _variables(atom, key)
                    known |= _variables(atom)
        return list(found.values())

    def _keys(self, atom: BodyAtom) -> list[_Places]:
        return sorted(self._identities[atom.table].keys, key=len)

    def _has_messages(self, atom: BodyAtom) -> bool:
        return bool(self._tables[atom.table].queues)

    def _exact_variables(self, atom: BodyAtom) -> _Variables:
        return _variables(atom, set(range(len(atom.terms))) - self._identities[atom.table].merged)

    def _used_by(self, node: ast.Expr | None) -> _Variables:
        return (
            set[VariableKey]().union(*(self._sources.get(key, ()) for key in free_variables(node))) if node else set()
        )

    def _shown_by(self, node: ast.Expr | None) -> _Variables:
        names = (part.name.expanded for part in _shown(node) if isinstance(part, ast.VariableRef))
        return set[VariableKey]().union(*(self._shown.get(key, ()) for key in names))


def _are_determined(atom: BodyAtom, places: Iterable[int], known: _Variables) -> bool:
    return all(
        term is not None and (term.variables <= known if isinstance(term, Comparand) else term.name.expanded in known)
        for term in map(atom.terms.__getitem__, places)
    )
