"""The causal chains of an application: the steps from queue to queue, and the footprint of all that follows each."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from operator import or_
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Position
from topology.analysis.footprints import Footprint, Footprints, union
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import Write
from topology.keys.conditions import Fact
from topology.keys.delays import least_seconds
from topology.keys.prover import KeyProver
from topology.keys.terms import ROOT_ELEMENT, qs
from topology.model.application import ERRORS, Application, Queue, Rule, describe_queue
from topology.model.graph import error_queue, error_queues
from topology.model.home import HOME, changes_after_batch, changes_after_turn, source_queues

BATCH = "demaq.batch"
"""A client's batch of rows, as the home task applies it."""
TURN = "demaq.turn/"
"""With a queue's name: the change to tables that one of its messages makes, as the home task applies it."""
CLOCK = "demaq.clock"
"""The cause that the timers of all echo queues have in common, since one moment may find any of them due."""
_STORED_ERROR = "demaq.stored-error"
"""An error about an error, which joins `errors` and runs no rule."""
_QUEUE_CHANGE = "demaq.queue-change"
_SHORTEST_WAIT_SECONDS = 1
"""A timer with a shorter delay may fire before the other consequences of its cause have drained."""


class StepKind(Enum):
    """The mechanism by which one message leads to another."""

    UPDATE = auto()
    ERROR = auto()
    COPY = auto()
    TIMER = auto()
    ROWS = auto()
    """A message changes a relation that lies under a `changes of` queue."""
    REMOVAL = auto()
    ADDITION = auto()


_ORDERED_BY_HOME = (StepKind.ROWS, StepKind.REMOVAL, StepKind.ADDITION)


class ChainStep(NamedTuple):
    """A step is one way in which a message leads to others. Several messages of one step are the parts of a split."""

    source: str
    target: str
    kind: StepKind
    rule: str = ""
    write: Write | None = None
    """The new message. `None` for a copy and for a timer, which pass the old one on, and for changes to tables."""

    @property
    def source_queue(self) -> str:
        """The queue whose placement decides where the step is taken."""
        return _holder(self.source)

    @property
    def queue(self) -> str:
        """The queue whose placement decides where the new message goes."""
        return _holder(self.target)

    @property
    def tied_queue(self) -> str:
        """The first queue of a chain that starts with it. Timers fire in order only if they wait in one task."""
        return self.source if self.kind is StepKind.TIMER else self.queue

    @property
    def position(self) -> Position | None:
        return self.write.position if self.write else None

    def __str__(self) -> str:
        queue = describe_queue(self.queue)
        if self.kind is StepKind.UPDATE:
            return f"{self.rule} (into {queue})"
        if self.kind is StepKind.ERROR:
            return f"an error of {self.rule}" if self.rule else f"an error in {queue}"
        if self.kind is StepKind.ROWS:
            return "its rows"
        if self.kind in (StepKind.REMOVAL, StepKind.ADDITION):
            return f"{'a removed' if self.kind is StepKind.REMOVAL else 'an added'} row (into {queue})"
        return f"the copy {queue}" if self.kind is StepKind.COPY else f"a timer of {self.source}"

    def facts(self) -> Iterator[Fact]:
        """Two steps of one message whose facts differ do not both happen, or else make the parts of one split."""
        if self.kind is StepKind.TIMER:
            yield (StepKind.TIMER, self.source), self.target
        if self.rule:
            yield (self.rule, "outcome"), self.target if self.kind is StepKind.ERROR else StepKind.UPDATE
        if _is_part(self):
            yield (self.rule, "part"), id(self)
        if self.write:
            yield from (((self.rule, choice), number) for choice, number in self.write.conditions.branches)
            yield from self.write.conditions.facts


def companions(steps: Sequence[ChainStep]) -> list[int]:
    """For each step, the others with which it starts two different chains, as a bit for each place."""
    asked: defaultdict[Hashable, int] = defaultdict(int)
    answered: defaultdict[Fact, int] = defaultdict(int)
    for place, step in enumerate(steps):
        for fact in step.facts():
            asked[fact[0]] |= 1 << place
            answered[fact] |= 1 << place
    everyone = (1 << len(steps)) - 1
    return [
        everyone & ~reduce(or_, (asked[fact[0]] & ~answered[fact] for fact in step.facts()), 1 << place)
        for place, step in enumerate(steps)
    ]


