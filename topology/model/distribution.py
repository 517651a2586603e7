"""Checks the declarations that put history where it is needed: `copy of`, `unpack` and `create broadcast`."""

import dataclasses
from collections.abc import Mapping

from dqlang import ast
from dqlang.errors import XQueryError, suggestion
from topology.interfaces.registry import interface_of
from topology.model.application import Broadcast, Queue, Rule, Slicing
from topology.model.declarations import DUPLICATE_NAME, MISPLACED, UNKNOWN_NAME, Declarations


class Distribution:
    def __init__(self, program: ast.Program, declared: Declarations, slicings: Mapping[str, Slicing]) -> None:
        self._declared = declared
        self._slicings = slicings
        self._broadcast_queues: set[str] = set()
        for queue in declared.queues.values():
            if queue.original or queue.unpacks:
                self._check_queue(queue)
        self.broadcasts = tuple(
            self._broadcast(found) for found in program.declarations if isinstance(found, ast.BroadcastDecl)
        )

    def mirrors(self, rule: ast.RuleDecl) -> frozenset[str]:
        return frozenset(name for found in self.broadcasts if rule.name in found.readers for name in found.queues)

    def at_hand(self, rule: ast.RuleDecl) -> frozenset[str]:
        queue, mirrors = self._declared.queues.get(rule.target.name), self.mirrors(rule)
        packed = (slicing.name for slicing in queue.unpacks) if queue else ()
        mirrored = (
            (name for name, found in self._slicings.items() if mirrors.issuperset(found.queues)) if mirrors else ()
        )
        return mirrors.union(packed, mirrored)

    def check_reader(self, rule: Rule) -> None:
        if not rule.at_hand:
            return
        if rule.deletes:
            problem = f"{rule.name} reads mirrored or packed messages, so it cannot delete"
        elif needed := rule.mirrors_read & {*rule.queues, *rule.queues_fed}:
            problem = f"{rule.name} is for {min(needed)} or enqueues into it, so it cannot read a mirror of it"
        else:
            return
        raise XQueryError(MISPLACED, problem, rule.declaration.position)

    def extended(self, queues: Mapping[str, Queue]) -> dict[str, Queue]:
        """The queues with their ties to copies and mirrors. An original keeps whatever history its copy keeps."""
        extended = dict(queues)
        for name in self._broadcast_queues:
            extended[name] = dataclasses.replace(extended[name], is_broadcast=True, is_read=True, is_accessed=True)
        for name, queue in queues.items():
            if reference := queue.declaration.original:
                copy = extended[name] = dataclasses.replace(extended[name], original=reference.name)
                original = extended[reference.name]
                extended[original.name] = dataclasses.replace(
                    original,
                    copies=(*original.copies, name),
                    copy_slicings=original.copy_slicings + copy.slicings,
                    is_read=original.is_read or copy.is_read,
                    is_accessed=original.is_accessed or copy.is_accessed,
                )
        return extended

    def _check_queue(self, queue: ast.QueueDecl) -> None:
        is_basic = queue.kind == "basic" or interface_of(queue).is_remote
        if not is_basic or queue.schema or queue.queue_class or (queue.original and queue.unpacks):
            problem = "a queue has `copy of` or `unpack` only if it is basic, has no schema and no class, and not both"
            raise XQueryError(MISPLACED, problem, queue.position)
        if queue.original:
            self._check_copy(queue, queue.original)
            return
        for slicing in queue.unpacks:
            self._declared.require(slicing, "slicing")
        if queue.persistent or any(queue.name in slicing.queues for slicing in self._slicings.values()):
            problem = f"{queue.name} unpacks its messages, so it must be transient and in no slicing"
            raise XQueryError(MISPLACED, problem, queue.position)

    def _check_copy(self, copy: ast.QueueDecl, reference: ast.Ref) -> None:
        self._declared.require(reference, "queue")
        queues = self._declared.queues
        original = queues[reference.name]
        if original.original or original.unpacks:
            problem = f"{original.name} holds copies or unpacked messages, which cannot be copied"
            raise XQueryError(MISPLACED, problem, reference.position)
        if copy.persistent and not original.persistent:
            raise XQueryError(MISPLACED, f"a copy of the transient {original.name} must be transient", copy.position)
        for slicing in (found for found in self._slicings.values() if copy.name in found.queues):
            if sum(name == original.name or queues[name].original == reference for name in slicing.queues) > 1:
                problem = f"the slicing {slicing.name} would hold each message of {original.name} twice"
                raise XQueryError(DUPLICATE_NAME, problem, slicing.declaration.position)

    def _broadcast(self, declaration: ast.BroadcastDecl) -> Broadcast:
        queues, rules = tuple(queue.name for queue in declaration.queues), self._declared.rules
        for queue in declaration.queues:
            self._declared.require(queue, "queue")
            if queue.name in self._broadcast_queues:
                raise XQueryError(DUPLICATE_NAME, f"{queue.name} is broadcast twice", queue.position)
            self._broadcast_queues.add(queue.name)
        for slicing in self._slicings.values():
            if not set(queues).isdisjoint(slicing.queues) and (missing := set(slicing.queues).difference(queues)):
                problem = f"the broadcast needs {min(missing)} too, since its queues share the slicing {slicing.name}"
                raise XQueryError(MISPLACED, problem, declaration.position)
        for reader in declaration.readers:
            if reader.name not in rules:
                problem = f"there is no rule {reader.name}{suggestion(reader.name, rules)}"
                raise XQueryError(UNKNOWN_NAME, problem, reader.position)
        return Broadcast(queues, tuple(reader.name for reader in declaration.readers))
