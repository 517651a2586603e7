"""Sends the auction's changes to a contender on Kafka, measures how it works them off, and checks its output."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import Producer
from lxml import etree

from benchmarks.contenders import Instance
from benchmarks.processes import cpu_seconds
from benchmarks.rounds import Rates
from benchmarks.views.engines.with_demaq import change_arguments, plain_row
from benchmarks.views.method import require_equal
from benchmarks.views.workloads import Batch, Bid, Item, size_of
from benchmarks.workloads.base import money
from demaq.api import App
from dqlang.errors import Error
from tests.support.plain_clients import consume
from topology.kafka.reading import Fetched, Reader

_WINDOW_SECONDS = 0.3
_IDLE_SHARE = 0.1
"""A process that uses less than this share of a core for one window has done its work."""
_PATIENCE_SECONDS = 60


class Round(NamedTuple):
    """A round has the rates of one contender, and the number of messages that it wrote to `leads`."""

    rates: Rates
    outputs: int


class AuctionDriver(ABC):
    """An auction's driver sends changes to one contender, and adds up the changes of `Winners` that it writes."""

    def __init__(self, contender: Instance, leads: Reader, *, sends_messages: bool) -> None:
        self.contender = contender
        self._sends_messages = sends_messages
        self._leads = leads
        self._winners: set[tuple] = set()
        self._producer = Producer({"bootstrap.servers": contender.cluster.bootstrap, "queue.buffering.max.messages": 0})
        leads.assign({(contender.topic("leads", "out"), 0): 0})

    @abstractmethod
    def load(self, batches: list[Batch]) -> None:
        """Sends the first items, and waits until the contender has taken them."""

    @abstractmethod
    def unsold(self) -> Iterable[tuple]: ...

    @abstractmethod
    def _send_rows(self, batch: Batch) -> None: ...

    def round(self, batches: list[Batch], winners: set[tuple]) -> Round:
        """The contender stands still while its backlog is written. The round ends when it is right and idle."""
        process = self.contender.process
        process.pause()
        self._send(batches)
        cpu_before, started = cpu_seconds(process), time.perf_counter()
        process.resume()
        outputs, last_output_at = self._follow(winners)
        cpu, size = cpu_seconds(process) - cpu_before, size_of(batches)
        return Round(Rates(size / max(cpu, 0.01), size / (last_output_at - started)), outputs)

    def _send(self, batches: list[Batch]) -> None:
        for batch in batches:
            if self._sends_messages:
                for _, bid in batch.get("Bids", ()):
                    self._produce("bids", bid.item, _bid_message(bid))
                batch = {name: changes for name, changes in batch.items() if name != "Bids"}
            if batch:
                self._send_rows(batch)
        self._producer.flush()

    def _produce(self, queue: str, key: str, value: str | None) -> None:
        self._producer.produce(self.contender.topic(queue, "in"), value, key, 0)

    def _follow(self, winners: set[tuple]) -> tuple[int, float]:
        """Reads `leads`, and gives the number of its messages and the time of the last."""
        process, outputs, unread = self.contender.process, 0, []
        last_output_at = time.perf_counter()
        while time.perf_counter() - last_output_at < _PATIENCE_SECONDS:
            self.contender.require_alive()
            cpu_before, window_end = cpu_seconds(process), time.perf_counter() + _WINDOW_SECONDS
            while (left := window_end - time.perf_counter()) > 0:
                if records := self._leads.poll(left):
                    unread += records
                    last_output_at = time.perf_counter()
            if cpu_seconds(process) - cpu_before < _IDLE_SHARE * _WINDOW_SECONDS:
                self._add_up(unread)  # Parsing would compete with a busy contender for the machine.
                outputs, unread = outputs + len(unread), []
                if self._winners == winners:
                    return outputs, last_output_at
        self._add_up(unread)
        require_equal(f"the sum of the leads of {self.contender.name}", self._winners, winners)
        raise Error(f"{self.contender.name} is still busy {_PATIENCE_SECONDS} s after its last output")

    def _add_up(self, records: Iterable[Fetched]) -> None:
        for record in records:
            change = etree.fromstring(record.value)
            row = plain_row({column: change.get(column) for column in ("user", "item", "amount")})
            if change.tag != ("removed" if row in self._winners else "added"):
                raise Error(f"{self.contender.name} has written <{change.tag}> for {row} out of turn")
            self._winners ^= {row}


class DemaqDriver(AuctionDriver):
    """Demaq's driver sends rows as client batches."""

    def __init__(self, app: App, contender: Instance, leads: Reader, *, sends_messages: bool) -> None:
        super().__init__(contender, leads, sends_messages=sends_messages)
        self._app = app

    def load(self, batches: list[Batch]) -> None:
        self._send(batches)
        self._app.drain()

    def unsold(self) -> Iterable[tuple]:
        return map(plain_row, self._app.rows("Unsold"))

    def _send_rows(self, batch: Batch) -> None:
        self._app.change(**change_arguments(batch))


class StreamsDriver(AuctionDriver):
    """Kafka Streams' driver sends each row as a record with its id as the key, and each removal as a tombstone."""

    def load(self, batches: list[Batch]) -> None:
        self._send(batches)
        self.contender.wait_until_processed(self.contender.topic("items", "in"))

    def unsold(self) -> Iterable[tuple]:
        changelog = consume(self.contender.cluster.bootstrap, f"{self.contender.name}-unsold-changelog")
        latest = {record.key(): record.value() for record in changelog}
        return [(id.decode(), name.decode()) for id, name in latest.items() if name is not None]

    def _send_rows(self, batch: Batch) -> None:
        for name, changes in batch.items():
            for old, new in changes:
                self._produce(name.lower(), (new or old).id, new and _row_record(new))


def _bid_message(bid: Bid) -> str:
    return f'<bid user="{bid.user}" item="{bid.item}" amount="{money(bid.amount)}"/>'


def _row_record(row: Item | Bid) -> str:
    if isinstance(row, Item):
        return f"{row.name}\t{row.ends}"
    return f"{row.user}\t{row.item}\t{money(row.amount)}\t{row.at}"
