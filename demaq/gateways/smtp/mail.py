"""Parses an incoming mail, and reads its headers and its parts."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from email.message import Message
from email.utils import getaddresses, quote
from typing import NamedTuple, cast

from demaq.gateways.content import mime
from dqlang.errors import InvalidMessage
from topology.messages.attachments import attachment_element, type_by_name
from topology.messages.failures import printable
from topology.messages.validator import MALFORMED

_ADDRESS = re.compile(r"[^@]+@.+")
_REPORT_TYPES = ("multipart/report", "message/delivery-status", "message/global-delivery-status")
_NAME_CHARACTERS = 255


class Part(NamedTuple):
    """A MIME part with its transfer encoding undone, or a member of an attached archive."""

    filename: str
    """It is empty if there is none, and names no folder."""
    media_type: str
    """Empty for a member, whose type nobody has stated."""
    body: bytes
    charset: str = ""
    is_letter: bool = False
    """It is text or HTML that a mail client shows as the mail itself."""
    cid: str = ""
    """The `Content-ID`, by which the HTML refers to a picture."""
    origin: Mapping[str, str] = {}
    """The properties that say where in which archive a member stood."""

    @property
    def name(self) -> str:
        """The name for errors and replies."""
        return self.filename or f"unnamed {self.media_type}"

    @property
    def content_type(self) -> str:
        media_type = self.media_type or type_by_name(self.filename)
        return f'{media_type}; charset="{quote(self.charset)}"' if self.charset else media_type

    def element(self, cid: str = "") -> bytes:
        """The part as an `<attachment>`."""
        return attachment_element(self.body, self.filename, self.media_type, self.charset, cid)


class Mail:
    """A parsed mail."""

    @mime.refusing_malformed()
    def __init__(self, envelope_sender: str, content: bytes) -> None:
        """Raises `InvalidMessage` if it cannot be parsed, or is beyond the limits of `mime.parse`."""
        mail = self._mail = mime.parse(content)
        self.content = content
        self.message_id = mail.get("Message-ID", "")
        self.sender = next(iter(self.addresses("From")), printable(envelope_sender))
        self.subject = printable(mime.decoded_words(mail.get("Subject", "")))
        self.is_bounce = any(map(_is_mailer, (envelope_sender, self.sender))) or any(
            part.get_content_type() in _REPORT_TYPES for part in mail.walk()
        )
        """Whether it reports on another mail, which it may quote (RFC 5321, section 4.5.5, and RFC 6522)."""

    def addresses(self, header: str) -> list[str]:
        """Encoded words stay as they are, so that a name cannot pass for an address."""
        text = self._mail.get(header, "")
        try:
            mailboxes = getaddresses([text]) if len(text) <= mime.MAX_FIELD_BYTES else []
        except RecursionError:  # Comments within comments.
            return []
        return [printable(address) for _, address in mailboxes if _ADDRESS.fullmatch(address)]

    @mime.refusing_malformed()
    def parts(self, is_wanted: Callable[[Part], bool]) -> list[Part]:
        """The leaves, where an attached mail counts as one unless a part of it is wanted. Raises `InvalidMessage`."""
        return list(_parts(self._mail, is_wanted))


def file_name(text: str) -> str:
    """The last step of a path (RFC 2183), without controls, and with the accents composed that macOS sends apart."""
    name = re.sub(r"[\t\n\r]", " ", printable(re.split(r"[/\\]", text)[-1]))[-_NAME_CHARACTERS:]
    name = unicodedata.normalize("NFC", name)
    return name if name.strip(". ") else ""


def _parts(entity: Message, is_wanted: Callable[[Part], bool]) -> Iterator[Part]:
    is_opaque = entity.get_content_maintype() == "message" and not any(map(is_wanted, map(_part, mime.leaves(entity))))
    if entity.is_multipart() and not is_opaque:
        children = _children(entity)
        # The first part of an AppleDouble is a file's metadata, under the same name.
        for child in children[-1:] if entity.get_content_type() == "multipart/appledouble" else children:
            yield from _parts(child, is_wanted)
    else:
        yield _part(entity)


def _children(entity: Message) -> list[Message]:
    return cast(list[Message], entity.get_payload())


def _part(part: Message) -> Part:
    name, media_type = file_name(mime.decoded_words(part.get_filename(""))), printable(part.get_content_type())
    if part.is_multipart():
        return Part(name, media_type, b"".join(child.as_bytes() for child in _children(part)))
    is_attached = part.get_content_disposition() == "attachment" or part.get_filename()
    is_letter = media_type in ("text/plain", "text/html") and not is_attached
    cid = printable(part.get("Content-ID", "").strip("<>"))[:_NAME_CHARACTERS]
    body = mime.content(part)
    if not is_letter and mime.has_damaged_base64(part):
        raise InvalidMessage(MALFORMED, f"the base64 of an attachment is damaged ({name or media_type})")
    if is_letter and str(part.get_param("format")).lower() == "flowed":
        deletes_space = str(part.get_param("delsp")).lower() == "yes"
        body = b"".join(_unflowed(line, deletes_space) for line in body.splitlines(keepends=True))
    return Part(name, media_type, body, printable(part.get_content_charset("")), is_letter, cid)


def _unflowed(line: bytes, deletes_space: bool) -> bytes:
    """A line without the break and the spaces that the sender's program has added (RFC 3676). Quotations stay."""
    text = line.removeprefix(b" ").rstrip(b"\r\n")
    if line.startswith(b">") or text == b"-- " or not text.endswith(b" "):
        return line.removeprefix(b" ")
    return text[:-1] if deletes_space else text


def _is_mailer(sender: str) -> bool:
    return sender.partition("@")[0].lower() in ("", "<>", "mailer-daemon")
