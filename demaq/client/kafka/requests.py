"""The request ledger on Kafka. A topic holds it, and each gateway keeps an index of that in a temporary file.

Gateways agree on a key without asking each other or a worker: each appends its claim, and the first in the log holds.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from demaq.client.kafka.background_reader import BackgroundReader, Offsets
from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.kafka.past_requests import past_requests
from demaq.client.kafka.temporary_rows import TemporaryRows
from demaq.client.requests import KeyRequest, RequestListener
from topology.formats.messages import Message
from topology.formats.records import Record
from topology.formats.requests import Claim, Outcome
from topology.kafka.connection import TIMEOUT, ClusterError
from topology.kafka.reading import Fetched
from topology.messages.renaming import Renaming
from topology.units import wall_clock
from workers.requests.events import RequestEvent, request_of
from workers.requests.ledger import Ledger
from workers.requests.records import CLAIMS, OUTCOMES, claim_in, claim_record, events_in_record, reply_record
from workers.requests.replies import as_event

_log = logging.getLogger("demaq.gateway")


class KafkaRequestLedger:
    """A request ledger that follows the topic of requests and the topic of replies."""

    def __init__(self, connection: DeploymentConnection, listener: RequestListener) -> None:
        self._connection = connection
        self._cluster = connection.cluster
        self._topics = topics = connection.topics
        self._listener = listener
        self._is_shared = connection.deployment.has_requests_topic
        self._renaming = Renaming.recorded_in(connection.deployment.fingerprint)
        self._reply_queues = {*connection.application.reply_queues, *self._renaming.queues}
        """The topics hold replies under former names too."""
        self._claims, self._outcomes = (topics.requests, CLAIMS), (topics.requests, OUTCOMES)
        self._changed = threading.Condition()
        """Guards the ledger and the positions."""
        self._rows = TemporaryRows()
        self._ledger = Ledger(self._rows)
        self._positions: Offsets = {}
        self._loaded_at: Offsets = {}
        self._readers: list[BackgroundReader] = []
        self._is_closed = False
        with ExitStack() as undo:
            undo.callback(self.close)
            if connection.deployment.plan.reply_queues:
                self._follow(lambda: self._cluster.stable_ends([(topics.replies, 0)]), self._take_replies)
            if self._is_shared:
                self._follow(self._begin, self._take)
            else:
                _log.warning("idempotency keys are not shared or kept until `planner apply` makes %s", topics.requests)
                self._publish(past_requests(connection))
            undo.pop_all()

    @property
    def is_loaded(self) -> bool:
        return all(self._positions.get(partition, -1) >= end for partition, end in self._loaded_at.items())

    def expire(self) -> None:
        """Removes some of the keys that have expired. Raises the exception that has ended a reader, if any."""
        for reader in self._readers:
            reader.require_alive()
        with self._changed:
            if not self._is_closed:
                self._ledger.forget(wall_clock())

    def claim(self, requests: Sequence[KeyRequest]) -> None:
        def are_all_held() -> bool:
            for request in requests:
                request.holder = request.holder or self._ledger.holder(request.key, now)
            return all(request.holder for request in requests)

        with self._changed:
            if not self._changed.wait_for(lambda: self.is_loaded, TIMEOUT):
                raise ClusterError(f"{self._topics.requests} has not been read yet")
            now = wall_clock()
            self._ledger.forget(now)
            if are_all_held():
                return
            claims = [self._ledger.propose(each.key, each.digest, now) for each in requests if not each.holder]
        self._publish(claims)
        with self._changed:
            if not self._changed.wait_for(are_all_held, TIMEOUT):
                self._require_behind(self._cluster.ends([self._claims]))
                raise ClusterError(f"a claim has not come back from {self._topics.requests}")

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        end = self._cluster.ends([self._outcomes])[self._outcomes] if is_exact and self._is_shared else -1
        reply, outcome = self._look_up(request, response, end)
        if isinstance(reply, int) and not is_exact:  # The report of its erasure may be on its way.
            reply, outcome = self._look_up(
                request, response, self._cluster.stable_ends([self._outcomes])[self._outcomes]
            )
        return (self._fetch(reply, request) if isinstance(reply, int) else reply) or outcome

    def close(self) -> None:
        while self._readers:
            self._readers.pop().close()
        with self._changed:
            self._rows.close()
            self._is_closed = True

    def _look_up(self, request: str, response: str, end: int) -> tuple[Message | int | None, Outcome]:
        """Waits until the outcomes have been read up to `end`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._positions.get(self._outcomes, -1) >= end, TIMEOUT):
                raise ClusterError(f"{self._topics.requests} cannot be read to its end")
            return self._ledger.reply(request, response), self._ledger.outcome(request)

    def _follow(self, begin: Callable[[], Offsets], take: Callable[[list[Fetched], Offsets], None]) -> None:
        self._readers.append(BackgroundReader(self._cluster, self._topics.reader_group, begin, take))

    def _begin(self) -> Offsets:
        """Empties the index, to be read from the start."""
        partitions = [self._claims, self._outcomes]
        starts = self._cluster.starts(partitions)
        if not starts[self._claims] and not self._is_seeded():
            self._publish(past_requests(self._connection))
        ends = self._cluster.stable_ends(partitions)
        with self._changed:
            self._rows.close()
            self._rows = TemporaryRows()
            self._ledger, self._positions, self._loaded_at = Ledger(self._rows), starts, ends
        return starts

    def _is_seeded(self) -> bool:
        """Looks for the claim that marks the ledger as seeded. It is near the start, and is the first to expire."""
        with self._connection.new_reader() as reader:
            return any(claim and not claim.key for claim in map(claim_in, reader.everything([self._claims])))

    def _require_behind(self, ends: Offsets) -> None:
        """A reader that has passed a claim without seeing it is reading a log that has lost its tail."""
        if self._positions[self._claims] >= ends[self._claims]:
            self._readers[-1].start_over()

    def _publish(self, entries: Iterable[Message | Claim]) -> None:
        if self._is_shared:
            self._connection.sender.send(map(self._record, entries))
            return
        for entry in entries:
            with self._changed:
                if isinstance(entry, Claim):
                    self._ledger.enter(entry)
                else:
                    self._ledger.record([as_event(entry, self._connection.application)], wall_clock())

    def _record(self, entry: Message | Claim) -> Record:
        return claim_record(self._topics, entry) if isinstance(entry, Claim) else reply_record(self._topics, entry)

    def _take(self, records: list[Fetched], positions: Offsets) -> None:
        new_events: list[RequestEvent] = []
        with self._changed:
            for record in records:
                if record.partition == CLAIMS:
                    if claim := claim_in(record):
                        self._ledger.enter(claim)
                else:
                    events = self._events(record)
                    self._ledger.record(events, record.time, record.offset)
                    new_events += events if self.is_loaded else ()
            self._positions = positions
            self._changed.notify_all()
        if new_events:
            self._listener(new_events)

    def _take_replies(self, records: list[Fetched], _: Offsets) -> None:
        """Every gateway reads all replies, so each reply reaches the gateway on which its caller waits."""
        if new_events := [event for record in records for event in self._events(record)]:
            if not self._is_shared:
                with self._changed:
                    self._ledger.record(new_events, wall_clock())
            self._listener(new_events)

    def _events(self, record: Fetched) -> list[RequestEvent]:
        application, renaming = self._connection.application, self._renaming
        return [
            as_event(renaming.message(event), application) if isinstance(event, Message) else renaming.report(event)
            for event in events_in_record(record, self._reply_queues)
        ]

    def _fetch(self, offset: int, request: str) -> Message | None:
        with self._connection.new_reader() as reader:
            batches = reader.between({self._outcomes: offset}, {self._outcomes: offset + 1})
            found = [event for batch in batches for record in batch for event in self._events(record)]
        return next((event for event in found if isinstance(event, Message) and request_of(event) == request), None)
