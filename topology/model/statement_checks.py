"""Checks each kind of `create` statement against the other declarations."""

from functools import singledispatch

from dqlang import ast
from dqlang.ast import QueueKind
from dqlang.errors.codes import DUPLICATE_NAME, MISPLACED
from dqlang.functions.traits import OWN_SLICING, Dependency
from topology.interfaces.registry import interface_of
from topology.interfaces.validation import check_interface, check_option_names
from topology.model.application import ERRORS, Rule
from topology.model.declarations import Declarations
from topology.model.table_checks import check_changes, check_served_tables, check_source

_OF_MESSAGES = Dependency.MESSAGE | Dependency.KEYS | Dependency.TIMESTAMP | Dependency.HISTORY | Dependency.SUFFIX
"""The dependencies that the `qs:` functions bring."""


@singledispatch
def check_statement(statement: ast.Statement, declared: Declarations) -> None:
    """Reports the errors of a statement. Its name and its expressions are checked for all kinds alike."""


@check_statement.register
def _check_queue(queue: ast.QueueDecl, declared: Declarations) -> None:
    if queue.name == ERRORS:
        _check_plain_target(ast.Ref(ERRORS, position=queue.position), "an error queue", declared)
    if queue.queue_class:
        declared.resolve(queue.queue_class, ast.ClassDecl)
    if queue.errorqueue:
        _check_plain_target(queue.errorqueue, "an error queue", declared)
    if queue.response and queue.kind is QueueKind.BASIC:
        declared.error(MISPLACED, "a basic queue has no response queue", queue.response)
    elif queue.response:
        _check_plain_target(queue.response, "a response queue", declared)
    elif queue.kind is QueueKind.ECHO:
        declared.error(MISPLACED, f"the echo queue {queue.name} needs `response QUEUE`", queue)
    if queue.attachments:
        _check_plain_target(queue.attachments, "a queue for attachments", declared)
    check_interface(queue, declared.diagnostics)
    _allow_only(Dependency.NONE, queue, "a queue's setting", declared)
    if queue.changes_of:
        check_changes(queue, queue.changes_of, declared)
    if queue.original or queue.unpacks:
        is_basic = queue.kind is QueueKind.BASIC or interface_of(queue).is_remote
        if not is_basic or queue.is_validated or queue.queue_class or (queue.original and queue.unpacks):
            problem = "only a basic queue with no schema, rule set or class has `copy of` or `unpack`, and not both"
            declared.error(MISPLACED, problem, queue)
        elif queue.original:
            _check_copy(queue, queue.original, declared)
        else:
            _check_unpacking(queue, declared)


def _check_copy(copy: ast.QueueDecl, reference: ast.Ref, declared: Declarations) -> None:
    if not (original := declared.resolve(reference, ast.QueueDecl)):
        return
    if original.original or original.unpacks:
        declared.error(
            MISPLACED, f"{original.name} holds copies or unpacked messages, which cannot be copied", reference
        )
    elif copy.persistent and not original.persistent:
        declared.error(MISPLACED, f"a copy of the transient {original.name} must be transient", copy)
    for slicing in declared.slicings_of(copy.name):
        members = filter(None, map(declared.queues.get, set(slicing.queues)))
        if sum(queue is original or queue.original == reference for queue in members) > 1:
            problem = f"the slicing {slicing.name} would hold each message of {original.name} twice"
            declared.error(DUPLICATE_NAME, problem, slicing)


def _check_unpacking(queue: ast.QueueDecl, declared: Declarations) -> None:
    for slicing in queue.unpacks:
        declared.resolve(slicing, ast.SlicingDecl)
    if queue.persistent or declared.slicings_of(queue.name):
        declared.error(
            MISPLACED, f"{queue.name} unpacks its messages, so it must be transient and in no slicing", queue
        )


@check_statement.register
def _check_slicing(slicing: ast.SlicingDecl, declared: Declarations) -> None:
    seen = set()
    for member in slicing.members:
        if (queue := member.queue).name in seen:
            declared.error(DUPLICATE_NAME, f"the slicing {slicing.name} names the queue {queue.name} twice", queue)
        else:
            declared.resolve(queue, ast.QueueDecl)
        seen.add(queue.name)
        _allow_only(Dependency.MESSAGE, member, "a slicing's value, which sees the message alone", declared)
    if slicing.require:
        _allow_only(~Dependency.HISTORY, slicing.require, "a require condition, which sees qs:history()", declared)


