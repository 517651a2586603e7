"""The refusals that are particular to OData, and OData's form of an error."""

import msgspec

from demaq.gateways.web.refusals import Refusal
from topology.messages.failures import printable

BAD_QUERY = "DQGW0016"
BAD_ROW = "DQGW0017"
NOT_SUPPORTED = "DQGW0018"
LINK_EXPIRED = "DQGW0019"
VIEW_FAILED = "DQGW0020"
_QUOTED_CHARACTERS = 60


def bad_query(problem: str) -> Refusal:
    return Refusal(400, problem, BAD_QUERY)


def not_supported(feature: str, hint: str = "") -> Refusal:
    return Refusal(501, f"{feature} is not supported{hint}", NOT_SUPPORTED)


def wrong_method(problem: str, allowed: str) -> Refusal:
    refusal = Refusal(405, problem)
    refusal.headers["Allow"] = allowed
    return refusal


def quoted(text: str) -> str:
    """Quotes the start of a caller's text in an error message."""
    return f'"{text[:_QUOTED_CHARACTERS]}{"..." if len(text) > _QUOTED_CHARACTERS else ""}"'


def error_body(refusal: Refusal) -> bytes:
    error = {"code": refusal.code, "message": printable(str(refusal)), "@demaq.id": refusal.id}
    return msgspec.json.encode({"error": error})
