"""What has become of one request so far."""

import msgspec

from topology.formats.records import Message
from topology.formats.requests import RequestFailure, RequestReport
from workers.requests.tracking import MAX_FAILURES

News = Message | RequestReport
"""A message in a reply queue, or a report."""


def request_of(news: News) -> str:
    return news.request if isinstance(news, RequestReport) else news.properties["correlation"]


class Outcome(msgspec.Struct, array_like=True):
    """The sum of a request's reports. It is stored, so fields are added at the end."""

    pending: int = 1
    """How many of its messages can still lead to a reply."""
    failures: dict[str, RequestFailure] = {}
    """The open errors by their ids, oldest first."""
    retried: list[str] = []
    """The latest errors that have been closed. News of one of them may still come."""

    def add(self, report: RequestReport) -> None:
        self.pending += report.pending
        self.retried = (self.retried + report.retried)[-MAX_FAILURES:]
        closed = {*self.retried, *report.retried}
        failures = [item for item in (self.failures | report.failures).items() if item[0] not in closed]
        self.failures = dict(failures[:MAX_FAILURES])

    @property
    def has_failed(self) -> bool:
        """Whether an error is open, and nothing that stems from the request can answer it any more."""
        return self.pending == 0 and bool(self.failures)
