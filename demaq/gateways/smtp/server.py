"""Incoming `smtp` queues: a mail's documents become messages for each recipient, and what else it holds errors."""

import asyncio
import logging
import ssl
import textwrap
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from hashlib import sha256

from aiosmtpd import smtp

from demaq.gateways.concurrency.budget import ByteBudget
from demaq.gateways.core.ingress import Ingress, Unavailable, told_to_sender
from demaq.gateways.core.telemetry import count_received, log
from demaq.gateways.network.connections import Listener
from demaq.gateways.smtp.mail import Mail, Part
from demaq.gateways.smtp.session import Sessions
from dqlang.errors import InvalidMessage
from topology.formats.messages import derived_id
from topology.messages.failures import printable
from topology.messages.validator import MALFORMED, TOO_LARGE, Checked, from_outside
from topology.payloads import charsets
from topology.units import MEBIBYTE

NO_MESSAGE = "DQGW0005"
BOUNCE = "DQGW0006"
MAX_RECIPIENTS = 100
MAX_MESSAGES = 10_000
MAX_OUTPUT_BYTES = 128 * MEBIBYTE
"""The limit on all that one mail gives, which grows with its recipients. Two of the largest mails always fit."""
STORING_BYTES = 8 * MEBIBYTE
"""The limit on the messages that are on their way to the store. A mail that gives more goes alone."""
_ANYONE = ""
_REPLY_LINES, _REPLY_LINE_CHARACTERS = 20, 400

logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd warns of every slip of a client

_Recipients = dict[str, list[str]]
"""The addresses, by queue."""


