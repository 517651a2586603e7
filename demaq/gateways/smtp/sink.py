"""An outgoing `smtp` queue: one mail for each message."""

import re
import socket
from collections.abc import Mapping
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.sink import Delivery, Rejected, RetriableError, Sink
from demaq.gateways.smtp.bodies import mail_body, payload_body
from demaq.gateways.smtp.relay import Relay
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.interfaces.options.mail import MAIL, SmtpOutOptions
from topology.interfaces.options.mail_addresses import Mailbox, parse_mailboxes
from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.payloads.choice import formats_of
from topology.units import as_datetime

SERVED_PROPERTY = "delivered-to"
"""The addresses that have the mail. The outbox and an error keep it, so a restart and `demaq retry` spare them."""
_RECIPIENTS = ("to", "cc", "bcc")
_ADDRESSES = ("from", *_RECIPIENTS, "reply-to")
_PLAIN_XML_FIELDS = ("from", "to", "subject")
"""Applications that send plain XML may use the names of the other fields for properties of their own."""
_FIELDS = (*_ADDRESSES, "subject", "in-reply-to", "filename")
_MESSAGE_ID = re.compile(r"<?([!-;=?-~]{1,900})>?")
_PLAIN_SUBJECT = re.compile(r"(?!.*=\?)[ -~]{0,900}")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9 ]{0,200}")
_POLICY = policy.SMTP.clone(cte_type="7bit", max_line_length=998, refold_source="none", utf8=True)
"""Headers are set raw and stay so. Parsing one would decode an encoded word in it, even to a line break."""

_Addresses = Mapping[str, list[Mailbox]]
"""By the name of the property."""


class SmtpSink(Sink):
    """Sends each message as a mail, and remembers the recipients who have it."""

    def __init__(self, queue: Queue, options: SmtpOutOptions, relay: Relay, compiled: CompiledApplication) -> None:
        self._queue = queue.name
        self._relay = relay
        self._limits = compiled.application.limits
        self._payloads = formats_of(compiled, queue).messages
        self._takes_mails = options.format == MAIL
        self._is_plain_xml = self._payloads.is_identity and not (self._takes_mails or options.filename)
        sender = options.from_ or f"demaq@{socket.gethostname()}"
        self._defaults = {"from": sender, "to": options.to, "filename": options.filename}

    async def attempt(self, delivery: Delivery) -> None:
        """Sends the mail to those recipients who have neither got it nor refused it for good."""
        properties = delivery.message.properties
        names = _PLAIN_XML_FIELDS if self._is_plain_xml else _FIELDS
        fields = {name: properties.get(name) or self._defaults.get(name, "") for name in names}
        if delivery.message.lineage.is_answer:  # An incoming mail's attachment has the addresses that its sender chose.
            fields |= {name: self._defaults.get(name, "") for name in _ADDRESSES}
        addresses = _addresses(fields)
        served = properties.get(SERVED_PROPERTY, "").split()
        settled = {*served, *delivery.refusals}
        readers = dict.fromkeys(address for name in _RECIPIENTS for _, address in addresses[name])
        recipients = [address for address in readers if address not in settled]
        mail = await in_thread(self._mail, delivery.message, fields, addresses)
        refused = await self._relay.send(addresses["from"][0][1], recipients, mail) if recipients else {}
        if served := served + [address for address in recipients if address not in refused]:
            properties[SERVED_PROPERTY] = " ".join(served)
        reasons = {address: f"{code} {text} for {address}" for address, (code, text) in refused.items()}
        delivery.refusals |= {address: reasons[address] for address, (code, _) in refused.items() if code >= 500}
        if reasons := delivery.refusals | reasons:
            reason = f"the mail server answered {'; '.join(reasons.values())}"
            reason += "; the other recipients have the mail" if served else ""
            raise Rejected(reason) if reasons == delivery.refusals else RetriableError(reason, is_outage=False)

    def _mail(self, message: Message, fields: Mapping[str, str], addresses: _Addresses) -> bytes:
        mail = EmailMessage(_POLICY)
        for name in ("From", "To", "Cc", "Reply-To"):
            if mailboxes := addresses[name.lower()]:
                mail.set_raw(name, _listed(mailboxes))
        mail.set_raw("Subject", _quoted(message.properties.get("subject", self._queue), _PLAIN_SUBJECT))
        mail["Date"] = format_datetime(as_datetime(message.time))
        mail["Message-ID"] = f"<{message.id}@demaq.invalid>"
        if self._is_plain_xml:
            mail.set_content(documents.as_text(message.body), subtype="xml")
            return mail.as_bytes()
        if earlier := fields["in-reply-to"].strip():
            for name in ("In-Reply-To", "References"):
                mail.set_raw(name, _message_id(earlier))
        mail["MIME-Version"] = "1.0"
        # The body has a policy of its own, and its headers continue these.
        return mail.as_bytes().removesuffix(b"\r\n") + self._body(message, fields["filename"])

    def _body(self, message: Message, filename: str) -> bytes:
        try:
            if not self._takes_mails:
                return payload_body(self._payloads.encode(message), filename).as_bytes()
            root = documents.parse(message.body)
            body = mail_body(root, message, self._limits)
        except InvalidMessage as problem:
            raise Rejected(problem.description) from None
        for name in (*_ADDRESSES, "subject"):  # A partner's <mail> that is passed on must not choose its recipients.
            if root.get(name) and name not in message.properties:
                raise Rejected(f"the <mail> has the attribute {name}, which sets nothing; use `with {name} value …`")
        return body.as_bytes()


def _addresses(fields: Mapping[str, str]) -> _Addresses:
    addresses = {name: _mailboxes(name, fields.get(name, "").strip()) for name in _ADDRESSES}
    for names in (("from",), _RECIPIENTS):
        if not any(addresses[name] for name in names):
            raise Rejected(f"the mail has no `{names[0]}`; give it as an option of the queue or as a property")
    return addresses


def _mailboxes(name: str, text: str) -> list[Mailbox]:
    if (mailboxes := parse_mailboxes(text) if text else []) is None:
        raise Rejected(f"the mail's `{name}` is not a list of addresses: {text[:200]!r}")
    return mailboxes


def _message_id(text: str) -> str:
    if not (match := _MESSAGE_ID.fullmatch(text)):
        raise Rejected(f"the mail's `in-reply-to` is not a Message-ID: {text[:200]!r}")
    return f"<{match[1]}>"


def _listed(mailboxes: list[Mailbox]) -> str:
    return ",\n ".join(f"{_quoted(name, _PLAIN_NAME)} <{address}>" if name else address for name, address in mailboxes)


def _quoted(text: str, plain: re.Pattern[str]) -> str:
    """Encodes a text for a header, so that its reader gets it back in one line."""
    line = " ".join(text.split())
    return line if plain.fullmatch(line) else Header(line, "utf-8").encode()
