"""An outgoing `smtp` queue: one mail for each message."""

import re
import socket
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime

import aiosmtplib

from demaq.gateways.core.sink import ATTEMPT_SECONDS, Delivery, Rejected, RetriableError, Sink
from demaq.gateways.network.errors import explain
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.interfaces.option_types import is_loopback
from topology.interfaces.options.mail import SmtpOutOptions
from topology.interfaces.options.mail_addresses import Mailbox, parse_mailboxes
from topology.units import as_datetime

SERVED_PROPERTY = "delivered-to"
"""The addresses that have the mail. The outbox and an error keep it, so a restart and `demaq retry` spare them."""
_IMPLICIT_TLS_PORT = 465
_PLAIN_SUBJECT = re.compile(r"(?!.*=\?)[ -~]{0,900}")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9 ]{0,200}")
_POLICY = policy.SMTP.clone(cte_type="7bit", max_line_length=998, refold_source="none", utf8=True)
"""Headers are set raw and stay so. Parsing one would decode an encoded word in it, even to a line break."""


class SmtpSink(Sink):
    """Sends each message as a mail, and remembers the recipients who have it."""

    def __init__(self, queue: str, options: SmtpOutOptions) -> None:
        self._queue = queue
        self._options = options
        self._defaults = {"from": options.from_ or f"demaq@{socket.gethostname()}", "to": options.to}

    async def attempt(self, delivery: Delivery) -> None:
        """Sends the mail to those recipients who have neither got it nor refused it for good."""
        properties = delivery.message.properties
        authors, readers = (_mailboxes(name, properties.get(name) or self._defaults[name]) for name in ("from", "to"))
        served = properties.get(SERVED_PROPERTY, "").split()
        settled = {*served, *delivery.refusals}
        recipients = list(dict.fromkeys(address for _, address in readers if address not in settled))
        mail = self._mail(delivery.message, authors, readers)
        refused = await self._send(authors[0][1], recipients, mail) if recipients else {}
        if served := served + [address for address in recipients if address not in refused]:
            properties[SERVED_PROPERTY] = " ".join(served)
        reasons = {address: f"{code} {text} for {address}" for address, (code, text) in refused.items()}
        delivery.refusals |= {address: reasons[address] for address, (code, _) in refused.items() if code >= 500}
        if reasons := delivery.refusals | reasons:
            reason = f"the mail server answered {'; '.join(reasons.values())}"
            reason += "; the other recipients have the mail" if served else ""
            raise Rejected(reason) if reasons == delivery.refusals else RetriableError(reason, is_outage=False)

    async def _send(self, sender: str, recipients: list[str], mail: bytes) -> dict[str, tuple[int, str]]:
        """Gives the server's reply for each recipient that it refuses."""
        options = [] if mail.isascii() else ["SMTPUTF8"]
        try:
            async with self._client() as client:
                refused, _ = await client.sendmail(sender, recipients, mail, mail_options=options)
        except aiosmtplib.SMTPRecipientsRefused as error:
            return {refusal.recipient: (refusal.code, refusal.message) for refusal in error.recipients}
        except aiosmtplib.SMTPResponseException as error:
            raise _failure(error) from None
        except OSError as error:
            raise RetriableError(explain(error), is_outage=isinstance(error, aiosmtplib.SMTPConnectError)) from None
        except (aiosmtplib.SMTPException, ValueError) as error:
            raise Rejected(f"the mail cannot be sent: {error}") from None
        return {address: (reply.code, reply.message) for address, reply in refused.items()}

    def _client(self) -> aiosmtplib.SMTP:
        """The client uses TLS where that is offered, and sends a password to another machine in no other way."""
        options = self._options
        is_implicit = options.port == _IMPLICIT_TLS_PORT
        needs_tls = options.user and not is_implicit and not is_loopback(options.host)
        return aiosmtplib.SMTP(
            hostname=options.host,
            port=options.port,
            username=options.user,
            password=options.password,
            local_hostname=socket.gethostname(),
            timeout=ATTEMPT_SECONDS,
            use_tls=is_implicit,
            start_tls=True if needs_tls else None,
        )

    def _mail(self, message: Message, authors: list[Mailbox], readers: list[Mailbox]) -> bytes:
        mail = EmailMessage(_POLICY)
        mail.set_raw("From", _listed(authors))
        mail.set_raw("To", _listed(readers))
        mail.set_raw("Subject", _quoted(message.properties.get("subject", self._queue), _PLAIN_SUBJECT))
        mail["Date"] = format_datetime(as_datetime(message.time))
        mail["Message-ID"] = f"<{message.id}@demaq.invalid>"
        mail.set_content(documents.as_text(message.body), subtype="xml")
        return mail.as_bytes()


def _failure(error: aiosmtplib.SMTPResponseException) -> RetriableError | Rejected:
    is_login = isinstance(error, aiosmtplib.SMTPAuthenticationError)  # Its text may quote the password.
    reason = f"the mail server answered {error.code} {'to the login' if is_login else error.message}"
    return Rejected(reason) if error.code >= 500 else RetriableError(reason, is_outage=error.code == 421)


def _mailboxes(name: str, text: str) -> list[Mailbox]:
    if not (text := text.strip()):
        raise Rejected(f"the mail has no `{name}`; give it as an option of the queue or as a property")
    if not (mailboxes := parse_mailboxes(text)):
        raise Rejected(f"the mail's `{name}` is not a list of addresses: {text[:200]!r}")
    return mailboxes


def _listed(mailboxes: list[Mailbox]) -> str:
    return ",\n ".join(f"{_quoted(name, _PLAIN_NAME)} <{address}>" if name else address for name, address in mailboxes)


def _quoted(text: str, plain: re.Pattern[str]) -> str:
    """Encodes a text for a header, so that its reader gets it back in one line."""
    line = " ".join(text.split())
    return line if plain.fullmatch(line) else Header(line, "utf-8").encode()
