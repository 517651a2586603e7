"""Proves that a term has no value but a message's key. Anything that it cannot prove counts as false."""

from typing import NamedTuple

from dqlang import ast
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import RuleTrace, Write
from topology.keys.projection import possible_keys
from topology.keys.terms import (
    TRIGGER,
    UNKNOWN,
    Slice,
    Spelling,
    is_closed,
    is_guard,
    plain_steps,
    qs,
    root_name,
    split_path,
    step_name,
    unwrapped,
)
from topology.keys.tracing import Tracer
from topology.model.application import Application, Rule


class Key(NamedTuple):
    """The partitioning key of a queue, as a term over its message."""

    term: ast.Expr
    slicing: str = ""
    """The slicing that gives it, or `DYNAMIC` for a dynamic queue's name. Without one it is a route."""


class KeyProver:
    """Proves facts about the keys of one application: which key a rule reads by, and which its messages get."""

    def __init__(self, application: Application) -> None:
        program = application.program
        self._application = application
        self._spelling = Spelling(program.modules[0])
        collations = {_collation(module) for module in program.modules}
        self._has_mixed_collations, self._has_collation = len(collations) > 1, any(collations)
        self._traces: dict[str, RuleTrace] = {}
        self._members = {
            (slicing.name, member.queue.name): member.value
            for slicing in application.slicings.values()
            for member in slicing.declaration.members
        }
        self._slicing_keys = {(DYNAMIC, DYNAMIC): Key(qs("property", "queue"), DYNAMIC)}
        self.routes = {found.queue.name: found for found in program.declarations if isinstance(found, ast.RouteDecl)}

    def trace(self, rule: Rule) -> RuleTrace:
        if rule.name not in self._traces:
            tracer = Tracer(self._application.effects, self._spelling, rule.slicing)
            tracer.term(rule.declaration.body)
            reads = [read for read in tracer.trace.reads if (read.slicing or read.whole_queue) not in rule.at_hand]
            writes = tracer.trace.writes
            if self._has_collation:
                writes = [write._replace(conditions=write.conditions.under_any_collation()) for write in writes]
            self._traces[rule.name] = RuleTrace(reads, writes)
        return self._traces[rule.name]

    def slicing_key(self, slicing: str, queue: str) -> Key:
        if (slicing, queue) not in self._slicing_keys:
            term = self._closed(self._members[slicing, queue])
            self._slicing_keys[slicing, queue] = Key(qs("slicekey", slicing) if term == UNKNOWN else term, slicing)
        return self._slicing_keys[slicing, queue]

    def declared_route(self, queue: str) -> Key | None:
        if queue not in self.routes:
            return None
        term = self._closed(self.routes[queue].value)
        return Key(term if term == UNKNOWN else self.settled(term, queue))

    def settled(self, term: ast.Expr, queue: str, *, exactly: bool = False) -> ast.Expr:
        """The plainest term that has the value of this one, if this one has any. The trigger is in `queue`.

        With `exactly`, it also has none where this one has none.
        """
        term = unwrapped(term)
        if is_guard(term):  # A route that fails gives no key either.
            return self.settled(term.body, queue, exactly=exactly)
        if ast.is_call(term, ast.QS, "slicekey") and isinstance(name := term.arguments[0], ast.Literal):
            return self.slicing_key(str(name.value), queue).term if (name.value, queue) in self._members else term
        start, steps = split_path(term)
        if isinstance(start, Slice) and not exactly and self._lead_to_key(steps, start.slicing):
            return self.settled(start.key, queue)
        return term

    def is_portable(self, term: ast.Expr) -> bool:
        """Whether the term means the same in every module, and before the message has been admitted."""
        return is_closed(term) and (not self._has_mixed_collations or plain_steps(term) is not None)

    def is_key(self, term: ast.Expr, queue: str, key: Key) -> bool:
        """Whether for every message of the queue the term is its key, or nothing."""
        term = self.settled(term, queue)
        if term == key.term and self.is_portable(term):
            return True
        if key.slicing:  # It refuses a message with two different values, so any one of them is the key.
            start, steps = split_path(term)
            return start == TRIGGER and any(_include(part, steps) for part in _parts(key.term))
        return term in _parts(key.term) and are_exclusive(_parts(key.term))

    def keeps_key(self, write: Write, queue: str, key: Key, new_key: Key) -> bool:
        """Whether the message that a rule writes has, as its `new_key`, the `key` of the rule's trigger in `queue`."""
        terms = possible_keys(new_key.term, write)
        return bool(terms) and all(self.is_key(term, queue, key) for term in terms)

    def _closed(self, expression: ast.Expr) -> ast.Expr:
        term = unwrapped(Tracer(self._application.effects, self._spelling).term(expression))
        return term if self.is_portable(term) else UNKNOWN

    def _lead_to_key(self, steps: list[ast.Step], slicing: str) -> bool:
        """Whether the steps, from any message of the slicing, find nothing but its key."""
        root = step_name(steps[0]) if steps and steps[0].axis == "child" else None
        for queue in self._application.slicings[slicing].queues:
            key = self.slicing_key(slicing, queue).term
            if not _include(key, steps) and (root is None or root_name(key) in (None, root)):
                return False
        return True


def are_exclusive(terms: tuple[ast.Expr, ...]) -> bool:
    """Whether at most one has a value, because each asks for another root element."""
    roots = {root_name(term) for term in terms}
    return None not in roots and len(roots) == len(terms)


def _parts(term: ast.Expr) -> tuple[ast.Expr, ...]:
    if isinstance(term, ast.SetOperation) and term.operator == "union":
        return (*_parts(term.left), *_parts(term.right))
    return term.items if isinstance(term, ast.SequenceExpr) else (term,)


def _include(path: ast.Expr, steps: list[ast.Step]) -> bool:
    """Whether the path finds every node that the steps find."""
    wider = plain_steps(path)
    return wider is not None and len(wider) == len(steps) and all(map(_includes_step, wider, steps))


def _includes_step(wide: ast.Step, narrow: ast.Step) -> bool:
    if wide.axis != narrow.axis:
        return False
    if isinstance(wide.test, ast.NameTest) and isinstance(narrow.test, ast.NameTest):
        return wide.test.uri in (None, narrow.test.uri) and wide.test.local in (None, narrow.test.local)
    return wide.test == narrow.test


def _collation(module: ast.Module) -> tuple[str, ...]:
    setters = (found for found in module.declarations if isinstance(found, ast.Setter))
    return next((setter.values for setter in setters if setter.name == "default collation"), ())
