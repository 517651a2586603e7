"""The JSON batch format of OData 4.01."""

from base64 import urlsafe_b64encode
from collections.abc import Sequence
from typing import Any

import msgspec

from demaq.gateways.odata.batches.parts import BatchRequest, PartHeaders, require_few
from demaq.gateways.odata.protocol.errors import not_supported, quoted
from demaq.gateways.odata.protocol.exchange import ODataAnswer
from demaq.gateways.odata.protocol.negotiation import JSON
from demaq.gateways.web.refusals import Refusal


class _Request(msgspec.Struct, rename="camel"):
    id: str
    method: str
    url: str
    atomicity_group: str | None = None
    depends_on: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    body: msgspec.Raw = msgspec.Raw()
    """It stays text, so its numbers keep their digits."""
    condition: str | None = msgspec.field(default=None, name="if")


class _Batch(msgspec.Struct):
    requests: list[_Request]


def read_requests(body: bytes) -> list[BatchRequest]:
    """Raises `Refusal`."""
    try:
        requests = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=_Batch).requests
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(400, f"the body is not a JSON batch: {error}") from None
    except RecursionError:
        raise Refusal(400, "the body is nested too deeply") from None
    require_few(len(requests))
    earlier: set[str | None] = set()
    for request in requests:
        if request.condition is not None:
            raise not_supported("the member `if` of a request")
        for name in (name for name in request.depends_on if name not in earlier):
            raise Refusal(400, f"dependsOn names {quoted(name)}, which is no earlier request or atomicity group")
        earlier |= {request.id, request.atomicity_group}
    return [_part(request) for request in requests]


def _part(request: _Request) -> BatchRequest:
    headers = PartHeaders(request.headers.items())
    if "Content-Type" not in headers:
        headers = PartHeaders([*headers.items(), ("Content-Type", JSON)])
    method, body = request.method.upper(), bytes(request.body)
    return BatchRequest(request.id, request.atomicity_group, method, request.url, headers, body, request.depends_on)


def write_answers(requests: Sequence[BatchRequest]) -> ODataAnswer:
    responses = [_response(request, request.answer) for request in requests if request.answer]
    return ODataAnswer(200, {"Content-Type": JSON}, msgspec.json.encode({"responses": responses}))


def _response(request: BatchRequest, answer: ODataAnswer) -> dict[str, Any]:
    response: dict[str, Any] = {"id": request.id, "status": answer.status}
    if request.group is not None:
        response["atomicityGroup"] = request.group
    response["headers"] = {name.lower(): value for name, value in answer.headers.items()}
    content_type = answer.headers.get("Content-Type", "")
    if answer.body and content_type.startswith(JSON):
        response["body"] = msgspec.Raw(answer.body)
    elif answer.body:
        response["body"] = (
            answer.body if content_type.startswith("text/") else urlsafe_b64encode(answer.body)
        ).decode()
    return response
