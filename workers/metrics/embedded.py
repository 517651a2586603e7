"""The metrics of an application that runs in one process."""

from pathlib import Path

from prometheus_client import Metric
from prometheus_client.registry import Collector

from workers.embedded.runtime import Embedded
from workers.metrics.tasks import TaskMetrics, backlog_gauges


class EmbeddedMetrics(Collector):
    """Collects the metrics of all tasks of an embedded runtime."""

    def __init__(self, runtime: Embedded, data: Path) -> None:
        """Observes the runtime from now on."""
        self._runtime = runtime
        self._data = data
        self._tasks = TaskMetrics(runtime.context.application, runtime.now)
        runtime.observers.append(self._tasks)

    def collect(self) -> list[Metric]:
        found = self._runtime.progress().items()
        progress = {address: progress for address, (progress, _) in found}
        lag = {address: backlog for address, (_, backlog) in found}
        return [*self._tasks.collect(), *backlog_gauges(progress, lag, self._runtime.now(), self._data)]
