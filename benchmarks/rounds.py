"""Gives a running contender a backlog, measures how it works it off, and checks what it wrote."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Producer
from lxml import etree

from benchmarks.contenders import Instance
from benchmarks.processes import cpu_seconds
from benchmarks.workloads import Case, Workload
from dqlang.errors import Error
from tests.support.plain_clients import produce
from topology.kafka.connection import Cluster
from topology.kafka.reading import Fetched, Reader

_TIMEOUT_SECONDS = 180


class Rates(NamedTuple):
    """Rates are the messages that a contender has processed in a round, per CPU second and per second."""

    per_cpu_second: float
    per_second: float


def medians(rounds: Iterable[Rates]) -> Rates:
    return Rates(*map(statistics.median, zip(*rounds, strict=True)))


def rate_cells(rounds: Sequence[Rates], ours: Rates | None) -> list[str]:
    """A table's cells for the median per CPU second, its range, Demaq's ratio to it, and the median per second."""
    median = medians(rounds)
    return [
        f"{median.per_cpu_second:,.0f}",
        f"{min(rounds).per_cpu_second:,.0f} to {max(rounds).per_cpu_second:,.0f}",
        f"{ours.per_cpu_second / median.per_cpu_second:.2f}" if ours else "",
        f"{median.per_second:,.0f}",
    ]


class Driver:
    """A driver sends a workload to one contender in rounds, and measures and checks each round."""

    def __init__(self, cluster: Cluster, workload: Workload, contender: Instance) -> None:
        self._workload = workload
        self._contender = contender
        self._cluster = cluster
        self._queues = {contender.topic(queue, "out"): queue for queue in workload.outputs}
        self._read = {(topic, 0): 0 for topic in self._queues}
        settings = {"transactional.id": f"{contender.name}.driver", "queue.buffering.max.messages": 0}
        self._producer = Producer({"bootstrap.servers": cluster.bootstrap, "log_level": 3, **settings})
        self._producer.init_transactions()

    def load_reference_data(self) -> None:
        for queue, bodies in self._workload.reference_data().items():
            topic = self._contender.topic(queue, "in")
            produce(self._cluster.bootstrap, topic, bodies)
            self._contender.wait_until_processed(topic)

    def round(self, size: int) -> Rates:
        """The inputs are one transaction, so the whole backlog appears at the moment that the clocks start."""
        cases, process = self._workload.cases(size), self._contender.process
        with closing(Reader(self._cluster, "driver", follows=True)) as reader:
            reader.assign(self._read)
            self._write(cases)
            cpu_before, started = cpu_seconds(process), time.perf_counter()
            self._producer.commit_transaction()
            outputs = self._collect(reader, size)
            seconds, cpu = time.perf_counter() - started, cpu_seconds(process) - cpu_before
            self._read = reader.positions()
        self._check(cases, outputs)
        return Rates(size / max(cpu, 0.01), size / seconds)

    def _write(self, cases: Sequence[Case]) -> None:
        topic = self._contender.topic(self._workload.input, "in")
        self._producer.begin_transaction()
        for case in cases:
            self._producer.produce(topic, case.body, case.key, 0)
        self._producer.flush()

    def _collect(self, reader: Reader, count: int) -> list[Fetched]:
        outputs: list[Fetched] = []
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while len(outputs) < count:
            self._contender.require_alive()
            if time.monotonic() > deadline:
                raise Error(f"{self._contender.name} has written {len(outputs)} of {count} outputs")
            outputs += reader.poll(0.1)
        return outputs

    def _check(self, cases: Sequence[Case], outputs: Sequence[Fetched]) -> None:
        if self._contender.only_forwards:
            wanted = Counter((self._workload.outputs[0], case.body) for case in cases)
        else:
            wanted = Counter((case.queue, case.output) for case in cases)
        got = Counter((self._queues[output.topic], output.value or b"") for output in outputs)
        missing, unexpected = _canonical(wanted - got), _canonical(got - wanted)
        if missing != unexpected:
            examples = [next(iter(side), "nothing") for side in (missing - unexpected, unexpected - missing)]
            raise Error(f"{self._contender.name} should have written {examples[0]}, but wrote {examples[1]}")


def _canonical(outputs: Counter[tuple[str, bytes]]) -> Counter[tuple[str, bytes]]:
    return Counter((queue, etree.tostring(etree.fromstring(xml), method="c14n")) for queue, xml in outputs.elements())
