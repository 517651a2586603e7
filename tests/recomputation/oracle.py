"""Computes all views from their relations, in the plainest way: nested loops, repeated until nothing is new."""

import math
from collections import defaultdict
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

from tests.recomputation.expressions import Expression
from tests.recomputation.values import CLASSES, Failure, canonical, equal, widened


def recompute(strata, given, variables):
    """Adds a set of rows for each view to the given tables. A relation has each row as often as it counts."""
    tables = dict(given)
    for stratum in strata:
        before, found = None, {view.name: set() for view in stratum}
        while found != before:
            tables |= found
            before, found = found, {view.name: _rows(view, tables, variables) for view in stratum}
    return tables


def _rows(view, tables, variables):
    rows = [row for clause in view.clauses for row in _heads(view, clause, tables, variables)]
    return _aggregated(view.columns, rows) if any(column.aggregate for column in view.columns) else set(rows)


def _heads(view, clause, tables, variables):
    """One row for each match that holds and does not fail."""
    positive = [atom for atom in clause.atoms if not atom.is_negated]
    for rows, seen in _matches(positive, tables, [], {}):
        bound = variables | {name: _value_of(values, clause.types[name]) for name, values in seen.items()}
        try:
            if _holds(clause, list(zip(positive, rows, strict=True)), tables, bound):
                yield tuple(_cell(*pair, bound) for pair in zip(view.columns, clause.head, strict=True))
        except Failure:
            continue


def _matches(atoms, tables, rows, seen):
    """Each choice of one row for each atom in which all values of a variable are equal, with those values."""
    if len(rows) == len(atoms):
        yield rows, seen
        return
    atom = atoms[len(rows)]
    for row in tables[atom.table]:
        more = dict(seen)
        for argument, value in zip(atom.arguments, row, strict=True):
            if isinstance(argument, str):
                if not all(equal(value, other) for other in more.get(argument, ())):
                    break
                more[argument] = (*more.get(argument, ()), value)
        else:
            yield from _matches(atoms, tables, [*rows, row], more)


def _value_of(values, type_name):
    return next(value for value in values if value is None or type(value) is CLASSES[type_name])


def _holds(clause, chosen, tables, bound):
    """Binds the variables of the `let` clauses as it goes."""
    for atom, row in chosen:
        compared = (pair for pair in zip(atom.arguments, row, strict=True) if isinstance(pair[0], Expression))
        if not all(equal(argument.evaluate(bound), value) for argument, value in compared):
            return False
    for atom in (atom for atom in clause.atoms if atom.is_negated):
        wanted = {
            place: argument.evaluate(bound) if isinstance(argument, Expression) else bound[argument]
            for place, argument in enumerate(atom.arguments)
            if argument
        }
        if any(all(equal(row[place], value) for place, value in wanted.items()) for row in tables[atom.table]):
            return False
    for name, expression in clause.conditions:
        if name:
            bound[name] = expression.evaluate(bound)
        elif not expression.evaluate(bound):
            return False
    return True


def _cell(column, expression, bound):
    value = expression.evaluate(bound) if expression else True
    if value is None and column.declared == "":
        raise Failure
    return value if column.aggregate == "count" else widened(value, column.type)


def _aggregated(columns, matches):
    keys, groups = [column for column in columns if not column.aggregate], defaultdict(list)
    for match in matches:
        groups[match[: len(keys)]].append(match)
    if all(column.aggregate in ("count", "sum") for column in columns):
        groups.setdefault((), [])
    return {
        key + tuple(_aggregate(columns[place], group, place) for place in range(len(keys), len(columns)))
        for key, group in groups.items()
    }


def _aggregate(column, group, place):
    values = [match[place] for match in group if match[place] is not None]
    match column.aggregate:
        case "count":
            return len(values)
        case "sum":
            return _total(values, column.type, 1)
        case _ if not values:
            return None
        case "avg":
            return _total(values, column.type, len(values))
    return math.nan if math.nan in values else {"min": min, "max": max}[column.aggregate](values)


def _total(values, type_name, divisor):
    if type_name == "dayTimeDuration":
        return sum(values, timedelta(0))
    if special := [value for value in values if not math.isfinite(value)]:
        return canonical(sum(special))
    exact = sum(map(Fraction, values), Fraction(0)) / divisor
    return Decimal(exact.numerator) / exact.denominator if type_name == "decimal" else CLASSES[type_name](exact)
