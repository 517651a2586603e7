"""The ledger of requests on Kafka. The topic is the truth, and each gateway keeps an index of it in a temporary file.

Gateways agree on a key without asking each other or a worker: each appends its claim, and the first in the log holds.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from demaq.client.kafka import Client
from demaq.client.links.follower import Follower, Offsets
from demaq.client.links.kafka_past import past_requests
from demaq.client.links.requests import Bid, Listener
from demaq.client.links.temporary_rows import TemporaryRows
from demaq.gateways.core.telemetry import log
from topology.formats.records import ANY_LAYOUT, Message, Record
from topology.kafka.connection import TIMEOUT, ClusterError
from topology.kafka.reading import Fetched, Reader
from workers.requests.ledger import Claim, Ledger
from workers.requests.outcome import News, Outcome, request_of
from workers.requests.records import CLAIMS, OUTCOMES, claim_in, claim_record, news_in_record
from workers.requests.replies import as_news


class KafkaRequests:
    def __init__(self, client: Client, listener: Listener) -> None:
        self._client = client
        self._cluster = client.cluster
        self._topics = topics = client.deployment.topics
        self._listener = listener
        self._is_shared = client.deployment.has_requests_topic
        self._claims, self._outcomes = (topics.requests, CLAIMS), (topics.requests, OUTCOMES)
        self._changed = threading.Condition()
        """Guards the ledger and the positions."""
        self._rows = TemporaryRows()
        self._ledger = Ledger(self._rows)
        self._positions: Offsets = {}
        self._loaded_at: Offsets = {}
        self._followers: list[Follower] = []
        self._is_closed = False
        with ExitStack() as undo:
            undo.callback(self.close)
            if client.deployment.plan.reply_queues:
                self._follow(lambda: self._cluster.stable_ends([(topics.replies, 0)]), self._take_replies)
            if self._is_shared:
                self._follow(self._begin, self._take)
            else:
                log.warning("idempotency keys are not shared or kept until `planner apply` makes %s", topics.requests)
                self._publish(past_requests(client))
            undo.pop_all()

    @property
    def is_loaded(self) -> bool:
        return all(self._positions.get(partition, -1) >= end for partition, end in self._loaded_at.items())

    def maintain(self) -> None:
        """Forgets what has expired. Raises what has ended a reader."""
        for follower in self._followers:
            follower.require_alive()
        with self._changed:
            if not self._is_closed:
                self._ledger.forget(self._client.now())

    def claim(self, bids: Sequence[Bid]) -> None:
        def are_all_held() -> bool:
            for bid in bids:
                bid.holder = bid.holder or self._ledger.holder(bid.key, now)
            return all(bid.holder for bid in bids)

        with self._changed:
            if not self._changed.wait_for(lambda: self.is_loaded, TIMEOUT):
                raise ClusterError(f"{self._topics.requests} has not been read yet")
            now = self._client.now()
            self._ledger.forget(now)
            if are_all_held():
                return
            claims = [self._ledger.propose(bid.key, bid.digest, now) for bid in bids if not bid.holder]
        self._publish(claims)
        with self._changed:
            if not self._changed.wait_for(are_all_held, TIMEOUT):
                self._require_behind(self._cluster.ends([self._claims]))
                raise ClusterError(f"a claim has not come back from {self._topics.requests}")

    def look_up(self, request: str, response: str, is_exact: bool) -> Message | Outcome:
        end = self._cluster.ends([self._outcomes])[self._outcomes] if is_exact and self._is_shared else -1
        with self._changed:
            if not self._changed.wait_for(lambda: self._positions.get(self._outcomes, -1) >= end, TIMEOUT):
                raise ClusterError(f"{self._topics.requests} cannot be read to its end")
            reply, outcome = self._ledger.reply(request, response), self._ledger.outcome(request)
        return (self._fetch(reply, request) if isinstance(reply, int) else reply) or outcome

    def close(self) -> None:
        while self._followers:
            self._followers.pop().close()
        with self._changed:
            self._rows.close()
            self._is_closed = True

    def _follow(self, begin: Callable[[], Offsets], take: Callable[[list[Fetched], Offsets], None]) -> None:
        self._followers.append(Follower(self._cluster, self._topics.reader_group, begin, take))

    def _begin(self) -> Offsets:
        """Empties the index, to be read from the start."""
        partitions = [self._claims, self._outcomes]
        starts = self._cluster.starts(partitions)
        if not starts[self._claims] and not self._is_started():
            self._publish(past_requests(self._client))
        ends = self._cluster.stable_ends(partitions)
        with self._changed:
            self._rows.close()
            self._rows = TemporaryRows()
            self._ledger, self._positions, self._loaded_at = Ledger(self._rows), starts, ends
        return starts

    def _is_started(self) -> bool:
        """The mark stands near the start of the claims, until it expires as the first of them."""
        with Reader(self._cluster, self._topics.reader_group) as reader:
            return any(claim and not claim.key for claim in map(claim_in, reader.everything([self._claims])))

    def _require_behind(self, ends: Offsets) -> None:
        """A reader that has passed a claim without seeing it is reading a log that has lost its tail."""
        if self._positions[self._claims] >= ends[self._claims]:
            self._followers[-1].start_over()

    def _publish(self, entries: Iterable[Message | Claim]) -> None:
        if self._is_shared:
            self._client.sender.send(map(self._record, entries))
            return
        for entry in entries:
            with self._changed:
                if isinstance(entry, Claim):
                    self._ledger.enter(entry)
                else:
                    self._ledger.record([as_news(entry, self._client.intake.application)], self._client.now())

    def _record(self, entry: Message | Claim) -> Record:
        if isinstance(entry, Claim):
            return claim_record(self._topics, entry)
        return Record(*self._outcomes, None, ANY_LAYOUT.encode(entry))

    def _take(self, records: list[Fetched], positions: Offsets) -> None:
        heard: list[News] = []
        with self._changed:
            for record in records:
                if record.partition == CLAIMS:
                    if claim := claim_in(record):
                        self._ledger.enter(claim)
                else:
                    news = self._news(record)
                    self._ledger.record(news, record.time, record.offset)
                    heard += news if self.is_loaded else ()
            self._positions = positions
            self._changed.notify_all()
        if heard:
            self._listener(heard)

    def _take_replies(self, records: list[Fetched], _: Offsets) -> None:
        """Every gateway reads all replies, and so the one that holds a caller's connection gets that caller's."""
        if heard := [news for record in records for news in self._news(record)]:
            if not self._is_shared:
                with self._changed:
                    self._ledger.record(heard, self._client.now())
            self._listener(heard)

    def _news(self, record: Fetched) -> list[News]:
        application = self._client.intake.application
        found = news_in_record(record, application.reply_queues)
        return [as_news(news, application) if isinstance(news, Message) else news for news in found]

    def _fetch(self, offset: int, request: str) -> Message | None:
        with Reader(self._cluster, self._topics.reader_group) as reader:
            batches = reader.between({self._outcomes: offset}, {self._outcomes: offset + 1})
            found = [news for batch in batches for record in batch for news in self._news(record)]
        return next((news for news in found if isinstance(news, Message) and request_of(news) == request), None)
