"""Decides whether a task may process a message ahead of an earlier one, and of all that the earlier one leads to.

That is allowed if the two orders leave the same slices, deliveries, timers and tables, and show every rule the same
messages. Whatever cannot be proved counts as a conflict.
"""

import enum
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from dqlang.ast import QueueKind
from topology.analysis.answering import may_be_answered_by_others
from topology.formats.plan import Address, Plan
from topology.keys.slices import SliceKeys
from topology.model.application import ERRORS, Application, Queue, Rule
from topology.model.graph import error_queue, error_queues
from topology.model.home import HOME, changes_after_turn, histories_changed, source_queues

KeyPairs = frozenset[tuple[str, str]]
"""Pairs of key names. Two messages conflict if the later one's first key equals the earlier one's second key."""
REQUEST = "<request>"
"""Names one more key of every message: the caller's request that it stems from."""


class _Mode(enum.Enum):
    READ = enum.auto()
    ADD = enum.auto()
    """Changes a set of rows. Two such changes give the same set in either order."""
    WRITE = enum.auto()


class _Use(NamedTuple):
    resource: tuple[str, ...]
    mode: _Mode = _Mode.WRITE
    key: str | None = None
    """The name of the message's key that selects a part of the resource. `None` stands for all of it."""


class _Output(NamedTuple):
    queue: str
    keys: Mapping[str, str]
    """The keys that it has from its trigger, by their names in both."""
    may_hop: bool


