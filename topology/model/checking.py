"""Turns a parsed program into a checked application."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from dqlang import ast, syntax
from dqlang.errors import Position, XQueryError
from topology.interfaces.registry import interface_of
from topology.model.application import DYNAMIC, ERRORS, Application, Queue, Rule, Slicing
from topology.model.credentials import masking_secrets, without_secret_excerpts
from topology.model.declarations import DUPLICATE_NAME, MISPLACED, UNKNOWN_NAME, Declarations
from topology.model.distribution import Distribution
from topology.model.limits import declared_limits
from topology.model.reach import Call, Reach, looks_up_functions

_ON_THE_MESSAGE_ALONE = ("message", "id", "property")
_IN_REQUIRE = ("history", "message", "id", "property", "timestamp", "slicekey")
_HISTORY_FUNCTIONS = ("slice", "queue", "history", "slicekey", "timestamp", *_ON_THE_MESSAGE_ALONE)


def load_application(path: Path) -> Application:
    with masking_secrets():
        program = syntax.load(path)
    return check(without_secret_excerpts(program))


def check(program: ast.Program) -> Application:
    """Checks all that concerns queues. XQuery's own static errors come when the application is compiled."""
    return _Checker(program).application()


def unfed_queues(application: Application) -> Iterator[tuple[Position | None, str]]:
    """A warning for each queue that no message can reach."""
    fed = {ERRORS, DYNAMIC}.union(*(rule.queues_fed for rule in application.rules.values()))
    references = [rule.declaration.errorqueue for rule in application.rules.values()]
    for queue in application.queues.values():
        references += [queue.declaration.errorqueue, None if queue.kind == "incoming" else queue.declaration.response]
    fed.update(reference.name for reference in references if reference)
    for queue in application.queues.values():
        if queue.name not in fed and not queue.original and queue.kind != "incoming" and not queue.interface.is_remote:
            yield queue.declaration.position, f"nothing feeds the queue {queue.name}"


