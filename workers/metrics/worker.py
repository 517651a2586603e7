"""The state of a worker's tasks, read when Prometheus asks."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from topology.formats.plan import Address
from topology.kafka.connection import ClusterError, Partition
from topology.units import wall_clock
from workers.kafka.runner import Phase, Runner
from workers.kafka.worker import Worker
from workers.metrics.tasks import holdings, task_gauge

_KAFKA_PATIENCE_SECONDS = 3
"""Well below Prometheus's timeout: the other metrics matter most when Kafka does not answer."""


class WorkerMetrics(Collector):
    def __init__(self, worker: Worker, data: Path) -> None:
        self._worker = worker
        self._data = data

    def collect(self) -> Iterator[Metric]:
        runners = list(self._worker.runners.values())
        lag = self._lag({runner.address: runner.committed for runner in runners})
        yield GaugeMetricFamily("demaq_kafka_up", "Whether Kafka has answered for this scrape.", int(lag is not None))
        yield from holdings(
            {runner.address: runner.progress for runner in runners}, lag or {}, wall_clock(), self._data
        )
        restoring = {runner.address: int(runner.phase is Phase.RESTORING) for runner in runners}
        remaining = {runner.address: runner.restore_remaining for runner in runners}
        yield task_gauge("demaq_restoring", "Whether a task is restoring.", restoring)
        yield task_gauge("demaq_restore_remaining_records", "Records that a restore has still to read.", remaining)
        yield from _counters(runners)

    def _lag(self, positions: Mapping[Address, Mapping[Partition, int]]) -> dict[Address, int] | None:
        answers: list[dict[Partition, int]] = []

        def ask() -> None:
            with suppress(ClusterError):
                answers.append(self._worker.cluster.stable_ends(p for inputs in positions.values() for p in inputs))

        asking = threading.Thread(target=ask, name="lag", daemon=True)
        asking.start()
        asking.join(_KAFKA_PATIENCE_SECONDS)
        if not answers:
            return None
        return {
            address: sum(max(0, answers[0][partition] - offset) for partition, offset in inputs.items())
            for address, inputs in positions.items()
        }


def _counters(runners: Sequence[Runner]) -> tuple[Metric, ...]:
    aborts = CounterMetricFamily("demaq_aborts", "Times that a task dropped its work and restored.", labels=["task"])
    restored = CounterMetricFamily("demaq_restored_records", "Records read by restores.", labels=["task"])
    committing = CounterMetricFamily("demaq_commit_seconds", "Time spent on commits.", labels=["task"])
    for runner in runners:
        task = [str(runner.address)]
        aborts.add_metric(task, runner.restarts)
        restored.add_metric(task, runner.restored_records)
        committing.add_metric(task, runner.commit_seconds)
    return aborts, restored, committing
