"""Digests the canonical form of the expressions that put messages into slices and partitions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from dqlang import ast
from dqlang.semantics.canonical import closure, digest
from topology.fingerprints.variables import ExternalValues
from topology.formats.fingerprint import ApplicationFingerprint, Digests, QueueFingerprint, TableFingerprint
from topology.formats.plan import Plan
from topology.formats.records import EPOCH_DIGITS
from topology.model.application import Application


class KeyExpression(NamedTuple):
    """A key expression is the `value` that a slicing or a route gives one queue."""

    owner: ast.SlicingDecl | ast.RouteDecl
    queue: str
    value: ast.Expr

    @property
    def name(self) -> str:
        """The name of the key in `Digests` and in messages to users."""
        return self.owner.name if isinstance(self.owner, ast.SlicingDecl) else f"the route of {self.queue}"


class Differences(NamedTuple):
    """The differences between stored digests and an application, each as the names of what differs."""

    keys: set[str]
    cuts: set[str]
    variables: set[str]
    has_stale_keys: bool = False
    """Whether keys that the user has not changed may have been stored in another spelling."""


def key_expressions(application: Application) -> Iterator[KeyExpression]:
    for declaration in application.program.declarations:
        if isinstance(declaration, ast.SlicingDecl):
            yield from (KeyExpression(declaration, member.queue.name, member.value) for member in declaration.members)
        elif isinstance(declaration, ast.RouteDecl):
            yield KeyExpression(declaration, declaration.queue.name, declaration.value)


def queue_fingerprints(application: Application) -> dict[str, QueueFingerprint]:
    return {
        name: QueueFingerprint(
            persistent=queue.declaration.persistent,
            has_timers=queue.kind is ast.QueueKind.ECHO,
            has_outbox=queue.has_outbox,
            original=queue.original,
            copy_rules=tuple(sorted(rule.name for rule in queue.rules)) if queue.original else (),
            is_broadcast=queue.is_broadcast,
            unpacks=tuple(sorted(slicing.name for slicing in queue.declaration.unpacks)),
        )
        for name, queue in sorted(application.queues.items())
    }


def table_fingerprints(application: Application) -> dict[str, TableFingerprint]:
    return {name: TableFingerprint(table.kind, table.columns) for name, table in sorted(application.tables.items())}


class Digester:
    """A digester computes the digests of an application, with the given values of its external variables."""

    def __init__(
        self, application: Application, configuration: Mapping[str, object], stored_names: Mapping[str, str] = {}
    ) -> None:
        """The digests are those of the application before its queues had been renamed from their `stored_names`."""
        self._application = application
        self._stored_names = stored_names
        self._values = ExternalValues(application.symbols, configuration)

    def digests(self) -> Digests:
        """A copy's key counts as its original's, so a rewrite that moves a slicing to a copy does not change it."""
        queues = self._application.queues
        members: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for key in key_expressions(self._application):
            member = self._stored_name(queues[key.queue].original or key.queue)
            members[key.name][member] = self._of_expression(key.owner, key.value)
        slicings = [slicing.declaration for slicing in self._application.slicings.values()]
        expressions = [key.value for key in key_expressions(self._application)]
        expressions += filter(None, [slicing.require for slicing in slicings])
        expressions += filter(None, [queue.declaration.retain for queue in queues.values()])
        values = {str(name): value for found in expressions for name, value in self._values_in(found).items()}
        return Digests(
            keys={name: self._combined(digests) for name, digests in members.items()},
            cuts={found.name: self._of_expression(found, found.require) for found in slicings if found.require},
            variables={name: self._combined(value) for name, value in values.items()},
        )

    def _stored_name(self, queue: str) -> str:
        return self._stored_names.get(queue, queue)

    def _of_expression(self, owner: ast.Declaration, expression: ast.Expr) -> str:
        symbols = self._application.symbols
        values = {name.expanded: value for name, value in self._values_in(expression).items()}
        return digest(closure(symbols, expression, symbols.module_of(owner)), values)

    def _values_in(self, expression: ast.Expr) -> dict[ast.Name, str]:
        return self._values.among(self._application.symbols.definitions(expression))

    def _combined(self, value: object) -> str:
        return digest(value)


def layout_epoch(application: Application, plan: Plan) -> str:
    """Digests all that decides where the plan stores a message, and under which keys. It ignores the plan's epoch.

    Of tables it has the home and the columns of client relations. All others are filled anew without a migration.
    """
    digests = Digester(application, {}).digests()
    relations = ApplicationFingerprint(tables=table_fingerprints(application)).client_relations
    return digest(
        {group.name: group.partitions for group in plan.groups},
        msgspec.to_builtins(plan.placements),
        plan.intake,
        msgspec.to_builtins(queue_fingerprints(application)),
        sorted((key.name, key.queue) for key in key_expressions(application)),
        digests.keys,
        digests.cuts,
        *([str(plan.home), msgspec.to_builtins(relations)] if plan.home else []),
    )[:EPOCH_DIGITS]


def compare(stored: Digests, own: Digests) -> Differences:
    return Differences(
        differing(stored.keys, own.keys), differing(stored.cuts, own.cuts), differing(stored.variables, own.variables)
    )


def differing(first: Mapping[str, str], second: Mapping[str, str]) -> set[str]:
    """The names that only one of the two has, or that they give different digests."""
    return {name for name, _ in first.items() ^ second.items()}