class Commutation:
    """Compares the messages of one task by their queues. `HOME` stands for a step from another task, or a batch."""

    def __init__(self, application: Application, plan: Plan, address: Address) -> None:
        """The application is the whole one, and not a group's program."""
        self.keys = SliceKeys(application)
        self._application = application
        self._plan = plan
        self._address = address
        self._error_queues = error_queues(application)
        self._source_queues = source_queues(application)
        self._callers_queues = {name for name in application.reply_queues if _is_for_callers(application, name)}
        self._watchers = defaultdict[str, list[str]](list)
        """For each queue, the rules that can compare the places of its messages with those of another slice."""
        for rule in application.rules.values():
            if any(self._reads_widely(rule, queue) for queue in rule.queues):
                for name in rule.queues_read | rule.mirrors_read:
                    self._watchers[name].append(rule.name)
        self.conflict = cache(self._conflict)
        self.keys_used = cache(self._keys_used)
        self._outputs = cache(lambda queue: list(self._find_outputs(queue)))
        self._closure = cache(self._find_closure)

    def may_go_ahead(self, queue: str) -> bool:
        """A step must not leave `changes of` messages behind, which those of an expiry or an erasure would pass."""
        return self._address != self._plan.home or not self._changes_queues(queue)

    def sets_timer(self, queue: str) -> bool:
        return queue != HOME and self._application.queues[queue].kind is QueueKind.ECHO

    def may_pass_timer(self, name: str, echo: str) -> bool:
        """Whether a message may pass one that would set a timer in its own job. It must lead to nothing here."""
        if name == HOME or echo in self._source_queues:  # A read after the reply has to see the timer's rows.
            return False
        queue = self._application.queues[name]
        return not (queue.rules or queue.copies or queue.is_dynamic) and self.conflict(name, echo) == frozenset()

    def _conflict(self, later: str, earlier: str) -> KeyPairs | None:
        """`None` if the order matters whatever the keys are.

        The later message counts without its outputs, since each of them is judged when its turn comes. That does not
        hold for its hops.
        """
        if later == earlier != HOME and self._application.queues[later].kind is QueueKind.OUTGOING:
            return None  # Even replies keep the order in which they were enqueued, which their topic shows.
        theirs = defaultdict[tuple[str, ...], list[_Use]](list)
        for use in self._closure(earlier, True):
            theirs[use.resource].append(use)
        pairs = set()
        for own in (*self._uses(later), *self._uses_elsewhere(later)):
            for other in theirs[own.resource]:
                if own.mode is _Mode.WRITE or own.mode is not other.mode:
                    if own.key is None or other.key is None:
                        return None
                    pairs.add((own.key, other.key))
        return frozenset(pairs)

    def _keys_used(self, queue: str) -> frozenset[str]:
        return frozenset(use.key for use in self._closure(queue, True) if use.key is not None)

    def _find_closure(self, start: str, with_hops: bool) -> set[_Use]:
        """The uses of a message and of all that it leads to. A timer's copy and an answer join the end of an inbox."""
        own_keys = () if start == HOME else (REQUEST, *self.keys.of(start))
        states, uses = [(start, frozenset((name, name) for name in own_keys))], set[_Use]()
        seen = set(states)
        for queue, pairs in states:
            keys = dict(pairs)
            uses.update(_rekeyed(use, keys) for use in self._uses(queue))
            if with_hops:
                uses.update(_rekeyed(use, keys) for use in self._uses_elsewhere(queue))
            for output in self._outputs(queue):
                state = output.queue, frozenset((new, keys[old]) for new, old in output.keys.items() if old in keys)
                if state not in seen:
                    seen.add(state)
                    states.append(state)
        return uses

    def _uses_elsewhere(self, queue: str) -> Iterator[_Use]:
        """What the hops of a message lead to. They conflict only with other hops, since tasks run in parallel."""
        uses = [use for use in self._uses(queue) if use.resource[0] in ("changes", "copies")]
        for output in self._outputs(queue):
            if output.may_hop:
                uses += (_rekeyed(use, output.keys) for use in self._closure(output.queue, False))
        return (use._replace(resource=("elsewhere", *use.resource)) for use in uses)

    def _uses(self, name: str) -> Iterator[_Use]:
        """What processing one message touches."""
        application = self._application
        yield from (_Use(("changes", application.changes_queues[each])) for each in self._changes_queues(name))
        if name == HOME:
            yield _Use(("steps",))
            return
        queue = application.queues[name]
        if self._shows_order(queue):
            yield _Use(("order", name), key=REQUEST if name in self._callers_queues else None)
        if queue.kind is QueueKind.ECHO:
            yield _Use(("timers",))
        if queue.keeps_history:
            yield from (_Use(("slices", slicing), key=slicing) for slicing in queue.slicings)
        touched = histories_changed(application, queue)
        for changed in touched:
            yield _Use(("rows", changed), _Mode.ADD)
            yield from (_Use(("seen by", rule)) for rule in self._watchers[changed])
        for rule in queue.rules:
            touched |= rule.queues_read | rule.mirrors_read
            yield from self._uses_of_rule(rule, name)
        if any(each.original or each.copies or each.is_broadcast for each in map(application.queue, touched)):
            yield _Use(("copies",))

    def _uses_of_rule(self, rule: Rule, queue: str) -> Iterator[_Use]:
        read = self.keys.slice_read(rule, queue)
        if read:
            yield _Use(("slices", read.slicing), _Mode.WRITE if rule.deletes else _Mode.READ, read.key)
        if self._reads_widely(rule, queue):
            yield _Use(("seen by", rule.name), _Mode.READ)
        if rule.tables_read:
            yield _Use(("steps",), _Mode.READ)
            yield from (_Use(("rows", name), _Mode.READ) for name in rule.queues_read)
        if rule.deletes:  # A message that it has read leaves its slices in the other slicings too.
            slicings = {slicing for name in rule.queues_read for slicing in self._application.queues[name].slicings}
            yield from (_Use(("slices", name)) for name in slicings if not read or name != read.slicing)

    def _reads_widely(self, rule: Rule, queue: str) -> bool:
        return bool(rule.mirrors_read) or (self.keys.reads_history(rule) and not self.keys.slice_read(rule, queue))

    def _shows_order(self, queue: Queue) -> bool:
        """Whether the order of all its messages counts, and not only that within each slice."""
        if queue.kind is QueueKind.OUTGOING or queue.is_dynamic:
            return True
        if queue.kind is QueueKind.INCOMING:
            return queue.keeps_history
        return queue.keeps_history and not queue.slicings and queue.name not in self._error_queues

    def _changes_queues(self, name: str) -> list[str]:
        if name == HOME:
            return list(self._application.changes_queues)
        return changes_after_turn(self._application, self._application.queues[name])

    def _find_outputs(self, name: str) -> Iterator[_Output]:
        is_home = self._address == self._plan.home
        for target in self._changes_queues(name):
            yield _Output(target, {}, not is_home or self._may_hop(name, target))
        if name == HOME:
            yield _Output(ERRORS, {}, self._may_hop(name, ERRORS))
            return
        queue = self._application.queues[name]
        if not self._source_queues.isdisjoint(histories_changed(self._application, queue)):
            yield _Output(ERRORS, {}, not is_home or self._may_hop(name, ERRORS))
        for target in {*queue.copies, *(error_queue(queue, rule) for rule in (None, *queue.rules))}:
            yield _Output(target, {REQUEST: REQUEST}, self._may_hop(name, target))
        for rule in queue.rules:
            for target in rule.queues_fed:  # The planner keeps a write in the task that has read its queue.
                may_hop = target not in rule.queues_read and self._may_hop(name, target)
                yield _Output(target, {REQUEST: REQUEST, **self.keys.kept(rule, name, target)}, may_hop)

    def _may_hop(self, source: str, target: str) -> bool:
        """Whether `Router.address` may send a message from this task to another."""
        placement, own = self._plan.placements[target], self._address
        if placement.group != own.group:
            return True
        if self._plan.group(own.group).partitions == 1:
            return False
        if placement.spread == "fixed":
            return placement.partition != own.partition
        origin = self._plan.placements.get(source)
        relieves = (origin is None or origin.spread == "fixed") and bool(self._application.queues[target].rules)
        return placement.spread != "even" or relieves


def _is_for_callers(application: Application, name: str) -> bool:
    """Whether the queue gives each caller the messages of its own request, and names no other recipient."""
    queues = application.queues
    is_response = any(queue.kind is QueueKind.INCOMING and queue.response == name for queue in queues.values())
    return is_response and not queues[name].declaration.interface and not may_be_answered_by_others(application, name)


def _rekeyed(use: _Use, keys: Mapping[str, str]) -> _Use:
    """The use by an output, in terms of the keys of the message that it stems from."""
    return use if use.key is None else use._replace(key=keys.get(use.key))
