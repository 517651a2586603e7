"""What is stored about the requests of HTTP callers; see `workers.requests`. Fields are added at the end."""

from typing import NamedTuple

import msgspec

from topology.formats.records import Tagged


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


class Reports(Tagged, tag=25, frozen=True):
    """Reports travel in records of their own, between the replies in the topics of replies and of requests."""

    reports: list[RequestReport]
