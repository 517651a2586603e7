"""The metrics of relations and views, which the home task reports."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily

from topology.formats.plan import Address
from topology.formats.tables import TableStatus
from topology.model.application import Application
from workers.engine.effects import TableReport, TaskEffects, Timing


class TableMetrics:
    """Table metrics sum up the commits of the home task. The caller holds a lock around each call."""

    def __init__(self, application: Application) -> None:
        self.home: Address | None = None
        """The home task, once this process has seen it commit."""
        self._latest = TableReport(0, {}, {})
        self._steps = 0
        self._changed = Counter(dict.fromkeys(application.tables, 0))
        self._views = {stratum.names[0]: Timing() for stratum in application.strata}

    def add(self, address: Address, effects: TaskEffects) -> None:
        if not effects.tables:
            return
        self.home, self._latest = address, effects.tables
        self._steps += effects.tables.steps
        for view, timing in effects.view_times.items():
            self._views[view].count += timing.count
            self._views[view].seconds += timing.seconds
        changed = Counter(key.partition(b"\0")[0] for key, _ in effects.rows)
        for name, entry in effects.tables.entries.items():
            self._changed[name] += changed[entry.id.encode()]

    def counters(self) -> Iterator[Metric]:
        yield CounterMetricFamily("demaq_steps", "Steps applied to the relations and views.", self._steps)
        changed = CounterMetricFamily("demaq_changed_rows", "Rows written or deleted.", labels=["table"])
        for table, count in self._changed.items():
            changed.add_metric([table], count)
        views = SummaryMetricFamily("demaq_view_duration_seconds", "How long a view takes for a step.", labels=["view"])
        for view, timing in self._views.items():
            views.add_metric([view], timing.count, timing.seconds)
        yield from (changed, views)

    def gauges(self) -> Iterator[Metric]:
        """The state of the tables after the last commit that this process has seen."""
        rows = GaugeMetricFamily("demaq_table_rows", "Rows in a relation or a view.", labels=["table"])
        for table, size in self._latest.sizes.items():
            rows.add_metric([table], size)
        filling = GaugeMetricFamily("demaq_table_filling", "Whether a table is being filled.", labels=["table"])
        failed = GaugeMetricFamily("demaq_table_failed", "Whether a view has failed.", labels=["table"])
        for table, entry in self._latest.entries.items():
            filling.add_metric([table], int(entry.status is TableStatus.FILLING))
            failed.add_metric([table], int(entry.status is TableStatus.FAILED))
        yield from (rows, filling, failed)
