"""An incoming `http` queue: one message for each POST."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO

from aiohttp import hdrs, web
from msgspec.structs import replace

from demaq.gateways.content.headers import query_properties
from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.ingress import Ingress, Unavailable, told_to_sender
from demaq.gateways.core.telemetry import count_received, log
from demaq.gateways.http.heads import reply_headers, request_headers
from demaq.gateways.http.repeats import request_digest
from demaq.gateways.web.refusals import (
    ID_HEADER,
    KEY_REUSED,
    NO_REPLY,
    UNAVAILABLE,
    Refusal,
    failed,
    xml_response,
)
from demaq.gateways.web.replies import Caller
from demaq.gateways.web.routing import ask_for_body
from demaq.gateways.web.server import CONNECTION, WebServer
from demaq.gateways.web.uploads import SMALL_BYTES
from dqlang.errors import InvalidMessage
from topology.formats.messages import Message, new_id
from topology.interfaces.option_types import route_path
from topology.interfaces.options.endpoints import EndpointOptions
from topology.interfaces.registry import HTTP_IN
from topology.messages.validator import TOO_LARGE, Checked
from topology.model.application import Queue
from topology.payloads import charsets
from topology.payloads.choice import formats_of
from workers.requests.ids import AWAITED, key_id, marked_id
from workers.requests.tracking import FAILED

_DEFAULT_MEDIA_TYPES = ("application/octet-stream", "application/x-www-form-urlencoded")
"""What clients say when they have not been told a type."""
CALLER = web.RequestKey[str | None]("caller")
"""Set once the request is authenticated."""


def _default_path(queue: str) -> str:
    return str(HTTP_IN.options["path"].default_for(queue))


class HttpEndpoint:
    """An endpoint turns each POST to its path into a message, and answers with a receipt or with the reply."""

    _takes_logins = False
    """Whether a body may hold its caller's name and password, which `_login` then reads."""

    def __init__(self, queue: Queue, options: EndpointOptions, ingress: Ingress, server: WebServer) -> None:
        self.queue = queue
        self._options = options
        self._ingress = ingress
        self._replies = server.replies
        self._uploads = server.uploads
        self._authenticator = server.authenticators.of(queue.declaration, options)
        self._formats = formats_of(ingress.client.compiled, queue)
        messages, responses = (format.name for format in self._formats)
        self._speaks_json = "json" in (messages, responses) and responses != "xml"
        self._encoding_turn = asyncio.Lock()
        self._has_rule_sets = bool(queue.declaration.rule_sets)
        queues = ingress.client.application.queues
        self._delivers_replies = queue.response is not None and queues[queue.response].interface.has_outbox
        """Whether replies also go to a remote system, for which their headers are then meant."""
        renames = ingress.client.catalog.fingerprint.renames
        self._id_name = renames.id_name(queue.name)
        self._merged_id_names = {_default_path(old): name for old, name in renames.merged_id_names.items()}
        if options.path == _default_path(queue.name):
            server.aliases.update((_default_path(former.name), options.path) for former in queue.declaration.formerly)

    def add_routes(self, resource: web.Resource) -> None:
        """Takes all methods, since the 405 for the wrong ones has the form of this interface's refusals."""
        resource.add_route(hdrs.METH_ANY, self._handle, expect_handler=self._expect)

    async def _expect(self, request: web.Request) -> None:
        """Asks for the body only if the head is acceptable. If it is not, `_handle` refuses it without the body."""
        with suppress(Refusal, Unavailable, ConnectionError):
            await self._check_head(request)
            await ask_for_body(request)

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            with ExitStack() as waiting:
                id, caller = await self._enqueue(request, waiting)
                response = await self._answer(request, await self._reply(caller)) if caller else self._accepted(id)
        except Refusal as refusal:
            if refusal.status in (400, 401, 413, 415, 422, 503):
                count_received(self.queue.name, "overloaded" if refusal.status == 503 else "refused")
            if refusal.status in (400, 413, 415, 422):
                log.info("%s has refused the request %s: %s", self.queue.name, refusal.id, refusal.__cause__ or refusal)
            return self._refused(request, refusal)
        except Exception:
            unexpected = failed(FAILED)
            log.exception("%s has failed on the request %s", self.queue.name, unexpected.id)
            return self._refused(request, unexpected)
        response.headers[ID_HEADER] = id
        return response

    def _check_media_type(self, given: str) -> None:
        """Takes the type in lower case and without parameters. Raises `Refusal`."""
        expected = self._formats.messages
        if not (expected.is_named_by(given) or given in _DEFAULT_MEDIA_TYPES):
            raise Refusal(415, f"a message is {expected.name.upper()}, such as {expected.media_type}, and not {given}")

    def _login(self, request: web.BaseRequest, body: bytes) -> tuple[str, str] | None:
        """The name and the password in the body. It is asked before `_check`, and only if the head names no caller."""
        return None

    def _check(self, request: web.BaseRequest, body: bytes, id: str) -> Checked:
        """Makes the message of the bytes that were sent. It may run in a thread."""
        decoded = self._formats.messages.decode(body, request.headers.get(hdrs.CONTENT_TYPE, ""))
        return self._message(request, decoded.body, decoded.properties, id)

    def _message(self, request: web.BaseRequest, body: bytes, properties: Mapping[str, str], id: str) -> Checked:
        """Validates a message with these properties, and with those of its request."""
        named = {"caller": name} if (name := request[CALLER]) else {}
        query = query_properties(request.query.items()) if request.rel_url.raw_query_string else {}
        properties = {**query, **properties, **named}
        try:
            return self._ingress.check(self.queue.name, body, {**request_headers(request), **properties}, id)
        except InvalidMessage as invalid:
            if invalid.code != TOO_LARGE:
                raise
        checked = self._ingress.check(self.queue.name, body, properties, id)
        log.warning("the message %s has no room among its properties for its request's headers", id)
        return checked

    def _identity(self, request: web.BaseRequest, message: Message) -> Message:
        """The message, without what may differ when its request is repeated with the same idempotency key."""
        return message

    def _accepted(self, id: str) -> web.Response:
        if self._speaks_json:
            return web.json_response({"id": id}, status=202)
        return xml_response(202, f'<accepted id="{id}"/>'.encode())

    def _replied(self, request: web.BaseRequest, reply: Message) -> web.Response:
        status = reply.properties.get("status", "")
        try:
            body, content_type = self._formats.responses.encode(reply)
        except InvalidMessage as invalid:
            log.warning("the reply to %s cannot be sent: %s", reply.correlation, invalid)
            raise failed(invalid.code, reply.correlation) from None
        code = int(status) if re.fullmatch(r"[245][0-9][0-9]", status) else 200
        return web.Response(status=code, body=body, headers={hdrs.CONTENT_TYPE: content_type})

    def _refused(self, request: web.BaseRequest, refusal: Refusal) -> web.Response:
        return refusal.json_response() if self._speaks_json else refusal.response()

    async def _enqueue(self, request: web.BaseRequest, waiting: ExitStack) -> tuple[str, Caller | None]:
        """Gives the message's id and, if the queue has a response queue, a caller who waits until `waiting` ends."""
        queue, connection, caller, sent_id = self.queue, request[CONNECTION], None, ""
        key = request.headers.get("Idempotency-Key", "").strip('"')
        try:
            await self._check_head(request)
            async with self._uploads.spooled(request, connection) as file:
                if CALLER not in request:
                    request[CALLER] = await self._identify_by_body(request, file)
                id = self._key_id(request, key) if key else marked_id(AWAITED) if queue.response else new_id()
                check = partial(self._check, request, id=id)
                async with self._uploads.checked(request, file, check, is_slow=self._has_rule_sets) as checked:
                    self._ingress.require_room()
                    sent = await self._claimed(request, checked) if key else checked.idempotent(False)
                    sent_id = sent.message.id
                    if queue.response:
                        caller = waiting.enter_context(self._replies.awaiting(sent_id, queue.response))
                        waiting.enter_context(connection.on_close(caller.disconnect))
                    await self._ingress.admit([sent])
        except InvalidMessage as invalid:
            status = 413 if invalid.code == TOO_LARGE else 415 if isinstance(invalid, charsets.UnknownCharset) else 400
            raise Refusal(status, told_to_sender(invalid), invalid.code, findings=invalid.findings) from invalid
        except Unavailable as error:
            raise Refusal(503, str(error), UNAVAILABLE, sent_id) from None
        return sent_id, caller

    def _key_id(self, request: web.BaseRequest, key: str) -> str:
        return key_id(self._merged_id_names.get(route_path(request.path), self._id_name), key, request[CALLER])

    async def _check_head(self, request: web.BaseRequest) -> None:
        if request.method != hdrs.METH_POST:
            raise Refusal(405, f"{self._options.path} takes messages by POST")
        if not (self._takes_logins and self._authenticator.lacks_credentials(request)):
            request[CALLER] = await self._authenticator.identify(request)
        self._check_media_type(media_type(request.headers).name)
        self._uploads.check_head(request)
        self._ingress.require_room()

    async def _identify_by_body(self, request: web.BaseRequest, file: IO[bytes]) -> str | None:
        """Verifies the login outside the memory budget, so that a wrong one holds up no other upload."""
        async with self._uploads.checked(request, file, partial(self._login, request)) as login:
            pass
        return await (self._authenticator.verify(*login) if login else self._authenticator.identify(request))

    async def _claimed(self, request: web.BaseRequest, checked: Checked) -> Checked:
        """The message with the id that goes with its key. A repeat is enqueued too, in case the first never was."""
        message = checked.message
        digest = request_digest(self._identity(request, message), checked, self._ingress.client.validator)
        if (claim := await self._replies.claim(message, digest)) is None:
            raise Refusal(422, "this Idempotency-Key has been used for another message", KEY_REUSED)
        if claim.request != message.id:
            properties = {**message.properties, "correlation": claim.request}
            message = replace(message, id=claim.request, cause=claim.request, properties=properties, keys={})
            self._ingress.client.validator.assign_keys(message, checked.content)
        return Checked(message, checked.content, is_idempotent=True)

    async def _answer(self, request: web.BaseRequest, reply: Message) -> web.Response:
        """Encodes large replies off the event loop, and one at a time, since each takes the memory of its tree."""
        if len(reply.body) <= SMALL_BYTES:
            response = self._replied(request, reply)
        else:
            async with self._encoding_turn:
                response = await asyncio.to_thread(self._replied, request, reply)
        if not self._delivers_replies:
            response.headers.update(reply_headers(reply))
        return response

    async def _reply(self, caller: Caller) -> Message:
        result = await self._replies.result(caller, self._options.timeout)
        if isinstance(result, Message):
            return result
        if result:
            raise failed(result.code, caller.request)
        problem = f"no reply within {self._options.timeout:g} s; the message is enqueued, and its processing goes on"
        raise Refusal(504, problem, NO_REPLY, caller.request)
