"""Builds the model of an application from its declarations and their effects.

It passes over names that are unknown, so that a program with errors has a model too, which further checks can use.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from dqlang import ast
from topology.formats.messages import DYNAMIC
from topology.model.application import Application, Broadcast, Queue, Rule, Service, Slicing
from topology.model.declarations import Declarations
from topology.model.limits import Limits


def build_application(declared: Declarations, limits: Limits) -> Application:
    broadcasts = tuple(Broadcast(_names(found.queues), _names(found.readers)) for found in declared.broadcasts)
    mirrors, members = defaultdict[str, set[str]](set), defaultdict[str, list[str]](list)
    for broadcast in broadcasts:
        for reader in broadcast.readers:
            mirrors[reader].update(broadcast.queues)
    for queue in declared.queues.values():
        if queue.queue_class:
            members[queue.queue_class.name].append(queue.name)
    rules = {
        name: _rule(found, members[found.target.name], frozenset(mirrors[name]), declared)
        for name, found in declared.rules.items()
    }
    slicings = {name: Slicing(found, found.queues) for name, found in declared.slicings.items()}
    queues = _queues(rules.values(), declared)
    _link_copies(queues)
    return Application(
        declared.program,
        declared.effects,
        queues,
        slicings,
        declared.classes,
        rules,
        limits,
        broadcasts,
        tables=declared.table_model.tables,
        strata=declared.table_model.strata,
        services={name: _service(found) for name, found in declared.of_kind(ast.ServiceDecl).items()},
        schedules=declared.of_kind(ast.ScheduleDecl),
    )


def _service(service: ast.ServiceDecl) -> Service:
    reads = _names(served.table for served in service.tables if not served.is_writable)
    return Service(service, reads, _names(served.table for served in service.tables if served.is_writable))


def _rule(rule: ast.RuleDecl, class_members: list[str], mirrors: frozenset[str], declared: Declarations) -> Rule:
    """`class_members` are the declared queues of the rule's target, if that is a class."""
    target, effects = rule.target.name, declared.effects.of(rule)
    slicing, queue_class = declared.slicings.get(target), declared.classes.get(target)
    at_hand = _at_hand(rule, mirrors, declared)
    named = {*effects.slicings_read, *[target] * effects.reads_own_slice}
    slicings_read = frozenset(declared.slicings if None in named else filter(None, named))
    slicings_read = frozenset(name for name in slicings_read - at_hand if name in declared.slicings)
    sliced = (declared.slicings[name].queues for name in slicings_read)
    tables = declared.table_model.tables
    computes_name = None in effects.tables_read
    tables_read = frozenset(tables if computes_name else filter(None, tables.keys() & effects.tables_read))
    under_tables = (tables[name].queues for name in tables_read)
    return Rule(
        rule,
        queues=slicing.queues if slicing else (*class_members, DYNAMIC) if queue_class else (target,),
        slicing=target if slicing else None,
        queue_class=target if queue_class else None,
        slicings_read=slicings_read,
        queues_read=(_holders(effects.queues_read) - at_hand).union(*sliced, *under_tables),
        queues_fed=_holders(effects.queues_written),
        deletes=effects.deletes,
        at_hand=at_hand,
        mirrors_read=mirrors,
        tables_read=tables_read,
    )


def _at_hand(rule: ast.RuleDecl, mirrors: frozenset[str], declared: Declarations) -> frozenset[str]:
    """The slicings and queues that are packed into the rule's triggers, or mirrored for it."""
    queue = declared.queues.get(rule.target.name)
    slicings = (slicing for name in mirrors for slicing in declared.slicings_of(name))
    mirrored = (slicing.name for slicing in slicings if mirrors.issuperset(slicing.queues))
    return mirrors.union(_names(queue.unpacks) if queue else (), mirrored)


def _queues(rules: Collection[Rule], declared: Declarations) -> dict[str, Queue]:
    declarations = dict(declared.queues)
    if declared.classes or any(rule.reads_dynamic_queues or rule.writes_dynamic_queues for rule in rules):
        declarations[DYNAMIC] = ast.QueueDecl(DYNAMIC, ast.QueueKind.BASIC, persistent=True)
    read = set(declared.broadcast_queues).union(*(rule.queues_read for rule in rules))
    read.update(*(slicing.queues for slicing in declared.slicings.values() if slicing.require))
    read.update(*(table.queues for table in declared.table_model.tables.values() if table.source))
    accessed = read.union(*(rule.queues for rule in rules if rule.deletes))
    rules_of = defaultdict(list)
    for rule in rules:
        for name in rule.queues:
            rules_of[name].append(rule)
    return {
        name: Queue(
            declaration,
            slicings=tuple(slicing.name for slicing in declared.slicings_of(name)),
            rules=tuple(rules_of[name]),
            is_read=name in read,
            is_accessed=name in accessed,
            original=declaration.original.name if declaration.original else None,
            is_broadcast=name in declared.broadcast_queues,
        )
        for name, declaration in declarations.items()
    }


def _link_copies(queues: dict[str, Queue]) -> None:
    """Tells each original of its copies. It keeps whatever history they keep."""
    for copy in list(queues.values()):
        if copy.original and (original := queues.get(copy.original)):
            queues[original.name] = replace(
                original,
                copies=(*original.copies, copy.name),
                copy_slicings=original.copy_slicings + copy.slicings,
                is_read=original.is_read or copy.is_read,
                is_accessed=original.is_accessed or copy.is_accessed,
            )


def _holders(names: Iterable[str | None]) -> frozenset[str]:
    """A computed name is that of a dynamic queue."""
    return frozenset(DYNAMIC if name is None else name for name in names)


def _names(references: Iterable[ast.Ref]) -> tuple[str, ...]:
    return tuple(reference.name for reference in references)