class Chains:
    """The graph of all causal chains, with the footprint of each queue's messages and of their consequences.

    The response of an external service and a failed delivery are new inputs, so no chain leads through them. The
    error about an input that no rule sees is that input's only consequence, so it starts a chain too.

    A chain leads through the home task where a message or a batch changes a table that has a `changes of` queue. The
    removed and the added rows count as two chains, so that a plan keeps the order of all that one step sends.
    """

    def __init__(self, application: Application, prover: KeyProver) -> None:
        self._application = application
        self._prover = prover
        self._error_queues = error_queues(application)
        self._fed = {name for rule in application.rules.values() for name in rule.queues_fed}
        self._fed |= application.changes_queues.keys() | application.scheduled_queues | application.attachment_queues
        self._fed |= {queue.response for queue in application.queues.values() if queue.response}
        self._followed = source_queues(application)
        reached = {TURN + name: changes_after_turn(application, queue) for name, queue in application.queues.items()}
        reached[BATCH] = changes_after_batch(application)
        self._reached = {source: queues for source, queues in reached.items() if queues}
        """For each kind of step of the tables, the `changes of` queues that it reaches."""
        self.steps = {name: tuple(self._steps(queue)) for name, queue in application.queues.items()}
        self.steps |= {source: tuple(_changes(source, queues)) for source, queues in self._reached.items()}
        every = [step for steps in self.steps.values() for step in steps]
        self.steps |= {_STORED_ERROR: (), _QUEUE_CHANGE: (), CLOCK: tuple(s for s in every if s.kind is StepKind.TIMER)}
        self._prompt = {step.target for step in every if self._may_be_due_at_once(step)}
        self.footprints = Footprints(application, {step.target for step in every if _is_part(step, "part")})
        self.own = {name: self.footprints.of_processing(name) for name in application.queues}
        """By queue, the footprint of processing one message."""
        self.own |= {_STORED_ERROR: self.footprints.writing([ERRORS]), CLOCK: Footprint()}
        self.own |= {source: self.footprints.of_step(queues) for source, queues in self._reached.items()}
        self.own[_QUEUE_CHANGE] = self.footprints.of_queue_change() if application.has_dynamic_queues else Footprint()
        self.below = self._propagated()
        """By queue, the footprint of all consequences of one message."""
        self._not_from_home = self._propagated(without=_ORDERED_BY_HOME) if self._reached else self.below
        """The same without the steps of tables and the processing of their changes, but with what these lead to."""

    @property
    def in_home(self) -> list[str]:
        """The sources of chains that are changes to tables."""
        return list(self._reached)

    def behind(self, step: ChainStep) -> Footprint:
        """The footprint of the step's new message and of all its consequences."""
        return self._through(step, self.own[step.target] | self.below[step.target])

    def stays_ahead(self, step: ChainStep, other: ChainStep) -> bool:
        """Whether the step carries a message's rows, and the other chain conflicts with it only by later changes.

        The rows reach the home ahead of all that their message leads to, and the home sends its changes in order.
        """
        if step.kind is not StepKind.ROWS or other.kind is StepKind.TIMER:
            return False
        after_changes = union(self.below[change.target] for change in self.steps[step.target])
        return not (
            self.below[step.target].accesses & self._not_from_home[other.target].conflicts
            or after_changes.accesses & self.below[other.target].conflicts
        )

    def beyond(self, step: ChainStep, bits: int) -> int:
        """Converts a footprint's bits from the time of the step's source to the time of its target."""
        if step.kind is not StepKind.TIMER:
            return bits
        return self.footprints.before_postponing(bits) | (bits if step.source in self._prompt else 0)

    def beside(self, step: ChainStep, other: ChainStep) -> Footprint:
        """The footprint `behind` a step, without the timers that a loop sets by taking the other step again.

        Like the parts of a split, the timers of a loop's rounds fire in open order.
        """
        whole, footprints = self.behind(step), self.footprints
        loops = step.source_queue != HOME and whole.accesses & footprints.processings([step.source])
        if not loops or whole == footprints.right_away(whole):
            return whole
        found, seen, pending = footprints.right_away(whole), set(), [step]
        while pending:
            if (each := pending.pop()).kind is StepKind.TIMER:
                found |= self.behind(each)
            elif each.target not in seen:
                seen.add(each.target)
                pending += (onward for onward in self.steps[each.target] if onward is not other)
        return found

    def forks(self, source: str, wanted: Callable[[ChainStep], object]) -> Iterator[tuple[ChainStep, ChainStep]]:
        """Each wanted step of the queue, with each other step at which another chain parts from it."""
        steps = self.steps[source]
        for step, others in zip(steps, companions(steps), strict=True):
            if wanted(step):
                yield from ((step, other) for place, other in enumerate(steps) if others >> place & 1)

    def _through(self, step: ChainStep, footprint: Footprint) -> Footprint:
        """Converts a footprint from the time of the step's target to the time of its source."""
        if step.kind is not StepKind.TIMER:
            return footprint
        return self.footprints.postponed(footprint) | (footprint if step.source in self._prompt else Footprint())

    def _propagated(self, without: Collection[StepKind] = ()) -> dict[str, Footprint]:
        """The footprint of each queue's consequences. `without` names the steps whose own targets do not count."""
        import networkx  # Slow to load, and most commands never plan.

        def behind(step: ChainStep) -> Footprint:
            onward = found[step.target]
            return self._through(step, onward if step.kind in without else self.own[step.target] | onward)

        found = dict.fromkeys(self.steps, Footprint())
        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self.steps)
        graph.add_edges_from((source, step.target) for source, steps in self.steps.items() for step in steps)
        pending = deque(networkx.dfs_postorder_nodes(graph))
        waiting = set(pending)
        while pending:
            waiting.remove(name := pending.popleft())
            if (below := union(map(behind, self.steps[name]))) != found[name]:
                found[name] = below
                pending += (source for source in graph.predecessors(name) if source not in waiting)
                waiting.update(graph.predecessors(name))
        return found

    def _steps(self, queue: Queue) -> Iterator[ChainStep]:
        name, application = queue.name, self._application
        yield from (ChainStep(name, copy, StepKind.COPY) for copy in queue.copies)
        if TURN + name in self._reached:
            yield ChainStep(name, TURN + name, StepKind.ROWS)
        is_cut = any(application.slicings[slicing].declaration.require for slicing in queue.slicings)
        if queue.is_dynamic or is_cut or name in self._followed:
            yield from self._errors(queue)
        for rule in queue.rules:
            for write in self._prover.trace(rule).writes:
                yield ChainStep(
                    name, _QUEUE_CHANGE if write.changes_queue else write.queue, StepKind.UPDATE, rule.name, write
                )
            yield from self._errors(queue, rule)
        if queue.kind is ast.QueueKind.ECHO and queue.response:
            yield ChainStep(name, queue.response, StepKind.TIMER)
            if (response := application.queues[queue.response]).slicings or response.declaration.is_validated:
                yield ChainStep(name, error_queue(response), StepKind.TIMER, write=_error_about_trigger(None))

    def _errors(self, queue: Queue, rule: Rule | None = None) -> Iterator[ChainStep]:
        takes_errors = (queue.original or queue.name) in self._error_queues
        takes_others = (
            not takes_errors or queue.kind is ast.QueueKind.INCOMING or (queue.original or queue.name) in self._fed
        )
        targets = [error_queue(queue, rule)] if takes_others else []
        if takes_errors or self._application.queues[error_queue(queue, rule)].slicings:
            targets.append(_STORED_ERROR)
        write = _error_about_trigger((rule or queue).declaration.position)
        return (ChainStep(queue.name, target, StepKind.ERROR, rule.name if rule else "", write) for target in targets)

    def _may_be_due_at_once(self, step: ChainStep) -> bool:
        if (
            step.kind is not StepKind.UPDATE
            or not step.write
            or self._application.queues[step.queue].kind is not ast.QueueKind.ECHO
        ):
            return False
        return least_seconds(step.write.properties.get("delay"), self._application.symbols) < _SHORTEST_WAIT_SECONDS


def _holder(node: str) -> str:
    if node == BATCH or node.startswith(TURN):
        return HOME
    return {_STORED_ERROR: ERRORS, _QUEUE_CHANGE: DYNAMIC}.get(node, node)


def _changes(source: str, queues: Sequence[str]) -> Iterator[ChainStep]:
    return (ChainStep(source, queue, kind) for queue in queues for kind in (StepKind.REMOVAL, StepKind.ADDITION))


def _is_part(step: ChainStep, *names: str) -> bool:
    """Whether the message is a request or a response of the rewrite `ship`, whose merge takes them in any order."""
    message = step.write.message if step.write else None
    return isinstance(message, ast.DirectElement) and message.name.expanded in [
        (ast.QS, name) for name in names or ("ask", "part")
    ]


def _error_about_trigger(position: Position | None) -> Write:
    held = ast.DirectElement(ast.Name("", "message"), content=(ast.Enclosed(ROOT_ELEMENT),))
    error = ast.DirectElement(ast.Name("", "error"), content=(held,))
    return Write(ERRORS, error, {"correlation": qs("property", "correlation")}, position)
