"""The gateways' logger, and their metrics of received and delivered messages."""

import logging
from collections.abc import Iterable
from typing import Literal, get_args

from prometheus_client import Counter, Histogram

from dqlang.ast import QueueKind
from topology.model.application import Queue

log = logging.getLogger("demaq.gateway")

Reception = Literal["accepted", "refused", "overloaded"]
Attempt = Literal["delivered", "retried", "failed"]

_received = Counter("demaq_received", "Messages offered to a gateway.", ["queue", "outcome"])
_deliveries = Counter("demaq_deliveries", "Attempts to deliver a message to a partner.", ["queue", "outcome"])
_delivery_time = Histogram("demaq_delivery_duration_seconds", "How long an attempt to deliver takes.", ["queue"])


def start_counting(queues: Iterable[Queue]) -> None:
    """Starts every series at zero; without that, Prometheus would not see the first failure as an increase."""
    for queue in queues:
        if queue.kind is QueueKind.INCOMING:
            for outcome in get_args(Reception):
                _received.labels(queue.name, outcome)
        elif queue.has_outbox:
            _delivery_time.labels(queue.name)
            for outcome in get_args(Attempt):
                _deliveries.labels(queue.name, outcome)


def count_received(queue: str, outcome: Reception) -> None:
    _received.labels(queue, outcome).inc()


def count_delivery(queue: str, outcome: Attempt, seconds: float) -> None:
    _deliveries.labels(queue, outcome).inc()
    _delivery_time.labels(queue).observe(seconds)
