"""Checks the places where relations and views meet queues, slicings, services and rules."""

from dqlang import ast
from dqlang.ast import QueueKind
from dqlang.errors import suggestion
from dqlang.errors.codes import DUPLICATE_NAME, MISPLACED, UNKNOWN_NAME
from dqlang.semantics.tables import Table
from dqlang.tables.schema import ColumnType, TableKind
from topology.interfaces.registry import interface_of
from topology.model.application import ERRORS
from topology.model.declarations import Declarations

_ROW_KEY = "rowId"


def check_source(source: ast.Ref, declared: Declarations) -> None:
    """Checks what stands behind `from`."""
    if source.name in declared.classes:
        problem = f"{source.name} is a class, but a relation follows one declared queue, or a slicing of several"
        declared.error(MISPLACED, problem, source)
        return
    queue = declared.resolve(source, ast.QueueDecl, ast.SlicingDecl)
    if isinstance(queue, ast.QueueDecl) and queue.unpacks:
        declared.error(MISPLACED, f"{queue.name} unpacks its messages, so it has no history to follow", source)


def check_changes(queue: ast.QueueDecl, table: ast.Ref, declared: Declarations) -> None:
    """Checks a queue with `changes of`."""
    declared.resolve_table(table)
    if queue.kind in (QueueKind.INCOMING, QueueKind.ECHO) and not interface_of(queue).is_remote:
        declared.error(
            MISPLACED, f"`changes of` is for basic and outgoing queues, but {queue.name} is {queue.kind}", table
        )
    elif queue.original or queue.unpacks:
        declared.error(MISPLACED, f"{queue.name} takes only copies or packages, so it cannot have `changes of`", table)
    elif queue.name == ERRORS:
        declared.error(MISPLACED, f"{ERRORS} takes error messages, so it cannot have `changes of`", table)


def check_served_tables(service: ast.ServiceDecl, declared: Declarations) -> None:
    seen = set()
    owners: dict[str, str | None] = {}
    for served in service.tables:
        if not (table := declared.resolve_table(served.table)):
            continue
        if (table.name, served.is_writable) in seen:
            declared.error(DUPLICATE_NAME, f"the service {service.name} lists {table.name} twice", served)
        elif served.is_writable and table.kind is not TableKind.CLIENT:
            kind = f"follows {table.source}" if table.source else "is a view"
            declared.error(MISPLACED, f"{table.name} {kind}; only a relation without `from` can be written", served)
        elif any(column.name == _ROW_KEY for column in table.columns):
            problem = f"{table.name} has a column {_ROW_KEY}, which is the key that a service gives each row"
            declared.error(DUPLICATE_NAME, problem, served)
        seen.add((table.name, served.is_writable))
        owner = served.owner.name if served.owner else None
        if owners.setdefault(table.name, owner) != owner:
            problem = f"{table.name} must have the same `by` behind `read` and `write`; else use two services"
            declared.error(MISPLACED, problem, served)
        elif served.owner:
            _check_owner(service, table, served.owner, declared)


def _check_owner(service: ast.ServiceDecl, table: Table, owner: ast.Ref, declared: Declarations) -> None:
    types = {column.name: column.type for column in table.columns}
    if types and owner.name not in types:  # A table without columns has an error of its own.
        problem = f"{table.name} has no column {owner.name}{suggestion(owner.name, types)}"
        declared.error(UNKNOWN_NAME, problem, owner)
    elif types and types[owner.name] is not ColumnType.STRING:
        declared.error(MISPLACED, f"{owner.name} must be an xs:string, since it holds a caller's name", owner)
    elif all(option.name != "callers" for option in service.options):
        declared.error(MISPLACED, "`by` needs the option `callers`, which gives each caller a name", owner)


def check_lookup(call: ast.FunctionCall, declared: Declarations) -> None:
    """Checks the name and the columns in a call of `qs:rows`, as far as they are literals."""
    name, *others = call.arguments
    table = None
    if isinstance(name, ast.Literal) and isinstance(name.value, str):
        table = declared.resolve_table(ast.Ref(name.value, position=name.position))
    elif (bare := ast.bare_name(name)) in declared.table_model.tables:
        declared.error(UNKNOWN_NAME, f'{bare} selects an element here; write "{bare}" for the table', name)
    if not (table and others and isinstance(others[0], ast.MapConstructor)):
        return
    columns = [column.name for column in table.columns]
    for key in (entry.key for entry in others[0].entries):
        if isinstance(key, ast.Literal) and key.value not in columns:
            problem = f"{table.name} has no column {key.value}{suggestion(str(key.value), columns)}"
            declared.error(UNKNOWN_NAME, problem, key)
        elif (bare := ast.bare_name(key)) in columns:
            declared.error(UNKNOWN_NAME, f'{bare} selects an element here; write "{bare}" for the column', key)