class MailServer:
    """A mail server takes mail for the queues that share a port, and tells them apart by their recipients."""

    def __init__(self, queues: Mapping[str, str], ingress: Ingress) -> None:
        """`queues` has the queue of each recipient."""
        self._queues = queues
        self._ingress = ingress
        self._id_name = ingress.client.catalog.fingerprint.renames.id_name
        self._max_mail_bytes = 3 * ingress.client.application.limits.max_message_bytes + MEBIBYTE  # quoted-printable
        # One mail at a time, which takes several times its size, and one thread, whose memory the allocator reuses.
        self._parsing, self._parser = asyncio.Lock(), ThreadPoolExecutor(1, "mails")
        self._storing = ByteBudget(STORING_BYTES)

    @asynccontextmanager
    async def listening(self, host: str, port: int, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._parser.shutdown, wait=False, cancel_futures=True)
            listener = Listener("SMTP", host, port)
            sessions = Sessions(self, listener, self._max_mail_bytes, tls)
            await stack.enter_async_context(listener.accepting(sessions, tls=None))
            log.info("taking mail on %s", listener.address)
            yield

    async def handle_RCPT(self, _: smtp.SMTP, __: smtp.Session, mail: smtp.Envelope, address: str, ___: object) -> str:
        """The hook by which aiosmtpd asks whether to accept a recipient."""
        if self._queue_for(address) is None:
            return "550 no queue takes mail for this recipient"
        if len(mail.rcpt_tos) >= MAX_RECIPIENTS:
            return "452 too many recipients"
        if address.lower() not in map(str.lower, mail.rcpt_tos):
            mail.rcpt_tos.append(address)
        return "250 OK"

    async def take(self, sender: str, recipients: list[str], content: bytes) -> str:
        """Enqueues all of a mail durably, or none of it, and returns the SMTP reply."""
        by_queue: _Recipients = {}
        for address in recipients:
            by_queue.setdefault(self._queue_for(address) or "", []).append(printable(address))

        def parse() -> tuple[list[Checked], int]:
            return self._bounded(self._outcomes(Mail(sender, content), by_queue))

        try:
            async with AsyncExitStack() as storing:
                async with self._parsing:
                    self._ingress.require_room()
                    messages, size = await asyncio.get_running_loop().run_in_executor(self._parser, parse)
                    await storing.enter_async_context(self._storing.taking(size))
                await self._ingress.admit(messages)
        except InvalidMessage as refusal:
            for queue in by_queue:
                count_received(queue, "refused")
            return _reply(552 if refusal.code == TOO_LARGE else 554, refusal.description)
        except Unavailable as error:
            for queue in by_queue:
                count_received(queue, "overloaded")
            return _reply(451, str(error))
        return f"250 enqueued as {messages[0].message.id}"

    def _queue_for(self, address: str) -> str | None:
        """A recipient without a domain stands for that name at any domain."""
        names = (address.lower(), address.lower().rpartition("@")[0], _ANYONE)
        return next((self._queues[name] for name in names if name in self._queues), None)

    def _bounded(self, outcomes: Iterable[Checked]) -> tuple[list[Checked], int]:
        """The messages without their trees, which take several times the room of the bytes, and their size."""
        messages, size, limit = [], 0, max(MAX_OUTPUT_BYTES, 2 * self._max_mail_bytes)
        for checked in outcomes:
            messages.append(checked.without_content())
            size += len(checked.message.body) + sum(map(len, checked.message.properties.values()))
            if size > limit or len(messages) > MAX_MESSAGES:
                problem = f"the mail gives more than {MAX_MESSAGES:,} messages or {limit:,} bytes for its recipients"
                raise InvalidMessage(TOO_LARGE, f"{problem}; send it to fewer at a time")
        return messages, size

    def _outcomes(self, mail: Mail, recipients: _Recipients) -> Iterator[Checked]:
        """Raises `InvalidMessage`."""
        if mail.is_bounce:
            yield from self._errors(mail, recipients, 0, Part("mail", mail.content), BOUNCE, "the mail is a bounce")
            return
        if not mail.documents:
            raise _refusal(mail, MALFORMED, "the mail has neither an XML attachment nor a plain text")
        for number, document in enumerate(mail.documents):
            try:
                yield from self._messages(mail, recipients, number, document)
            except InvalidMessage as refusal:
                raise _refusal(mail, refusal.code, f"{told_to_sender(refusal)} ({document.name})") from None
        for number, attachment in enumerate(mail.attachments, len(mail.documents)):
            problem = f"the attachment {attachment.name} is no message"
            yield from self._errors(mail, recipients, number, attachment, NO_MESSAGE, problem)

    def _messages(self, mail: Mail, recipients: _Recipients, number: int, document: Part) -> Iterator[Checked]:
        body = charsets.self_describing(document.body, document.charset)
        for queue, addresses in recipients.items():
            for to in addresses:
                id = _id(mail, self._id_name(queue), to, number, body)
                yield self._ingress.check(queue, body, _properties(mail, to), id)

    def _errors(
        self, mail: Mail, recipients: _Recipients, number: int, part: Part, code: str, problem: str
    ) -> Iterator[Checked]:
        """An error that holds the part, for each queue."""
        for queue, addresses in recipients.items():
            to = ", ".join(addresses)
            id = _id(mail, self._id_name(queue), to, number, part.body)
            failed = from_outside(queue, part.body, self._ingress.now(), _properties(mail, to), id)
            origin = f'mail from {mail.sender} to {to}, with the subject "{mail.subject}"'
            error = self._ingress.client.failures.report(failed, InvalidMessage(code, f"{problem} ({origin})"))
            if error.message.body.endswith(b'<message omitted-bytes="%d"/></error>' % len(part.body)):
                raise InvalidMessage(TOO_LARGE, f"{problem}, and with {len(part.body):,} bytes too large to keep")
            yield error.idempotent(id is not None)


def _properties(mail: Mail, to: str) -> dict[str, str]:
    return {"from": mail.sender, "subject": mail.subject, "to": to}


def _id(mail: Mail, queue: str, to: str, number: int, body: bytes) -> str | None:
    """An id that deduplicates a mail which its sender repeats, having missed the reply."""
    if not mail.message_id:
        return None
    return derived_id(f"{queue} mail {mail.message_id!a} {to.lower()!a} {number} {sha256(body).hexdigest()}")


def _refusal(mail: Mail, code: str, problem: str) -> InvalidMessage:
    """Names the attachments, since the sender may have meant one of them as the message."""
    names = ", ".join(attachment.name for attachment in mail.attachments)
    return InvalidMessage(code, f"{problem}; these attachments are no messages: {names}" if names else problem)


def _reply(code: int, text: str) -> str:
    line = " ".join(text.split()).encode("unicode_escape").decode()[: _REPLY_LINES * _REPLY_LINE_CHARACTERS]
    *lines, last = textwrap.wrap(line, _REPLY_LINE_CHARACTERS, break_on_hyphens=False)
    return "".join(f"{code}-{each}\r\n" for each in lines) + f"{code} {last}"
