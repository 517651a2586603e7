"""The locality check of the paper's section 5.2.1: finds one key for each queue of a fragment, or what prevents it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Position
from dqlang.printer import print_expression
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import HistoryRead
from topology.keys.prover import Key, KeyProver, are_exclusive
from topology.keys.terms import Item, Slice, as_source, is_closed, varies
from topology.model.application import Application, Queue, Rule, describe_queue


class Obstacle(NamedTuple):
    """An obstacle is one reason why a fragment cannot be partitioned."""

    text: str
    rule: str
    position: Position | None


class _Lookup(NamedTuple):
    rule: Rule
    read: HistoryRead
    key: ast.Expr


class Locality:
    """Checks whether a fragment is local, and finds its keys or its obstacles.

    A fragment is local if every slice that a task may read or shorten lies wholly in that task.
    So the members of such a slicing are partitioned by it, and each trigger goes where the key that it looks up goes.
    """

    def __init__(self, application: Application, prover: KeyProver, queues: Sequence[str]) -> None:
        self.keys: dict[str, Key] = {}
        self._application = application
        self._prover = prover
        members = [application.queues[name] for name in queues]
        self._readers = self._accessed_slicings(members)
        found = [obstacle for queue in members for obstacle in self._find_key(queue)]
        found = found or [obstacle for queue in members for obstacle in self._check_feedback(queue)]
        self.obstacles = tuple(dict.fromkeys(found))

    def _accessed_slicings(self, queues: Sequence[Queue]) -> dict[str, tuple[str, Position | None]]:
        """The slicings in use, each with a rule that reads it and where, or else with the place of its `require`."""
        readers: dict[str, tuple[str, Position | None]] = {}
        for queue in queues:
            for name in queue.slicings:
                if require := self._application.slicings[name].declaration.require:
                    readers[name] = "", require.position
        for rule in (rule for queue in queues for rule in queue.rules):
            for read in self._prover.trace(rule).reads:
                if read.slicing:
                    readers[read.slicing] = rule.name, read.position
        return readers

    def _find_key(self, queue: Queue) -> Iterator[Obstacle]:
        lookups = []
        for rule in queue.rules:
            for read in self._prover.trace(rule).reads:
                if read.slicing:
                    lookups.append(_Lookup(rule, read, self._prover.settled(read.key, queue.name)))
                elif read.whole_queue:
                    yield Obstacle(f"reads the whole queue {read.whole_queue}", rule.name, read.position)
                else:
                    yield Obstacle("may read any slicing or queue", rule.name, read.position)
        slicings = [DYNAMIC] if queue.is_dynamic else [name for name in queue.slicings if name in self._readers]
        if slicings:
            self.keys[queue.name] = self._prover.slicing_key(slicings[0], queue.name)
            yield from self._check_slicings(queue, slicings)
        elif key := self._prover.declared_route(queue.name) or self._route(queue, lookups):
            self.keys[queue.name] = key
        # A lookup by one of several rival slicings is no fault of its own.
        keys = [self._prover.slicing_key(name, queue.name) for name in slicings[1:]]
        for lookup in lookups:
            if any(self._prover.is_key(lookup.key, queue.name, key) for key in keys):
                continue
            if problem := self._problem(lookup, queue):
                what = "dynamic queues" if lookup.read.slicing == DYNAMIC else lookup.read.slicing
                yield Obstacle(f"reads {what} by {problem}", lookup.rule.name, lookup.read.position)

    def _check_slicings(self, queue: Queue, slicings: Sequence[str]) -> Iterator[Obstacle]:
        first, key = slicings[0], self.keys[queue.name]
        for other in slicings[1:]:
            if self._prover.slicing_key(other, queue.name).term != key.term:
                rule, position = self._readers[other]
                access = f"reads {other}" if rule else f"a require shortens {other}"
                yield Obstacle(
                    f"{access}, but {queue.name} is also sliced by {first}, with another key", rule, position
                )

    def _route(self, queue: Queue, lookups: Sequence[_Lookup]) -> Key | None:
        terms = tuple(dict.fromkeys(found.key for found in lookups if self._can_route(found.key)))
        if not terms:
            return None
        own = (self._prover.slicing_key(slicing, queue.name) for slicing in queue.slicings)
        return next(
            (key for key in own if all(self._prover.is_key(term, queue.name, key) for term in terms)),
            Key(ast.SequenceExpr(terms) if len(terms) > 1 and are_exclusive(terms) else terms[0]),
        )

    def _can_route(self, term: ast.Expr) -> bool:
        return self._prover.is_portable(term) and varies(term)

    def _problem(self, lookup: _Lookup, queue: Queue) -> str | None:
        key, parts = self.keys.get(queue.name), list(ast.walk(lookup.key))
        if key and self._prover.is_key(lookup.key, queue.name, key):
            return None
        if any(isinstance(part, Slice) for part in parts):
            return "a key that comes from an earlier lookup"
        if any(isinstance(part, Item) for part in parts):
            return "several keys for one message"
        if not self._prover.is_portable(lookup.key):
            return "a key that cannot be told from the message alone"
        if key is None or not varies(lookup.key):
            return "the same key for every message"
        return f"{describe(Key(lookup.key))}, but {queue.name} is placed by {describe(key)}"

    def _check_feedback(self, queue: Queue) -> Iterator[Obstacle]:
        """A message that a rule enqueues into a queue that it reads is processed first, so it must stay in its task."""
        for rule in queue.rules:
            for write in self._prover.trace(rule).writes:
                if write.queue in rule.queues_read and not self._prover.keeps_key(
                    write, queue.name, self.keys[queue.name], self.keys[write.queue]
                ):
                    target = describe_queue(write.queue)
                    text = f"writes to {target}, whose history it reads, and not provably under the key that it read"
                    yield Obstacle(text, rule.name, write.position)


def describe(key: Key) -> str:
    if key.slicing:
        return "the queue's name" if key.slicing == DYNAMIC else f"the slicing {key.slicing}"
    return " ".join(print_expression(as_source(key.term)).split()) if is_closed(key.term) else "its route"
