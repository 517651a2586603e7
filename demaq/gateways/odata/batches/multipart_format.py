"""The multipart batch format of OData 4.0."""

import re
from collections.abc import Iterable, Iterator, Sequence
from email.message import Message
from http import HTTPStatus
from itertools import groupby
from typing import cast

from demaq.gateways.content import mime
from demaq.gateways.odata.batches.parts import MAX_REQUESTS, BatchRequest, PartHeaders, require_few
from demaq.gateways.odata.protocol.exchange import ODataAnswer
from demaq.gateways.web.refusals import Refusal
from dqlang.errors import InvalidMessage
from topology.formats.messages import new_id
from topology.messages.validator import TOO_LARGE

MULTIPART = "multipart/mixed"
_HTTP = "application/http"
_MAX_HEAD_BYTES = 64 * 1024
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n|\Z")
_REQUEST_LINE = re.compile(r"([A-Za-z]+) (.*?)(?: HTTP/1\.[01])?")


def read_requests(content_type: str, body: bytes) -> list[BatchRequest]:
    """Raises `Refusal`."""
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    requests: list[BatchRequest] = []
    try:
        with mime.refusing_malformed():
            for number, part in enumerate(_parts(mime.parse(head + body, 2 * MAX_REQUESTS + 1))):
                if part.get_content_type() == MULTIPART:
                    requests += (_request(inner, str(number)) for inner in _parts(part))
                else:
                    requests.append(_request(part, None))
    except InvalidMessage as invalid:
        raise Refusal(413 if invalid.code == TOO_LARGE else 400, invalid.description, invalid.code) from None
    require_few(len(requests))
    return requests


def _parts(entity: Message) -> list[Message]:
    """A body that is cut short is refused, since what is left of it would be applied as if it were all."""
    if not mime.is_complete_multipart(entity):
        raise Refusal(400, f"a {MULTIPART} body needs a boundary before each part, and a closing one after the last")
    return cast(list[Message], entity.get_payload())


def _request(part: Message, change_set: str | None) -> BatchRequest:
    if part.get_content_type() != _HTTP:
        raise Refusal(400, f"a part of a $batch is a change set or {_HTTP}, and a part of a change set is {_HTTP}")
    content = mime.content(part).lstrip(b"\r\n")
    end = _END_OF_HEAD.search(content)
    assert end
    if end.start() > _MAX_HEAD_BYTES:
        raise Refusal(400, f"the URL and the headers of a request have at most {_MAX_HEAD_BYTES:,} bytes")
    first, *lines = re.split(r"\r?\n", content[: end.start()].decode().rstrip("\r\n"))
    if not (line := _REQUEST_LINE.fullmatch(first)) or not all(":" in header for header in lines):
        raise Refusal(400, f"a part of type {_HTTP} holds a request line, headers, an empty line and the body")
    headers = PartHeaders((name, value) for name, _, value in (header.partition(":") for header in lines))
    id = part.get("Content-ID") or headers.get("Content-ID")
    if id is not None and not id.isprintable():
        raise Refusal(400, "a Content-ID has a control character")
    return BatchRequest(id, change_set, line[1].upper(), line[2], headers, content[end.end() :])


def write_answers(requests: Sequence[BatchRequest], continues_on_error: bool) -> ODataAnswer:
    content_type, body = _multipart("batchresponse", _answers(requests, continues_on_error))
    return ODataAnswer(200, {"Content-Type": content_type}, body)


def _answers(requests: Sequence[BatchRequest], continues_on_error: bool) -> Iterator[bytes]:
    """A change set that has failed has one answer. The cause of a failure is the last part, unless all are wanted."""
    answered = (request for request in requests if request.answer)
    for _, grouped in groupby(answered, lambda request: request.group or request):
        members = list(grouped)
        failed = [request for request in members if request.has_failed]
        cause = next((request for request in failed if not request.is_skipped), None)
        if failed or members[0].group is None:
            yield _http_part(cause or members[0])
        else:
            content_type, body = _multipart("changesetresponse", map(_http_part, members))
            yield f"Content-Type: {content_type}\r\n\r\n".encode() + body
        if cause and not continues_on_error:
            return


def _http_part(request: BatchRequest) -> bytes:
    answer = request.answer
    assert answer
    lines = [f"Content-Type: {_HTTP}", "Content-Transfer-Encoding: binary"]
    lines += [] if request.id is None else [f"Content-ID: {request.id}"]
    lines += ["", f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}", "OData-Version: 4.0"]
    lines += (f"{name}: {value}" for name, value in answer.headers.items())
    lines += [f"Content-Length: {len(answer.body)}"] if answer.body else []
    return "\r\n".join([*lines, "", ""]).encode() + answer.body


def _multipart(kind: str, parts: Iterable[bytes]) -> tuple[str, bytes]:
    """The content type and the body. The boundary is random, so no row can hold it."""
    boundary = f"{kind}_{new_id()}"
    line = f"--{boundary}".encode()
    return f"{MULTIPART}; boundary={boundary}", b"".join(
        b"%s\r\n%s\r\n" % (line, part) for part in parts
    ) + line + b"--\r\n"
