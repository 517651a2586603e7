"""The table of the names that a program's `create` statements declare."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar, cast

from dqlang import ast
from dqlang.errors import Diagnostics, alternatives, suggestion
from dqlang.errors.codes import BAD_SETTING, DUPLICATE_NAME, UNKNOWN_NAME
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.table_analysis import analyze_tables, resolve_table
from dqlang.semantics.tables import Table
from topology.model.application import ERRORS

_MAX_NAME_LENGTH = 100
RESERVED_NAME = re.compile(r"demaq(\..*)?")
_WITH_OWN_NAMESPACE = (ast.RuleDecl, ast.ServiceDecl, ast.ScheduleDecl, ast.TableDecl)

_Named = TypeVar("_Named", bound=ast.NamedStatement)
_Kind = type[ast.NamedStatement]


class Declarations:
    """Resolves the names of queues, slicings, classes, rules and tables, and reports those that are unknown or taken.

    Rules, services, schedules and tables each have a namespace of their own, and all other kinds share one. A name
    that is declared twice has its first declaration of each kind, so that its uses cause no further errors.
    """

    def __init__(self, program: ast.Program, effects: EffectAnalysis, diagnostics: Diagnostics) -> None:
        self.program = program
        self.effects = effects
        self.diagnostics = diagnostics
        self._by_kind: defaultdict[_Kind, dict[str, ast.NamedStatement]] = defaultdict(dict)
        self._shared: dict[str, ast.NamedStatement] = {}
        for declaration in program.declarations:
            if isinstance(declaration, ast.NamedStatement):
                self._declare(declaration)
        errors = self._by_kind[ast.QueueDecl].setdefault(ERRORS, ast.QueueDecl(ERRORS, ast.QueueKind.BASIC, True))
        self._shared.setdefault(ERRORS, errors)
        self.queues = self.of_kind(ast.QueueDecl)
        self.slicings = self.of_kind(ast.SlicingDecl)
        self.classes = self.of_kind(ast.ClassDecl)
        self.rules = self.of_kind(ast.RuleDecl)
        self.table_model = analyze_tables(effects, diagnostics)

    def of_kind(self, kind: type[_Named]) -> Mapping[str, _Named]:
        return cast(Mapping[str, _Named], self._by_kind[kind])

    def resolve(self, reference: ast.Ref, *kinds: type[_Named]) -> _Named | None:
        """The declaration of a name that must be of one of these kinds, or `None` once an error has been reported."""
        name = reference.name
        for kind in kinds:
            if found := self.of_kind(kind).get(name):
                return found
        if not any(self.program.may_declare(kind.keyword, name) for kind in kinds):
            wanted = alternatives(kind.keyword for kind in kinds)
            if name in self._shared and ast.RuleDecl not in kinds:
                problem = f"{name} is a {self._shared[name].keyword}, not a {wanted}"
            elif name in self.table_model.tables and ast.RuleDecl not in kinds:
                problem = f"{name} is a {self.table_model.tables[name].declarations[0].keyword}, not a {wanted}"
            else:
                known = (known for kind in kinds for known in self._by_kind[kind])
                problem = f"there is no {wanted} {name}{suggestion(name, known)}"
            self.error(UNKNOWN_NAME, problem, reference)
        return None

    def resolve_table(self, reference: ast.Ref) -> Table | None:
        """The relation or the view of a name, or `None` once an error has been reported."""
        resolve_table(reference, self.table_model.tables, self.program, self.diagnostics)
        return self.table_model.tables.get(reference.name)

    def error(self, code: str, problem: str, node: ast.Node) -> None:
        self.diagnostics.error(code, problem, node.position)

    @cached_property
    def broadcasts(self) -> list[ast.BroadcastDecl]:
        return [found for found in self.program.declarations if isinstance(found, ast.BroadcastDecl)]

    @cached_property
    def broadcast_queues(self) -> dict[str, ast.Ref]:
        """The queues that are broadcast, each with the first reference that says so."""
        return {queue.name: queue for found in self.broadcasts[::-1] for queue in found.queues[::-1]}

    def slicings_of(self, queue: str) -> list[ast.SlicingDecl]:
        """The slicings that a queue is a member of."""
        return self._memberships.get(queue, [])

    @cached_property
    def _memberships(self) -> dict[str, list[ast.SlicingDecl]]:
        memberships: dict[str, list[ast.SlicingDecl]] = {}
        for slicing in self.slicings.values():
            for queue in slicing.queues:
                memberships.setdefault(queue, []).append(slicing)
        return memberships

    def _declare(self, declaration: ast.NamedStatement) -> None:
        name, is_shared = declaration.name, not isinstance(declaration, _WITH_OWN_NAMESPACE)
        first_of_kind = self._by_kind[type(declaration)].setdefault(name, declaration)
        first = self._shared.setdefault(name, declaration) if is_shared else first_of_kind
        if name == ERRORS and is_shared and not isinstance(declaration, ast.QueueDecl):
            self.error(DUPLICATE_NAME, f"{ERRORS} is the name of the error queue", declaration)
        elif first is not declaration and not isinstance(declaration, ast.TableDecl):  # Their analysis reports it.
            self.error(DUPLICATE_NAME, f"there is already a {first.keyword} named {name}", declaration)
        elif is_shared and RESERVED_NAME.fullmatch(name):
            self.error(DUPLICATE_NAME, "demaq and names that start with demaq. are taken", declaration)
        elif len(name) > _MAX_NAME_LENGTH:
            self.error(BAD_SETTING, f"a name has at most {_MAX_NAME_LENGTH} characters", declaration)