class _Checker:
    def __init__(self, program: ast.Program) -> None:
        self._program = program
        self._declared = Declarations(program)
        self._reach = Reach(program)
        self._slicings = {
            name: Slicing(declaration, tuple(member.queue.name for member in declaration.members))
            for name, declaration in self._declared.slicings.items()
        }
        self._distribution = Distribution(program, self._declared, self._slicings)

    def application(self) -> Application:
        for declaration in self._program.declarations:
            self._check_declaration(declaration)
        rules = {name: self._rule(declaration) for name, declaration in self._declared.rules.items()}
        options = (found for found in self._program.declarations if isinstance(found, ast.OptionDecl))
        limits = declared_limits(option for option in options if option.name.uri == ast.QS)
        queues, broadcasts = self._distribution.extended(self._queues(rules.values())), self._distribution.broadcasts
        return Application(self._program, queues, self._slicings, self._declared.classes, rules, limits, broadcasts)

    def _queues(self, rules: Collection[Rule]) -> dict[str, Queue]:
        declarations = dict(self._declared.queues)
        read = set[str]().union(*(rule.queues_read | rule.mirrors_read for rule in rules))
        if self._declared.classes or DYNAMIC in read or any(DYNAMIC in rule.queues_fed for rule in rules):
            declarations[DYNAMIC] = ast.QueueDecl(DYNAMIC, ast.QueueKind.BASIC, persistent=True)
        read.update(*(slicing.queues for slicing in self._slicings.values() if slicing.declaration.require))
        accessed = read.union(*(rule.queues for rule in rules if rule.deletes))
        slicings_of, rules_of = defaultdict(list), defaultdict(list)
        for slicing in self._slicings.values():
            for name in slicing.queues:
                slicings_of[name].append(slicing.name)
        for rule in rules:
            for name in rule.queues:
                rules_of[name].append(rule)
        return {
            name: Queue(declaration, tuple(slicings_of[name]), tuple(rules_of[name]), name in read, name in accessed)
            for name, declaration in declarations.items()
        }

    def _rule(self, declaration: ast.RuleDecl) -> Rule:
        target = declaration.target.name
        slicing = target if target in self._slicings else None
        nodes = list(self._reach.nodes(declaration.body))
        slicings_read, queues_read = set[str](), set[str]()
        if any(map(looks_up_functions, nodes)):
            slicings_read, queues_read = set(self._slicings), {DYNAMIC}
        for call in self._reach.calls(declaration.body):
            if call.name == "history":
                raise XQueryError(MISPLACED, "qs:history() stands only in a slicing's require", call.node.position)
            if call.name in ("slice", "slicekey") and not call.arguments and slicing is None:
                problem = f"qs:{call.name}() needs a rule for a slicing, but {declaration.name} is for {target}"
                raise XQueryError(MISPLACED, problem, call.node.position)
            if call.name == "slice":
                named = call.literal(-1) if call.arguments else slicing
                slicings_read.update([named] if named else self._slicings)
            elif call.name == "queue" and call.arguments:
                queues_read.add(call.literal(0) or DYNAMIC)
        at_hand, mirrors_read = self._distribution.at_hand(declaration), self._distribution.mirrors(declaration)
        slicings_read, queues_read = slicings_read - at_hand, queues_read - at_hand
        rule = Rule(
            declaration,
            queues=self._triggers(target),
            slicing=slicing,
            queue_class=target if target in self._declared.classes else None,
            slicings_read=frozenset(slicings_read),
            queues_read=frozenset(queues_read.union(*(self._slicings[name].queues for name in slicings_read))),
            queues_fed=frozenset(filter(None, map(_fed_queue, nodes))),
            deletes=any(isinstance(node, ast.DeleteExpr) for node in nodes),
            at_hand=at_hand,
            mirrors_read=mirrors_read,
        )
        self._distribution.check_reader(rule)
        return rule

    def _triggers(self, target: str) -> tuple[str, ...]:
        if target in self._slicings:
            return self._slicings[target].queues
        if target in self._declared.classes:
            queues = self._declared.queues.values()
            return (*(queue.name for queue in queues if queue.queue_class == ast.Ref(target)), DYNAMIC)
        return (target,)

    def _check_declaration(self, declaration: ast.Declaration) -> None:
        for node in ast.walk(declaration):
            if isinstance(node, ast.EnqueueExpr):
                self._check_enqueue(node)
            elif isinstance(node, ast.CreateQueueExpr):
                self._declared.require(node.queue_class, "class")
            elif isinstance(node, ast.FunctionCall) and node.name.uri == ast.QS:
                self._check_names(Call(node.name.local, node.arguments, node))
        if isinstance(declaration, ast.QueueDecl):
            self._allow_only(declaration, (), "a queue's setting")
        elif isinstance(declaration, ast.RouteDecl):
            self._declared.require(declaration.queue, "queue")
            self._allow_only(declaration, (*_ON_THE_MESSAGE_ALONE, "slicekey"), "a route")
        elif isinstance(declaration, ast.SlicingDecl):
            for member in declaration.members:
                self._allow_only(member, _ON_THE_MESSAGE_ALONE, "a slicing's value, which sees the message alone")
            if declaration.require:
                self._allow_only(declaration.require, _IN_REQUIRE, "a require condition, which sees qs:history()")

    def _check_names(self, call: Call) -> None:
        place = {("slice", 2): 1, ("slicekey", 1): 0, ("slicekey", 2): 0, ("queue", 1): 0}.get(
            (call.name, len(call.arguments))
        )
        if place is None or (argument := call.arguments[place]) is None:
            return
        name, kind = call.literal(place), "queue" if call.name == "queue" else "slicing"
        declared = self._declared.queues if kind == "queue" else self._slicings
        if (bare := _bare_name(argument)) in declared:
            problem = f'{bare} selects an element here; write "{bare}" for the {kind}, or ./{bare} for the element'
            raise XQueryError(UNKNOWN_NAME, problem, argument.position)
        if place == 1 and name not in declared and (first := call.literal(0)) in declared:
            raise XQueryError(UNKNOWN_NAME, f'the key comes first: qs:slice(KEY, "{first}")', call.node.position)
        if name is not None:
            self._declared.require(ast.Ref(name, position=argument.position), kind)

    def _check_enqueue(self, update: ast.EnqueueExpr) -> None:
        names = set()
        for option in update.properties:
            if option.name in names:
                raise XQueryError(DUPLICATE_NAME, f"the property {option.name} is set twice", option.position)
            if option.name == "queue":
                raise XQueryError(MISPLACED, "the property queue is always the message's queue", option.position)
            names.add(option.name)
        queue = None
        if isinstance(update.target, ast.Ref):
            self._declared.require(update.target, "queue")
            queue = self._declared.queues[update.target.name]
            if queue.original:
                problem = f"{queue.name} is a copy, which takes its messages from {queue.original.name} alone"
                raise XQueryError(MISPLACED, problem, update.target.position)
        timing = names & {"delay", "at"}
        if queue and queue.kind == "echo":
            if len(timing) != 1:
                problem = f"the echo queue {queue.name} needs either `with delay value …` or `with at value …`"
                raise XQueryError(MISPLACED, problem, update.position)
        elif timing and not (queue and interface_of(queue).is_remote):
            raise XQueryError(MISPLACED, f"`with {min(timing)}` is for echo queues only", update.position)

    def _allow_only(self, root: ast.Node, allowed: Collection[str], place: str) -> None:
        for call in self._reach.calls(root):
            if call.name in _HISTORY_FUNCTIONS and call.name not in allowed:
                raise XQueryError(MISPLACED, f"qs:{call.name} cannot be used in {place}", call.node.position)


def _bare_name(node: ast.Expr) -> str | None:
    """The name, if the expression is nothing else."""
    if isinstance(node, ast.Step) and node.axis == "child" and isinstance(node.test, ast.NameTest):
        return None if node.predicates or node.test.prefix else node.test.local
    return None


def _fed_queue(node: ast.Node) -> str | None:
    if isinstance(node, ast.EnqueueExpr):
        return node.target.name if isinstance(node.target, ast.Ref) else DYNAMIC
    return DYNAMIC if isinstance(node, ast.CreateQueueExpr | ast.DestroyQueueExpr) else None
