"""The queues, slicings, classes and rules that a program declares, checked one by one and against each other."""

import re
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Diagnostics, XQueryError, alternatives, suggestion
from topology.interfaces.validation import check_interface
from topology.model.application import ERRORS

UNKNOWN_NAME = "DQST0001"
DUPLICATE_NAME = "DQST0002"
MISPLACED = "DQST0003"
BAD_SETTING = "DQST0004"

_MAX_NAME_LENGTH = 100
_RESERVED = re.compile(r"demaq(\..*)?")

_Named = TypeVar("_Named", ast.QueueDecl, ast.SlicingDecl, ast.ClassDecl, ast.RuleDecl)


class Declarations:
    def __init__(self, program: ast.Program) -> None:
        self._all = program.declarations
        self._kinds: dict[str, str] = {}
        self.queues = self._collect(ast.QueueDecl, "queue", self._kinds)
        self.slicings = self._collect(ast.SlicingDecl, "slicing", self._kinds)
        self.classes = self._collect(ast.ClassDecl, "class", self._kinds)
        self.rules = self._collect(ast.RuleDecl, "rule", {})
        if self._kinds.setdefault(ERRORS, "queue") != "queue":
            taken = self.slicings.get(ERRORS) or self.classes[ERRORS]
            raise XQueryError(DUPLICATE_NAME, f"{ERRORS} is the name of the error queue", taken.position)
        self.queues.setdefault(ERRORS, ast.QueueDecl(ERRORS, ast.QueueKind.BASIC, persistent=True))
        self._require_plain_target(ast.Ref(ERRORS, position=self.queues[ERRORS].position), "an error queue")
        for queue in self.queues.values():
            self._check_queue(queue)
        for slicing in self.slicings.values():
            self._check_slicing(slicing)
        for rule in self.rules.values():
            self.require(rule.target, "queue", "slicing", "class")
            if rule.errorqueue:
                self._require_plain_target(rule.errorqueue, "an error queue")

    def require(self, reference: ast.Ref, *kinds: str) -> None:
        """The name must be declared as one of these kinds."""
        name, wanted = reference.name, alternatives(kinds)
        if name not in self._kinds:
            known = [known for known, kind in self._kinds.items() if kind in kinds]
            raise XQueryError(UNKNOWN_NAME, f"there is no {wanted} {name}{suggestion(name, known)}", reference.position)
        if self._kinds[name] not in kinds:
            raise XQueryError(UNKNOWN_NAME, f"{name} is a {self._kinds[name]}, not a {wanted}", reference.position)

    def _collect(self, of: type[_Named], kind: str, taken: dict[str, str]) -> dict[str, _Named]:
        found: dict[str, _Named] = {}
        for declaration in self._all:
            if isinstance(declaration, of):
                name, position = declaration.name, declaration.position
                if name in taken:
                    raise XQueryError(DUPLICATE_NAME, f"there is already a {taken[name]} named {name}", position)
                if kind != "rule" and _RESERVED.fullmatch(name):
                    raise XQueryError(DUPLICATE_NAME, "demaq and names that start with demaq. are taken", position)
                if len(name) > _MAX_NAME_LENGTH:
                    raise XQueryError(BAD_SETTING, f"a name has at most {_MAX_NAME_LENGTH} characters", position)
                taken[name], found[name] = kind, declaration
        return found

    def _check_queue(self, queue: ast.QueueDecl) -> None:
        if queue.queue_class:
            self.require(queue.queue_class, "class")
        if queue.errorqueue:
            self._require_plain_target(queue.errorqueue, "an error queue")
        if queue.response:
            if queue.kind == "basic":
                raise XQueryError(MISPLACED, "a basic queue has no response queue", queue.response.position)
            self._require_plain_target(queue.response, "a response queue")
        elif queue.kind == "echo":
            raise XQueryError(MISPLACED, f"the echo queue {queue.name} needs `response QUEUE`", queue.position)
        check_interface(queue, diagnostics := Diagnostics())
        diagnostics.raise_errors()

    def _check_slicing(self, slicing: ast.SlicingDecl) -> None:
        seen = set()
        for member in slicing.members:
            self.require(member.queue, "queue")
            if member.queue.name in seen:
                problem = f"the slicing {slicing.name} names the queue {member.queue.name} twice"
                raise XQueryError(DUPLICATE_NAME, problem, member.queue.position)
            seen.add(member.queue.name)

    def _require_plain_target(self, reference: ast.Ref, role: str) -> None:
        self.require(reference, "queue")
        queue = self.queues[reference.name]
        if queue.kind == "echo":
            raise XQueryError(MISPLACED, f"the echo queue {reference.name} cannot be {role}", reference.position)
        if queue.original or queue.unpacks:
            problem = f"{reference.name} takes only copies or packages, so it cannot be {role}"
            raise XQueryError(MISPLACED, problem, reference.position)