@check_statement.register
def _check_rule(rule: ast.RuleDecl, declared: Declarations) -> None:
    target = declared.resolve(rule.target, ast.QueueDecl, ast.SlicingDecl, ast.ClassDecl)
    if rule.errorqueue:
        _check_plain_target(rule.errorqueue, "an error queue", declared)
    for builtin, use in declared.effects.builtin_uses(rule, Dependency.SUFFIX | Dependency.KEYS):
        if Dependency.SUFFIX in builtin.depends:
            declared.error(MISPLACED, f"qs:{use.name.local}() stands only in a slicing's require", use)
        elif builtin.names == OWN_SLICING and target and target.name not in declared.slicings:
            problem = f"qs:{use.name.local}() needs a rule for a slicing, but {rule.name} is for {target.name}"
            declared.error(MISPLACED, problem, use)


def check_reader(rule: Rule, declared: Declarations) -> None:
    """Checks a rule that reads mirrored or packed messages, by what it has been found to write."""
    if rule.at_hand and rule.deletes:
        problem = f"{rule.name} reads mirrored or packed messages, so it cannot delete"
        declared.error(MISPLACED, problem, rule.declaration)
    elif needed := rule.mirrors_read & {*rule.queues, *rule.queues_fed}:
        problem = f"{rule.name} is for {min(needed)} or enqueues into it, so it cannot read a mirror of it"
        declared.error(MISPLACED, problem, rule.declaration)


@check_statement.register
def _check_route(route: ast.RouteDecl, declared: Declarations) -> None:
    declared.resolve(route.queue, ast.QueueDecl)
    _allow_only(Dependency.MESSAGE | Dependency.KEYS, route, "a route", declared)


@check_statement.register
def _check_broadcast(broadcast: ast.BroadcastDecl, declared: Declarations) -> None:
    found = [declared.resolve(queue, ast.QueueDecl) for queue in broadcast.queues]
    for queue in broadcast.queues:
        if declared.broadcast_queues[queue.name] is not queue:
            declared.error(DUPLICATE_NAME, f"{queue.name} is broadcast twice", queue)
    names = {queue.name for queue in broadcast.queues}
    for slicing in (slicing for name in names for slicing in declared.slicings_of(name)) if all(found) else ():
        if missing := {name for name in slicing.queues if name in declared.queues} - names:
            problem = f"the broadcast needs {min(missing)} too, since its queues share the slicing {slicing.name}"
            declared.error(MISPLACED, problem, broadcast)
    for reader in broadcast.readers:
        declared.resolve(reader, ast.RuleDecl)


@check_statement.register
def _check_relation(relation: ast.RelationDecl, declared: Declarations) -> None:
    if relation.source:
        check_source(relation.source, declared)


@check_statement.register
def _check_service(service: ast.ServiceDecl, declared: Declarations) -> None:
    check_served_tables(service, declared)
    check_option_names(service, "a service", declared.diagnostics)
    _allow_only(Dependency.NONE, service, "a service's option", declared)


@check_statement.register
def _check_schedule(schedule: ast.ScheduleDecl, declared: Declarations) -> None:
    _check_plain_target(schedule.queue, "the queue of a schedule", declared)
    _allow_only(Dependency.NONE, schedule, "a schedule's setting", declared)


def _check_plain_target(reference: ast.Ref, role: str, declared: Declarations) -> None:
    """The queue must take a message as it is."""
    queue = declared.resolve(reference, ast.QueueDecl)
    if queue and queue.kind is QueueKind.ECHO:
        declared.error(MISPLACED, f"the echo queue {queue.name} cannot be {role}", reference)
    elif queue and (queue.original or queue.unpacks):
        declared.error(MISPLACED, f"{queue.name} takes only copies or packages, so it cannot be {role}", reference)


def _allow_only(allowed: Dependency, root: ast.Node, place: str, declared: Declarations) -> None:
    """Reports each `qs:` function that `root` reaches, and that depends on more than is allowed there.

    No fingerprint holds the content of a rule set or a stylesheet, so what is stored cannot depend on one.
    """
    for builtin, use in declared.effects.builtin_uses(root, _OF_MESSAGES & ~allowed | Dependency.FILES):
        declared.error(MISPLACED, f"{builtin.name} cannot be used in {place}", use)
