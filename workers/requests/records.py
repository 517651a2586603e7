"""The Kafka records by which gateways learn of replies and reports. Each holds an envelope."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from topology.formats.records import ANY_LAYOUT, Message, Record
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.deployment import Deployment
from topology.kafka.reading import Fetched
from topology.kafka.strays import message_in
from topology.plans.topics import Topics
from workers.requests.ids import KEYED
from workers.requests.ledger import Claim
from workers.requests.outcome import News
from workers.requests.tracking import RequestReport

CLAIMS, OUTCOMES = 0, 1
"""The partitions of the topic of requests. Claims have their own, where no open transaction holds a reader up."""
_REPORTS = "demaq.reports"
"""Stands for the queue in an envelope whose body is a list of reports."""
_REPORTS_PER_RECORD = 50

_Value = TypeVar("_Value")


def outcome_records(
    deployment: Deployment, replies: Iterable[Message], reports: Sequence[RequestReport]
) -> list[Record]:
    """What concerns a request with a key goes to the topic of requests, which keeps it for as long as the key.

    `replies` are in the topic of replies already. They come first, or a request would seem to have ended unanswered.
    """
    topics = deployment.topics
    if not deployment.has_requests_topic:
        return list(_records(topics.replies, 0, reports))
    kept = (reply for reply in replies if reply.properties["correlation"].endswith(KEYED) and not reply.is_error)
    return [
        *(Record(topics.requests, OUTCOMES, None, ANY_LAYOUT.encode(reply)) for reply in kept),
        *_records(topics.requests, OUTCOMES, [report for report in reports if report.request.endswith(KEYED)]),
        *_records(topics.replies, 0, [report for report in reports if not report.request.endswith(KEYED)]),
    ]


def claim_record(topics: Topics, claim: Claim) -> Record:
    return Record(topics.requests, CLAIMS, None, bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(claim))


def claim_in(record: Fetched) -> Claim | None:
    """Gives `None` for a stray record, which another program has written."""
    return _decoded((record.value or b"")[1:], Claim)


def news_in_record(record: Fetched, queues: Collection[str]) -> Sequence[News]:
    """A stray record has none."""
    if (message := message_in(record, ANY_LAYOUT, (*queues, _REPORTS))) is None:
        return ()
    return (_decoded(message.body, list[RequestReport]) or ()) if message.queue == _REPORTS else [message]


def _decoded(data: bytes, kind: type[_Value]) -> _Value | None:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _records(topic: str, partition: int, reports: Sequence[RequestReport]) -> Iterator[Record]:
    for start in range(0, len(reports), _REPORTS_PER_RECORD):
        body = msgspec.msgpack.encode(reports[start : start + _REPORTS_PER_RECORD])
        holder = Message("", _REPORTS, body, {"correlation": ""}, {}, "", 0)
        yield Record(topic, partition, None, ANY_LAYOUT.encode(holder))
