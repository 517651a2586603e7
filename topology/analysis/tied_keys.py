"""Finds keys that keep two racing chains in one task without keeping their fragment whole."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from dqlang import ast
from topology.analysis.chains import CLOCK, ChainStep, StepKind
from topology.analysis.locality import Obstacle
from topology.analysis.races import Tie
from topology.keys.projection import certain_key, possible_keys
from topology.keys.prover import Key, KeyProver
from topology.keys.terms import TRIGGER, is_same_in_timer, is_single, join_path, plain_steps, varies
from topology.model.application import Application, describe_queue
from topology.model.home import HOME


class TiedKeys:
    """Chooses routes for the queues of ties.

    Two chains share a task if they keep the key of the history all the way, or else any key that both start with.
    """

    def __init__(self, application: Application, prover: KeyProver, keys: Mapping[str, Key]) -> None:
        """`keys` are those that the history accesses ask for."""
        self._application = application
        self._prover = prover
        self._keys = keys
        self._routes: dict[str, Key] = {}

    def key(self, queue: str) -> Key | None:
        return self._keys.get(queue) or self._routes.get(queue)

    def settle(self, tie: Tie) -> Obstacle | None:
        """Gives the tie's queues the routes that they need, or tells why there are none."""
        if all(map(self._follows_sender, tie.queues)):
            return None
        self._route_backwards(tie, tie.steps)
        if not (lost := [step for step in tie.steps if not self._keeps_key(step)]):
            return None
        step = next((step for step in lost if self.key(step.source) and self.key(step.queue)), lost[-1])
        inner = [step for step in tie.steps if step.queue in tie.queues]
        self._route_backwards(tie, inner)
        if self._start_together(tie) and all(map(self._stays, inner)):
            return None
        source, target = describe_queue(step.source), describe_queue(step.queue)
        text = f"two chains of rules would race, and no key provably stays the same from {source} to {target}"
        if step.queue == HOME:
            text = f"two chains of rules would race to a `changes of` queue, and no key keeps {source} with the other"
        return Obstacle(text, "", step.position)

    def _follows_sender(self, name: str) -> bool:
        """The router sends one trigger's messages for such queues to one task, which is its own if it can be."""
        queue = self._application.queues[name]
        return not self.key(name) and bool(queue.rules) and not queue.original and queue.kind is not ast.QueueKind.ECHO

    def _route_backwards(self, tie: Tie, steps: Iterable[ChainStep]) -> None:
        """Gives each of the tie's queues that has no key the one that its consequences on these steps will have."""
        for name in tie.queues:
            self._routes.pop(name, None)
        into = defaultdict(list)
        for step in steps:
            into[step.queue].append(step)
        keyed = [(name, key) for name in into if (key := self._keys.get(name))]
        for name, key in keyed:
            for step in into.get(name, ()):
                terms = possible_keys(key.term, step.write) if step.write else [key.term]
                if terms and not self.key(step.source) and self._route(step.source, terms[0]):
                    keyed.append((step.source, self._routes[step.source]))

    def _route(self, queue: str, term: ast.Expr) -> bool:
        term = self._prover.settled(term, queue)
        if is_possible := self._prover.is_portable(term) and varies(term):
            self._routes[queue] = Key(term)
        return is_possible

    def _keeps_key(self, step: ChainStep) -> bool:
        """Two messages race only under one key. If each step keeps its key or has none, all their causes had it."""
        key, new_key = self.key(step.source), self.key(step.queue)
        if not (key and new_key):
            return False
        if not step.write:
            return self._new_key(step, new_key.term) == key.term
        return self._prover.keeps_key(step.write, step.source, key, new_key) and (
            bool(key.slicing) or is_single(key.term) or _shows_all_values(step.write.message, new_key)
        )

    def _start_together(self, tie: Tie) -> bool:
        """Whether the first messages of each two chains have the same key. One that needs none is given it."""
        for race in tie.races:
            keyed, other = sorted((race.first, race.second), key=lambda step: not self.key(step.tied_queue))
            if self._follows_sender(keyed.tied_queue) and self._follows_sender(other.tied_queue):
                continue
            if race.source == CLOCK or not (term := self._first_key(keyed)):
                return False
            if other.kind is not StepKind.TIMER and other.write and not self.key(other.queue):
                for candidate in (term, *_attributes(other.write.message)):
                    if self._new_key(other, candidate) == term and self._route(other.queue, candidate):
                        return self._start_together(tie)
            if self._first_key(other) != term:
                return False
        return True

    def _first_key(self, step: ChainStep) -> ast.Expr | None:
        key = self.key(step.tied_queue)
        return key and (key.term if step.kind is StepKind.TIMER else self._new_key(step, key.term))

    def _stays(self, step: ChainStep) -> bool:
        if self._follows_sender(step.queue):
            return True
        key, new_key = self.key(step.source), self.key(step.queue)
        return bool(key and new_key and self._new_key(step, new_key.term) == key.term)

    def _new_key(self, step: ChainStep, key: ast.Expr) -> ast.Expr | None:
        """The value that `key` has for the step's new message, as a term over its cause."""
        if not step.write:
            is_kept = step.kind is StepKind.COPY or (step.kind is StepKind.TIMER and is_same_in_timer(key))
            return key if is_kept else None
        term = certain_key(key, step.write)
        term = term and self._prover.settled(term, step.source, exactly=True)
        return term if term and self._prover.is_portable(term) else None


def _shows_all_values(message: ast.Expr, new_key: Key) -> bool:
    """A route with several values gives no key. The new message must then not get one of these values as its own."""
    return (isinstance(message, ast.DirectElement) or message == TRIGGER) and plain_steps(new_key.term) is not None


def _attributes(message: ast.Expr) -> list[ast.Expr]:
    """A path to each attribute that a constructor gives the root element."""
    if not isinstance(message, ast.DirectElement):
        return []
    root = _named_step("child", message.name)
    return [join_path(TRIGGER, [root, _named_step("attribute", found.name)]) for found in message.attributes]


def _named_step(axis: str, name: ast.Name) -> ast.Step:
    return ast.Step(axis, ast.NameTest(name.uri, name.local, name.prefix))
