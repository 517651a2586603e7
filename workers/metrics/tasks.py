"""The metrics of tasks, embedded or on Kafka."""

import threading
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import INF, floatToGoString

from dqlang.ast import QueueKind
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.model.application import Application
from topology.units import SECOND, Clock
from workers.engine.effects import TaskEffects, Timing
from workers.kafka.plain_records import is_lost_input
from workers.metrics.tables import TableMetrics

_LATENCY_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, INF)


class _Latencies:
    """A histogram that takes a whole commit at once, where the library's would lock for each message."""

    def __init__(self) -> None:
        self.at_most = [0] * len(_LATENCY_BOUNDS)
        self.seconds = 0.0

    def add(self, microseconds: list[int]) -> None:
        microseconds.sort()
        for bucket, bound in enumerate(_LATENCY_BOUNDS):
            self.at_most[bucket] += bisect_right(microseconds, bound * SECOND)
        # A sender's clock may be ahead of ours, but a sum must not fall.
        self.seconds += max(0, sum(microseconds)) / SECOND


class TaskMetrics(Collector):
    """Task metrics observe commits. Every series starts at zero, so that its first event shows as an increase."""

    def __init__(self, application: Application, clock: Clock) -> None:
        queues = application.queues.values()
        self._clock = clock
        self._lock = threading.Lock()
        self._queues = {queue.name: Timing() for queue in queues}
        self._rules = {name: Timing() for name in application.rules}
        self._latencies = {
            queue.name: _Latencies() for queue in queues if queue.kind is QueueKind.OUTGOING or not queue.rules
        }
        """The latencies of the queues in which chains of messages end."""
        self._errors = Counter(
            {(queue.name, name): 0 for queue in queues for name in ("", *(rule.name for rule in queue.rules))}
        )
        self._losses = Counter({q.name: 0 for q in queues if q.kind is QueueKind.INCOMING and q.has_plain_topic})
        self._commits = 0
        self._tables = TableMetrics(application) if application.tables else None
        self.holds: Callable[[Address], bool] = lambda _: True
        """Whether a task still runs in this process. One that has lost the home knows nothing of the tables."""

    def __call__(self, address: Address, effects: TaskEffects) -> None:
        now, ends = self._clock(), self._latencies
        latencies, errors, losses = defaultdict(list), [], []
        for message in effects.admitted:
            if message.is_error:
                errors.append((message.lineage.source, message.lineage.rule))
                if is_lost_input(message):
                    losses.append(message.lineage.source)
            elif message.queue in ends:
                latencies[message.queue].append(now - message.sent)
        with self._lock:
            self._commits += 1
            self._errors.update(errors)
            self._losses.update(losses)
            _add(self._queues, effects.queue_times)
            _add(self._rules, effects.rule_times)
            for queue, microseconds in latencies.items():
                ends[queue].add(microseconds)
            if self._tables:
                self._tables.add(address, effects)

    def collect(self) -> list[Metric]:
        with self._lock:
            return list(self._families())

    def _families(self) -> Iterator[Metric]:
        yield CounterMetricFamily("demaq_commits", "Transactions committed.", self._commits)
        messages = CounterMetricFamily("demaq_messages", "Messages processed.", labels=["queue"])
        busy = CounterMetricFamily("demaq_processing_seconds", "Time spent on messages.", labels=["queue"])
        for queue, tally in self._queues.items():
            messages.add_metric([queue], tally.count)
            busy.add_metric([queue], tally.seconds)
        rules = SummaryMetricFamily("demaq_rule_duration_seconds", "How long a rule runs.", labels=["rule"])
        for rule, tally in self._rules.items():
            rules.add_metric([rule], tally.count, tally.seconds)
        errors = CounterMetricFamily("demaq_errors", "Error messages, by what failed.", labels=["queue", "rule"])
        for labels, count in self._errors.items():
            errors.add_metric(labels, count)
        losses = CounterMetricFamily("demaq_input_losses", "Times that an input topic lost records.", labels=["queue"])
        for queue, count in self._losses.items():
            losses.add_metric([queue], count)
        latency = HistogramMetricFamily(
            "demaq_latency_seconds", "From the outside message to the commit that ends its chain.", labels=["queue"]
        )
        for queue, found in self._latencies.items():
            buckets = zip(map(floatToGoString, _LATENCY_BOUNDS), found.at_most, strict=True)
            latency.add_metric([queue], list(buckets), found.seconds)
        yield from (messages, busy, rules, errors, losses, latency)
        if tables := self._tables:
            yield from tables.counters()
            if tables.home and self.holds(tables.home):
                yield from tables.gauges()


def task_gauge(name: str, documentation: str, values: Mapping[Address, float]) -> Metric:
    family = GaugeMetricFamily(name, documentation, labels=["task"])
    for address, value in values.items():
        family.add_metric([str(address)], value)
    return family


def backlog_gauges(
    progress: Mapping[Address, Progress], lag: Mapping[Address, int], now: int, data: Path
) -> list[Metric]:
    """The gauges of what the tasks of a process hold, and what they have still to do."""
    waiting = {address: found.waiting for address, found in progress.items()}
    timers = {address: found.timers for address, found in progress.items()}
    overdue = {address: max(0, now - (found.next_timer_or_tick or now)) / SECOND for address, found in progress.items()}
    return [
        task_gauge("demaq_lag_records", "Records in a task's inputs that it has not processed.", lag),
        task_gauge("demaq_waiting_messages", "Messages that a task has made for itself and not processed.", waiting),
        task_gauge("demaq_timers", "Timers that have not fired.", timers),
        task_gauge("demaq_timer_overdue_seconds", "How long the first timer or tick has been due.", overdue),
        GaugeMetricFamily("demaq_store_bytes", "The size of the data folder.", _size_of(data)),
    ]


def _add(totals: Mapping[str, Timing], news: Mapping[str, Timing]) -> None:
    for name in news.keys() & totals.keys():
        totals[name].count += news[name].count
        totals[name].seconds += news[name].seconds


def _size_of(folder: Path) -> int:
    size = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # RocksDB deletes files as it compacts.
            size += file.stat().st_size
    return size
