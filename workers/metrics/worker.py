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
from workers.kafka.task_thread import Phase, TaskThread
from workers.kafka.worker import Worker
from workers.metrics.tasks import backlog_gauges, task_gauge

_KAFKA_TIMEOUT_SECONDS = 3
"""Well below Prometheus's timeout: the other metrics matter most when Kafka does not answer."""


class WorkerMetrics(Collector):
    """Collects the lag, the phase and the counters of each task of a worker."""

    def __init__(self, worker: Worker, data: Path) -> None:
        self._worker = worker
        self._data = data

    def collect(self) -> Iterator[Metric]:
        threads = list(self._worker.threads.values())
        lag = self._lag({thread.address: thread.committed for thread in threads})
        yield GaugeMetricFamily("demaq_kafka_up", "Whether Kafka has answered for this scrape.", int(lag is not None))
        yield from backlog_gauges(
            {thread.address: thread.progress for thread in threads}, lag or {}, wall_clock(), self._data
        )
        restoring = {thread.address: int(thread.phase is Phase.RESTORING) for thread in threads}
        halted = {thread.address: int(thread.phase is Phase.HALTED) for thread in threads}
        remaining = {thread.address: thread.restore_remaining for thread in threads}
        yield task_gauge("demaq_restoring", "Whether a task is restoring.", restoring)
        yield task_gauge("demaq_halted", "Whether a task has halted at a record of a later release.", halted)
        yield task_gauge("demaq_restore_remaining_records", "Records that a restore has still to read.", remaining)
        yield from _counters(threads)

    def _lag(self, positions: Mapping[Address, Mapping[Partition, int]]) -> dict[Address, int] | None:
        answers: list[dict[Partition, int]] = []

        def ask() -> None:
            with suppress(ClusterError):
                answers.append(self._worker.cluster.stable_ends(p for inputs in positions.values() for p in inputs))

        asking = threading.Thread(target=ask, name="lag", daemon=True)
        asking.start()
        asking.join(_KAFKA_TIMEOUT_SECONDS)
        if not answers:
            return None
        return {
            address: sum(max(0, answers[0][partition] - offset) for partition, offset in inputs.items())
            for address, inputs in positions.items()
        }


def _counters(threads: Sequence[TaskThread]) -> tuple[Metric, ...]:
    aborts = CounterMetricFamily("demaq_aborts", "Times that a task dropped its work and restored.", labels=["task"])
    restored = CounterMetricFamily("demaq_restored_records", "Records read by restores.", labels=["task"])
    committing = CounterMetricFamily("demaq_commit_seconds", "Time spent on commits.", labels=["task"])
    for thread in threads:
        task = [str(thread.address)]
        aborts.add_metric(task, thread.restarts)
        restored.add_metric(task, thread.restored_records)
        committing.add_metric(task, thread.commit_seconds)
    return aborts, restored, committing
