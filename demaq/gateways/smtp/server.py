"""Incoming `smtp` queues: the server that takes a mail for all its recipients, or refuses it."""

import asyncio
import logging
import ssl
import textwrap
from collections.abc import AsyncIterator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

from aiosmtpd import smtp

from demaq.gateways.concurrency.budget import ByteBudget
from demaq.gateways.content.archives import ARCHIVE_TOO_LARGE, Budget
from demaq.gateways.core.ingress import Ingress, Unavailable
from demaq.gateways.core.telemetry import count_received, log
from demaq.gateways.network.connections import Listener
from demaq.gateways.smtp.intake import MailIntake
from demaq.gateways.smtp.mail import Mail
from demaq.gateways.smtp.session import Sessions
from dqlang.errors import InvalidMessage
from topology.messages.failures import printable
from topology.messages.validator import TOO_LARGE, Checked
from topology.units import MEBIBYTE

MAX_RECIPIENTS = 100
MAX_MESSAGES = 10_000
MAX_OUTPUT_BYTES = 128 * MEBIBYTE
"""The limit on all that one mail gives, which grows with its recipients. Two of the largest mails always fit."""
STORING_BYTES = 8 * MEBIBYTE
"""The limit on the messages that are on their way to the store. A mail that gives more goes alone."""
_ANYONE = ""
_REPLY_LINES, _REPLY_LINE_CHARACTERS = 20, 400

logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd warns of every slip of a client


class MailServer:
    """A mail server takes mail for the queues that share a port, and tells them apart by their recipients."""

    def __init__(self, intakes: Mapping[str, MailIntake], ingress: Ingress) -> None:
        """`intakes` are by the option `recipient`."""
        self._intakes = intakes
        self._ingress = ingress
        self._max_mail_bytes = 3 * ingress.client.application.limits.max_message_bytes + MEBIBYTE  # quoted-printable
        self._max_output_bytes = max(MAX_OUTPUT_BYTES, 2 * self._max_mail_bytes)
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
        if self._intake_for(address) is None:
            return "550 no queue takes mail for this recipient"
        if len(mail.rcpt_tos) >= MAX_RECIPIENTS:
            return "452 too many recipients"
        if address.lower() not in map(str.lower, mail.rcpt_tos):
            mail.rcpt_tos.append(address)
        return "250 OK"

    async def take(self, sender: str, recipients: list[str], content: bytes) -> str:
        """Enqueues all of a mail durably, or none of it, and returns the SMTP reply."""
        addresses: dict[MailIntake, list[str]] = {}
        for address in recipients:
            if intake := self._intake_for(address):
                addresses.setdefault(intake, []).append(printable(address))

        def parse() -> tuple[list[Checked], int]:
            mail, budget = Mail(sender, content), Budget(self._max_output_bytes)
            return self._bounded(each for intake, to in addresses.items() for each in intake.outcomes(mail, to, budget))

        try:
            async with AsyncExitStack() as storing:
                async with self._parsing:
                    self._ingress.require_room()
                    messages, size = await asyncio.get_running_loop().run_in_executor(self._parser, parse)
                    await storing.enter_async_context(self._storing.taking(size))
                await self._ingress.admit(messages)
        except InvalidMessage as refusal:
            for intake in addresses:
                count_received(intake.queue.name, "refused")
            return _reply(552 if refusal.code in (TOO_LARGE, ARCHIVE_TOO_LARGE) else 554, refusal.description)
        except Unavailable as error:
            for intake in addresses:
                count_received(intake.queue.name, "overloaded")
            return _reply(451, str(error))
        return f"250 enqueued as {messages[0].message.id}"

    def _intake_for(self, address: str) -> MailIntake | None:
        """A recipient without a domain stands for that name at any domain."""
        names = (address.lower(), address.lower().rpartition("@")[0], _ANYONE)
        return next((self._intakes[name] for name in names if name in self._intakes), None)

    def _bounded(self, outcomes: Iterable[Checked]) -> tuple[list[Checked], int]:
        """The messages without their trees, which take several times the room of the bytes, and their size."""
        messages, size, limit = [], 0, self._max_output_bytes
        for checked in outcomes:
            messages.append(checked.without_content())
            size += len(checked.message.body) + sum(map(len, checked.message.properties.values()))
            if size > limit or len(messages) > MAX_MESSAGES:
                problem = f"the mail gives more than {MAX_MESSAGES:,} messages or {limit:,} bytes for its recipients"
                raise InvalidMessage(TOO_LARGE, f"{problem}; send it to fewer at a time")
        return messages, size


def _reply(code: int, text: str) -> str:
    line = " ".join(text.split()).encode("unicode_escape").decode()[: _REPLY_LINES * _REPLY_LINE_CHARACTERS]
    *lines, last = textwrap.wrap(line, _REPLY_LINE_CHARACTERS, break_on_hyphens=False)
    return "".join(f"{code}-{each}\r\n" for each in lines) + f"{code} {last}"
