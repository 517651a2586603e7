"""What is stored about the requests of HTTP callers; see `workers.requests`. Fields are added at the end."""

from typing import NamedTuple

import msgspec

from topology.formats.messages import Tagged
from topology.formats.versions import FORMAT_VERSION

MAX_FAILURES = 100
"""How many open errors of one request are kept track of."""


class Claim(msgspec.Struct, array_like=True, frozen=True):
    """A claim binds an idempotency key to a body. The first claim of a key holds until it expires."""

    key: str
    """The claim of the empty key marks the start of the ledger."""
    digest: bytes
    request: str
    """The id of the message."""
    time: int


def encode_claim(claim: Claim) -> bytes:
    """For the topic of requests. Formats 1 and 2 differ only in the first byte."""
    return bytes([FORMAT_VERSION]) + msgspec.msgpack.encode(claim)


def decode_claim(data: bytes) -> Claim:
    return msgspec.msgpack.decode(data[1:], type=Claim)


class RequestFailure(NamedTuple):
    """A request failure is what a caller is told of an error."""

    code: str
    rule: str
    queue: str
    """The queue of the message that failed."""


class RequestReport(msgspec.Struct, array_like=True):
    """A report says what one transaction has done for one request."""

    request: str
    pending: int = 0
    """The change in the number of its messages that can still lead to a reply."""
    failures: dict[str, RequestFailure] = {}
    """The new errors, by their ids."""
    retried: list[str] = []
    """The ids of the errors that a retry has closed."""
    erased: list[str] = []
    """The queues in which its reply has been erased."""


class Reports(Tagged, tag=25, frozen=True):
    """Reports travel in records of their own, between the replies in the topics of replies and of requests."""

    reports: list[RequestReport]


class Outcome(msgspec.Struct, array_like=True):
    """An outcome is the sum of a request's reports."""

    pending: int = 1
    """How many of its messages can still lead to a reply."""
    failures: dict[str, RequestFailure] = {}
    """The open errors by their ids, oldest first."""
    retried: list[str] = []
    """The latest errors that have been closed. A report of one of them may still come."""
    erased: list[str] = []
    """The queues in which its reply has been erased."""

    def add(self, report: RequestReport) -> None:
        self.erased = self.erased + report.erased
        self.pending += report.pending
        self.retried = (self.retried + report.retried)[-MAX_FAILURES:]
        closed = {*self.retried, *report.retried}
        failures = [item for item in (self.failures | report.failures).items() if item[0] not in closed]
        self.failures = dict(failures[:MAX_FAILURES])

    @property
    def has_failed(self) -> bool:
        """Whether an error is open, and nothing that stems from the request can answer it any more."""
        return self.pending == 0 and bool(self.failures)
