"""The home task's part of the dependency graph: which messages lead to steps, and which steps to `changes of`."""

from collections.abc import Collection, Iterable

from dqlang.tables.schema import TableKind
from topology.model.application import Application, Queue

HOME = "demaq.home"
"""Stands among the queues for the home task, which holds all relations and views."""


def relations_from(application: Application, queues: Collection[str]) -> list[str]:
    """The relations that follow one of these queues, or a slicing of one."""
    tables = application.tables.values()
    return [table.name for table in tables if table.kind is TableKind.HISTORY and not table.queues.isdisjoint(queues)]


def client_relations(application: Application) -> list[str]:
    return [table.name for table in application.tables.values() if table.kind is TableKind.CLIENT]


def source_queues(application: Application) -> frozenset[str]:
    """The queues whose messages make rows."""
    return frozenset[str]().union(*(table.queues for table in application.tables.values()))


def with_tables_above(application: Application, names: Iterable[str]) -> set[str]:
    """These tables, and the views that change with them."""
    found = set(names)
    for stratum in application.strata if found else ():
        if not found.isdisjoint(stratum.inputs):
            found.update(stratum.names)
    return found


def histories_changed(application: Application, queue: Queue) -> set[str]:
    """The queues whose histories the turn of a message can change: by joining, by a `require` or by `delete`."""
    slicings = (application.slicings[name] for name in queue.slicings)
    cut = [member for slicing in slicings if slicing.declaration.require for member in slicing.queues]
    originals = filter(None, (application.queues[name].original for name in cut))  # They leave with their copies.
    return {queue.name, *cut, *originals}.union(*(rule.queues_read for rule in queue.rules if rule.deletes))


def changes_after_turn(application: Application, queue: Queue) -> list[str]:
    """The `changes of` queues that the step of a message of this queue can reach."""
    if not application.changes_queues:
        return []
    changed, tables = histories_changed(application, queue), application.tables
    return [name for name, table in application.changes_queues.items() if not tables[table].queues.isdisjoint(changed)]


def changes_after_batch(application: Application) -> list[str]:
    """The `changes of` queues that a client's batch can reach."""
    changed = with_tables_above(application, client_relations(application))
    return [name for name, table in application.changes_queues.items() if table in changed]


def queues_in_home(application: Application) -> set[str]:
    """The queues that trigger a rule which calls `qs:rows`, and those under the tables that it reads."""
    readers = [rule for rule in application.rules.values() if rule.tables_read]
    read = set[str]().union(*(rule.tables_read for rule in readers))
    return set[str]().union(*(rule.queues for rule in readers), *(application.tables[name].queues for name in read))
