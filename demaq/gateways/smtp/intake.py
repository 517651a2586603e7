"""Converts a mail into the messages and errors of one incoming `smtp` queue."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from demaq.gateways.content.archives import Budget
from demaq.gateways.core.ingress import Ingress, told_to_sender
from demaq.gateways.smtp.mail import Mail, Part
from demaq.gateways.smtp.sorting import PartSorter, SortedParts
from dqlang.errors import InvalidMessage
from topology.formats.messages import derived_id, new_id
from topology.interfaces.options.mail import MAIL, SmtpInOptions
from topology.messages.attachments import NO_MESSAGE, attachment_message
from topology.messages.failures import printable
from topology.messages.validator import MALFORMED, TOO_LARGE, Checked, from_outside
from topology.model.application import Queue
from topology.payloads.choice import formats_of

BOUNCE = "DQGW0006"
_MESSAGE_ID_CHARACTERS = 1000


class MailIntake:
    """A mail intake gives each recipient of a queue the mail's documents, and keeps what else the mail holds."""

    def __init__(self, queue: Queue, options: SmtpInOptions, ingress: Ingress) -> None:
        client = self._client = ingress.client
        self.queue = queue
        self._ingress = ingress
        self._format = options.format
        self._id_name = client.catalog.fingerprint.renames.id_name(queue.name)
        self._payloads = formats_of(client.compiled, queue).messages
        self._sorter = PartSorter(options, self._payloads, client.application.limits.max_error_bytes)

    def outcomes(self, mail: Mail, recipients: Sequence[str], budget: Budget) -> Iterator[Checked]:
        """`budget` limits what the mail's archives unpack to. Raises `InvalidMessage`."""
        if mail.is_bounce:
            yield self._error(mail, recipients, 0, Part("", "", mail.content), BOUNCE, "the mail is a bounce")
            return
        parts = self._sorter.sorted(mail, budget)
        documents, attachments = parts
        if not (documents or (attachments and self.queue.attachments)):
            kind = "an XML attachment" if self._format == "xml" else f"a {self._format} attachment"
            raise self._refusal(parts, MALFORMED, f"the mail has neither {kind} nor such a message as its plain text")
        correlations: dict[str, str] = {}
        taken = [*documents, *attachments] if self.queue.attachments else documents
        for number, part in enumerate(taken):
            convert = self._documents if number < len(documents) else self._attachments
            try:
                for checked in convert(mail, recipients, number, part, correlations):
                    yield checked.idempotent(bool(mail.message_id))
            except InvalidMessage as refusal:
                where = "" if self._format == MAIL and not number else f" ({part.name})"
                raise self._refusal(parts, refusal.code, told_to_sender(refusal) + where) from None
        for number, part in enumerate([] if self.queue.attachments else attachments, len(documents)):
            yield self._error(mail, recipients, number, part, NO_MESSAGE, f"the attachment {part.name} is no message")

    def _documents(
        self, mail: Mail, recipients: Sequence[str], number: int, part: Part, correlations: dict[str, str]
    ) -> Iterator[Checked]:
        """With a queue for attachments, a recipient's first message gives its id to `correlations`, for all others."""
        body, properties = self._payloads.decode(part.body, part.content_type)
        properties = {**properties, **self._thread_properties(mail)}
        for to in recipients:
            id = self._id(mail, to, number, body)
            shared = {"correlation": correlations.setdefault(to, id)} if self.queue.attachments else {}
            yield self._ingress.check(self.queue.name, body, properties | _properties(mail, to, part) | shared, id)

    def _attachments(
        self, mail: Mail, recipients: Sequence[str], number: int, part: Part, correlations: dict[str, str]
    ) -> Iterator[Checked]:
        body = part.element()
        for to in recipients:
            if to not in correlations:
                correlations[to] = self._id(mail, to, number, body)
            properties = _properties(mail, to, part) | {"correlation": correlations[to]}
            message = attachment_message(self.queue, number, body, properties, self._ingress.now())
            yield Checked(message, self._client.validator.check(message, trusted=True))

    def _error(
        self, mail: Mail, recipients: Sequence[str], number: int, part: Part, code: str, problem: str
    ) -> Checked:
        """An error that holds the part, for all recipients."""
        to = ", ".join(recipients)
        id = self._id(mail, to, number, part.body)
        failed = from_outside(self.queue.name, part.body, self._ingress.now(), _properties(mail, to, part), id)
        origin = f'mail from {mail.sender} to {to}, with the subject "{mail.subject}"'
        error = self._client.failures.report(failed, InvalidMessage(code, f"{problem} ({origin})"))
        if error.message.body.endswith(b'<message omitted-bytes="%d"/></error>' % len(part.body)):
            raise InvalidMessage(TOO_LARGE, f"{problem}, and with {len(part.body):,} bytes too large to keep")
        return error.idempotent(bool(mail.message_id))

    def _thread_properties(self, mail: Mail) -> dict[str, str]:
        """The headers that an answer to a whole mail needs."""
        if self._format != MAIL:
            return {}
        properties = {name: ", ".join(mail.addresses(name)) for name in ("cc", "reply-to")}
        properties["message-id"] = printable(mail.message_id[:_MESSAGE_ID_CHARACTERS])
        return {name: value for name, value in properties.items() if value}

    def _id(self, mail: Mail, to: str, number: int, body: bytes) -> str:
        """An id that deduplicates a mail which its sender repeats, having missed the reply."""
        if not mail.message_id:
            return new_id()
        digest = sha256(body).hexdigest()
        return derived_id(f"{self._id_name} mail {mail.message_id!a} {to.lower()!a} {number} {digest}")

    def _refusal(self, parts: SortedParts, code: str, problem: str) -> InvalidMessage:
        """Names the attachments, since the sender may have meant one of them as the message."""
        names = "" if self.queue.attachments else ", ".join(attachment.name for attachment in parts.attachments)
        return InvalidMessage(code, f"{problem}; these attachments are no messages: {names}" if names else problem)


def _properties(mail: Mail, to: str, part: Part) -> dict[str, str]:
    properties = {"from": mail.sender, "subject": mail.subject, "to": to, **part.origin}
    return properties | {"filename": part.filename} if part.filename else properties
