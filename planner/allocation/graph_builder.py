"""Weighs the fragments, and the flows between them, by a profile: the fragment graph of the paper's section 4.2.1."""

from collections import defaultdict

from dqlang.ast import QueueKind
from planner.allocation.costs import Costs
from planner.allocation.estimate import step_edges
from planner.allocation.model import Graph, Traffic, Vertex
from topology.analysis.fragments import Fragment, Fragmentation
from topology.formats.profile import ROUTE, Edge, HomeUsage, Profile, QueueUsage
from topology.model.application import Queue
from topology.model.graph import OUTSIDE, MessageFlow
from topology.model.home import HOME

_UNUSED = QueueUsage()


class GraphBuilder:
    """A graph builder makes a vertex for each fragment, then one for the intake, and a link for each of `edges`."""

    def __init__(self, fragmentation: Fragmentation, profile: Profile, costs: Costs) -> None:
        self._fragmentation = fragmentation
        self._queues = fragmentation.application.queues
        self._profile = profile
        self._costs = costs
        fragments = fragmentation.fragments
        self._vertex_of = {name: place for place, fragment in enumerate(fragments) for name in fragment.members}
        self._vertex_of[OUTSIDE] = len(fragments)
        known = [edge for edge in profile.edges if edge.target in self._queues and edge.source in self._vertex_of]
        self._steps = step_edges(fragmentation.application, profile)
        known += self._steps
        self.edges = [edge for edge in known if edge.count and self._is_link(edge)]
        self._arrivals: defaultdict[str, float] = defaultdict(float)
        """By queue, the cost of receiving what gateways put into its inbox."""
        self._linked: defaultdict[str, float] = defaultdict(float)
        """By queue, the messages whose work the links carry."""
        for edge in known:
            if not self._is_link(edge):
                self._arrivals[edge.target] += costs.of(costs.receive, edge.count, edge.bytes)
            elif self._carries_work(edge):
                self._linked[edge.target] += edge.count
        self.graph = Graph([*map(self._vertex, fragments), self._intake()], [*map(self._link, self.edges)])

    def _is_link(self, edge: Edge) -> bool:
        """Whether a task sends these messages, and not a gateway."""
        if edge.source == OUTSIDE:
            return self._queues[edge.target].has_plain_topic
        if HOME in (edge.source, edge.target):
            return True
        source = self._queues[edge.source]
        return bool(edge.rule) or source.kind is not QueueKind.OUTGOING or edge.target in source.copies

    def _is_free(self, queue: str) -> bool:
        fragment = self._fragmentation.fragments[self._vertex_of[queue]]
        return fragment.is_local and queue not in fragment.keys

    def _carries_work(self, edge: Edge) -> bool:
        return self._is_free(edge.target) and edge.source != edge.target

    def _usage(self, queue: str) -> QueueUsage:
        return self._profile.queues.get(queue, _UNUSED)

    def _work(self, queue: Queue) -> float:
        usage = self._usage(queue.name)
        records = queue.keeps_history + (queue.kind in (QueueKind.OUTGOING, QueueKind.ECHO))
        records += queue.name in self._fragmentation.application.reply_queues
        return usage.seconds + records * self._costs.of(self._costs.record, usage.count, usage.bytes)

    def _work_for(self, count: float, queue: str) -> float:
        """The share of the queue's work that falls on `count` of its messages."""
        return self._work(self._queues[queue]) * count / (max(self._usage(queue).count, self._linked[queue]) or 1)

    def _vertex(self, fragment: Fragment) -> Vertex:
        work = {
            name: self._work(self._queues[name]) - self._work_for(self._linked[name], name) + self._arrivals[name]
            for name in fragment.queues
        }
        mirrored = [self._usage(name) for name in fragment.broadcast]
        return Vertex(
            max(0, sum(work.values())) + (self._home_work() if fragment.is_home else 0),
            fragment.is_local,
            self._skew(fragment, work),
            is_tied=fragment.is_tied,
            mirroring=sum(self._costs.of(self._costs.mirror, usage.count, usage.bytes) for usage in mirrored),
        )

    def _home_work(self) -> float:
        """The cost of all steps, with their views and their records. Those that no message makes are batches."""
        costs, home = self._costs, self._profile.home or HomeUsage()
        batches = max(0, home.count - sum(edge.count for edge in self._steps))
        records = costs.of(costs.record, home.rows, home.bytes)
        return home.seconds + home.count * costs.step + batches * costs.receive + records

    def _skew(self, fragment: Fragment, work: dict[str, float]) -> dict[int, float]:
        skew: defaultdict[int, float] = defaultdict(float)
        total = sum(work.values())
        for name, key in fragment.keys.items():
            usage = self._usage(name)
            counts = usage.keys.get(key.slicing or ROUTE, {})
            for hashed, count in counts.items():
                if count and total:
                    skew[hashed] += count / max(usage.count, sum(counts.values())) * work[name] / total
        return dict(skew)

    def _intake(self) -> Vertex:
        inputs = (edge for edge in self.edges if edge.source == OUTSIDE)
        work = sum(self._costs.of(self._costs.intake, edge.count, edge.bytes) for edge in inputs)
        return Vertex(work, is_local=True, is_intake=True)

    def _link(self, edge: Edge) -> Traffic:
        costs, is_free = self._costs, self._is_free(edge.target)
        return Traffic(
            self._vertex_of[edge.source],
            self._vertex_of[edge.target],
            costs.of(costs.send, edge.count, edge.bytes),
            costs.of(costs.receive, edge.count, edge.bytes),
            self._work_for(edge.count, edge.target) if self._carries_work(edge) else 0,
            stays=is_free or self._fragmentation.keeps_key(MessageFlow(edge.source, edge.target, edge.rule)),
            stays_if_pinned=is_free and not self._queues[edge.target].rules,
        )
