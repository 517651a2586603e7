"""Sorts the parts of a mail into those that are meant as messages, and the attachments that are not."""

import re
from collections.abc import Iterator
from email.message import Message
from email.utils import getaddresses
from typing import NamedTuple, cast

from demaq.gateways.content import mime
from topology.messages.failures import printable

_ADDRESS = re.compile(r"[^@]+@.+")
_REPORT_TYPES = ("multipart/report", "message/delivery-status", "message/global-delivery-status")
_NAME_CHARACTERS = 255


class Part(NamedTuple):
    """A MIME part, with its transfer encoding undone."""

    name: str
    """Its file name or, without one, its type."""
    body: bytes
    charset: str | None = None


class Mail:
    """A parsed mail: its sender and subject, its documents, and its other attachments."""

    @mime.refusing_malformed()
    def __init__(self, envelope_sender: str, content: bytes) -> None:
        """Raises `InvalidMessage` if it cannot be parsed, or is beyond the limits of `mime.parse`."""
        mail = mime.parse(content)
        self.content = content
        self.message_id = mail.get("Message-ID", "")
        self.sender = printable(_author(mail) or envelope_sender)
        self.subject = printable(mime.decoded_words(mail.get("Subject", "")))
        self.is_bounce = any(map(_is_mailer, (envelope_sender, self.sender))) or any(
            part.get_content_type() in _REPORT_TYPES for part in mail.walk()
        )
        """Whether it reports on another mail, which it may quote (RFC 5321, section 4.5.5, and RFC 6522)."""
        self.documents, self.attachments = ([], []) if self.is_bounce else _sorted_out(list(_parts(mail)))


def _sorted_out(parts: list[Message]) -> tuple[list[Part], list[Part]]:
    """The documents are the XML parts, or else the first plain text. All else but a cover letter is an attachment."""
    if documents := [_part(part) for part in parts if _is_xml(part)]:
        return documents, [_part(part) for part in parts if not (_is_xml(part) or _is_letter(part))]
    texts = [part for part in parts if part.get_content_type() == "text/plain"]
    # The HTML is the same letter again, but a further plain text may be a further document.
    others = [part for part in parts if part not in texts[:1] and (part in texts or not _is_letter(part))]
    documents = [text._replace(body=text.body.lstrip()) for text in map(_part, texts[:1])]
    return documents, [_part(part) for part in others if not _is_letter(part) or mime.content(part).strip()]


def _parts(entity: Message) -> Iterator[Message]:
    """The leaves, where an attached mail counts as one unless there is XML in it."""
    is_opaque = entity.get_content_maintype() == "message" and not any(map(_is_xml, mime.leaves(entity)))
    if entity.is_multipart() and not is_opaque:
        for child in _children(entity):
            yield from _parts(child)
    else:
        yield entity


def _children(entity: Message) -> list[Message]:
    return cast(list[Message], entity.get_payload())


def _part(part: Message) -> Part:
    name = printable(_filename(part) or f"unnamed {part.get_content_type()}")[:_NAME_CHARACTERS]
    if part.is_multipart():
        return Part(name, b"".join(child.as_bytes() for child in _children(part)))
    return Part(name, mime.content(part), part.get_content_charset())


def _filename(part: Message) -> str:
    return mime.decoded_words(part.get_filename(""))


def _is_xml(part: Message) -> bool:
    """A picture in a signature may be SVG."""
    is_declared = part.get_content_subtype().rpartition("+")[2] == "xml" and part.get_content_maintype() != "image"
    return not part.is_multipart() and (is_declared or _filename(part).lower().endswith(".xml"))


def _is_letter(part: Message) -> bool:
    is_attached = part.get_content_disposition() == "attachment" or part.get_filename()
    return part.get_content_type() in ("text/plain", "text/html") and not is_attached


def _author(mail: Message) -> str | None:
    """Encoded words stay as they are, so that a name cannot pass for an address."""
    try:
        mailboxes = getaddresses([mail.get("From", "")])
    except RecursionError:  # Comments within comments.
        return None
    return next((address for _, address in mailboxes if _ADDRESS.fullmatch(address)), None)


def _is_mailer(sender: str) -> bool:
    return sender.partition("@")[0].lower() in ("", "<>", "mailer-daemon")
