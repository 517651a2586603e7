"""The Kafka records by which gateways learn of replies and reports."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message, new_id
from topology.formats.records import Record
from topology.formats.requests import Claim, Reports, RequestReport, decode_claim, encode_claim
from topology.kafka.decoding import reply_in
from topology.kafka.deployment import Deployment
from topology.kafka.reading import Fetched
from topology.plans.topics import Topics
from topology.portions import portions
from workers.requests.events import RequestEvent, erasure_report
from workers.requests.ids import KEYED

CLAIMS, OUTCOMES = 0, 1
"""The partitions of the topic of requests. Claims have their own, where no open transaction holds a reader up."""
UNIQUE = b"#"
"""Starts the key of a record that nothing replaces. A kept reply has its id for a key, so that compaction erases it."""
_REPORTS_PER_RECORD = 50


def outcome_records(
    deployment: Deployment, replies: Iterable[Message], reports: Sequence[RequestReport]
) -> list[Record]:
    """The records for a transaction's replies and reports.

    What concerns a request with a key goes to the topic of requests, which keeps it for as long as the key.
    `replies` are in the topic of replies already. They come first, or a request would seem to have ended unanswered.
    """
    topics = deployment.topics
    if not deployment.has_requests_topic:
        return list(_records(topics.replies, 0, reports))
    kept = (reply for reply in replies if reply.correlation.endswith(KEYED) and not reply.is_error)
    return [
        *(reply_record(topics, reply) for reply in kept),
        *_records(topics.requests, OUTCOMES, [report for report in reports if report.request.endswith(KEYED)]),
        *_records(topics.replies, 0, [report for report in reports if not report.request.endswith(KEYED)]),
    ]


def claim_record(topics: Topics, claim: Claim) -> Record:
    return Record(topics.requests, CLAIMS, _unique_key(), encode_claim(claim))


def reply_record(topics: Topics, reply: Message) -> Record:
    return Record(topics.requests, OUTCOMES, reply.id.encode(), ANY_LAYOUT.encode(reply))


def erasure_record(topics: Topics, reply: Message) -> Record:
    """The record that replaces a `reply_record`."""
    return Record(topics.requests, OUTCOMES, reply.id.encode(), ANY_LAYOUT.encode(Reports([erasure_report(reply)])))


def claim_in(record: Fetched) -> Claim | None:
    """Gives `None` for a stray record, which another program has written."""
    try:
        return decode_claim(record.value or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def events_in_record(record: Fetched, queues: Collection[str]) -> Sequence[RequestEvent]:
    """A stray record has none."""
    found = reply_in(record, queues)
    return found.reports if isinstance(found, Reports) else [found] if found else ()


def _records(topic: str, partition: int, reports: Sequence[RequestReport]) -> Iterator[Record]:
    for portion in portions(reports, _REPORTS_PER_RECORD):
        yield Record(topic, partition, _unique_key(), ANY_LAYOUT.encode(Reports(list(portion))))


def _unique_key() -> bytes:
    return UNIQUE + new_id().encode()
