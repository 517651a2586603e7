"""Requests and answers, whether they travel alone or in a `$batch`."""

from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Self

from demaq.gateways.odata.protocol.errors import error_body
from demaq.gateways.odata.protocol.negotiation import JSON, Preferences
from demaq.gateways.web.refusals import Refusal

VERSION_HEADER = "Demaq-Version"
OBSERVED_HEADER = "Demaq-Observed"
"""A read sees at least this version, and a DELETE removes only the additions that it held."""
KEY_HEADER = "Idempotency-Key"
APPLIED_HEADER = "Preference-Applied"


@dataclass(slots=True)
class ODataRequest:
    """An OData request, whose URL is split at the service root."""

    method: str
    root: str
    """The absolute URL of the service, with a slash at its end."""
    path: str
    """The decoded path below the root, without a slash at either end."""
    query: str
    """The query string as it was sent."""
    headers: Mapping[str, str]
    """Their names may have any case."""
    preferences: Preferences
    is_abandoned: Callable[[], bool]
    """Tells whether the caller has closed its connection."""
    body: bytes = b""


@dataclass(slots=True)
class ODataAnswer:
    """An OData answer has a body, and may have a stream that gives the rest of it. Its receiver closes that stream."""

    status: int
    headers: dict[str, str]
    body: bytes = b""
    stream: AsyncGenerator[bytes, None] | None = None

    @classmethod
    def refusing(cls, refusal: Refusal) -> Self:
        headers = {"Content-Type": JSON, "Content-Language": "en", **refusal.headers}
        return cls(refusal.status, headers, error_body(refusal))

    def apply_preference(self, preference: str) -> None:
        earlier = self.headers.get(APPLIED_HEADER)
        self.headers[APPLIED_HEADER] = f"{earlier}, {preference}" if earlier else preference
