"""Identifies the definition of each relation and view, so that a process can tell which stored rows are out of date."""

from collections.abc import Mapping
from dataclasses import replace

from dqlang import ast
from dqlang.runtime import failures
from dqlang.runtime.variables import external, items_of, passed_for
from dqlang.semantics.canonical import closure, digest
from dqlang.semantics.declared_types import sequence_type
from dqlang.semantics.tables import Table
from dqlang.serialization.methods import serialize
from dqlang.serialization.parameters import Parameters
from topology.model.application import Application


def source_digests(application: Application, stored_names: Mapping[str, str] = {}) -> dict[str, str]:
    """Each digest covers a table's clauses, their functions and variables, and the digests of the tables under it.

    It leaves out the values that are given for external variables, which a client need not know. With the
    `stored_names` of renamed queues, it gives the digests from before the rename.
    """
    symbols = application.symbols

    def as_stored(found: ast.TableDecl) -> ast.TableDecl:
        if isinstance(found, ast.RelationDecl) and found.source and found.source.name in stored_names:
            return replace(found, source=ast.Ref(stored_names[found.source.name]))
        return found

    def own_digest(table: Table) -> str:
        clauses = (digest(closure(symbols, as_stored(found), symbols.module_of(found))) for found in table.declarations)
        externals = (found.name.expanded for found in _external_variables(application, table))
        return digest(table.columns, sorted(clauses), sorted(externals))

    digests = {name: own_digest(table) for name, table in application.tables.items()}
    for stratum in application.strata:
        shared = digest({name: digests[name] for name in (*stratum.names, *stratum.inputs)})
        digests.update((name, digest(name, shared)) for name in stratum.names)
    return digests


def definitions_digest(application: Application) -> str:
    return digest(source_digests(application))


def table_digests(application: Application, configuration: Mapping[str, object]) -> dict[str, str]:
    """Each starts with the table's source digest, and goes on with one of the external variables in and under it.

    Raises `XQueryError` if a table uses an external variable that has no value.
    """
    tables, values = application.tables, dict[int, str]()

    def value_of(variable: ast.VariableDecl) -> str:
        if id(variable) not in values:
            values[id(variable)] = digest(variable.name.expanded, _given_value(variable, configuration))
        return values[id(variable)]

    given = {name: set(map(value_of, _external_variables(application, table))) for name, table in tables.items()}
    for stratum in application.strata:
        shared = set[str]().union(*(given[name] for name in (*stratum.names, *stratum.inputs)))
        given.update(dict.fromkeys(stratum.names, shared))
    sources = source_digests(application)
    return {name: sources[name] + (digest(sorted(found)) if found else "") for name, found in given.items()}


def _external_variables(application: Application, table: Table) -> list[ast.VariableDecl]:
    used = application.symbols.definitions(*table.declarations)
    return [found for found in used if isinstance(found, ast.VariableDecl) and found.external]


def _given_value(variable: ast.VariableDecl, configuration: Mapping[str, object]) -> str | None:
    """The value as rules see it, so that the text `5` and the number 5 are one for a variable of a numeric type."""
    role = f"the variable ${variable.name}"
    if (key := passed_for(variable.name, configuration)) is not None:
        items = external(items_of(configuration[key]), sequence_type(variable.type), role)
        return serialize(items, Parameters(method="adaptive"))
    if variable.value is None:
        error = failures.not_given(role)
        error.position = variable.position
        raise error
    return None
