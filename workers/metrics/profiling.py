"""Records a profile for the planner from what tasks commit."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from topology.analysis.fragments import Fragmentation
from topology.formats.json_files import json_text
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.profile import NO_KEY, ROUTE, Edge, HomeUsage, Profile, QueueUsage, Usage
from topology.formats.versions import FORMAT_VERSION
from topology.messages.routing import key_hash, route_key
from topology.model.application import Application
from topology.model.checking import check
from topology.model.compiled import CompiledApplication
from topology.model.graph import MessageFlow
from topology.model.home import HOME, source_queues
from workers.engine.effects import TaskEffects

_TRACKED_KEYS = 2000
_KEPT_KEYS = 100
_ROUTES_IN_FULL = 2000
_ROUTE_SAMPLING = 11
"""A route's key costs a parse, so after a queue's first messages only one in this many is looked at."""


class Profiler:
    """A profiler observes commits, and sums them up as a profile. The tasks of one worker may share it."""

    def __init__(self, application: Application, variables: Mapping[str, object] | None = None) -> None:
        routed = check(Fragmentation(application).with_routes(application.queues))
        self._routes = CompiledApplication(routed, variables).code.routes
        self._application = application
        self._lock = threading.Lock()
        self._queues: defaultdict[str, QueueUsage] = defaultdict(QueueUsage)
        self._rules: defaultdict[str, Usage] = defaultdict(Usage)
        self._edges: dict[MessageFlow, Edge] = {}
        self._keys: defaultdict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        self._home: HomeUsage | None = None
        self._source_queues = source_queues(application)

    def __call__(self, _: Address, effects: TaskEffects) -> None:
        with self._lock:
            for message in effects.admitted:
                self._count(message)
            for name, tally in effects.queue_times.items():
                self._queues[name].seconds += tally.seconds
            for name, tally in effects.rule_times.items():
                self._rules[name].count += tally.count
                self._rules[name].seconds += tally.seconds
            if effects.tables:
                self._count_steps(effects.tables.steps, effects)

    def profile(self) -> Profile:
        with self._lock:
            for (queue, slicing), counts in sorted(self._keys.items()):
                self._queues[queue].keys[slicing] = {
                    NO_KEY if key is None else key_hash(key): count
                    for key, count in counts.most_common(_KEPT_KEYS)
                    if count > 1
                }
            queues, rules = dict(sorted(self._queues.items())), dict(sorted(self._rules.items()))
            edges = [edge for _, edge in sorted(self._edges.items())]
            return Profile(FORMAT_VERSION, self._application.name, queues, rules, edges, self._home)

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json_text(self.profile()), encoding="utf-8")

    def _count_steps(self, steps: int, effects: TaskEffects) -> None:
        home = self._home = self._home or HomeUsage()
        seconds = sum(tally.seconds for tally in effects.view_times.values())
        home.count += steps
        home.seconds += seconds
        home.rows += len(effects.rows)
        home.bytes += sum(len(key) + len(value or b"") for key, value in effects.rows)
        for name, tally in effects.view_times.items():
            runs = home.views.setdefault(name, Usage())
            runs.count += tally.count
            runs.seconds += tally.seconds
        # The turn of a message in the home includes its step. A plan may part them, so the queue is not charged for it.
        turns = {name: tally for name, tally in effects.queue_times.items() if name in self._source_queues}
        all_steps = max(1, steps, sum(tally.count for tally in turns.values()))
        for name, tally in turns.items():
            usage, share = self._queues[name], min(tally.seconds, seconds * tally.count / all_steps)
            usage.seconds = max(0.0, usage.seconds - share)

    def _count(self, message: Message) -> None:
        queue, flow = message.queue, MessageFlow(message.lineage.source, message.queue, message.lineage.rule)
        if queue in self._application.changes_queues and not (flow.rule or message.is_error):
            flow = MessageFlow(HOME, queue)
        usage = self._queues[queue]
        edge = self._edges.get(flow) or self._edges.setdefault(flow, Edge(*flow))
        usage.count += 1
        usage.bytes += len(message.body)
        edge.count += 1
        edge.bytes += len(message.body)
        for slicing in self._application.queues[queue].slicings or message.keys:
            self._count_key(queue, slicing, message.keys.get(slicing), 1)
        weight = 1 if usage.count <= _ROUTES_IN_FULL else _ROUTE_SAMPLING
        if queue in self._routes and usage.count % weight == 0:
            self._count_key(queue, ROUTE, route_key(self._routes[queue], message), weight)

    def _count_key(self, queue: str, slicing: str, key: str | None, weight: int) -> None:
        counts = self._keys[queue, slicing]
        counts[key] += weight
        if len(counts) > 2 * _TRACKED_KEYS:
            self._keys[queue, slicing] = Counter(dict(counts.most_common(_TRACKED_KEYS)))
