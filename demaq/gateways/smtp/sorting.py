"""Sorts the parts of a mail into the documents, which a queue takes as messages, and the other attachments."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demaq.gateways.content import archives
from demaq.gateways.smtp.html import is_markup
from demaq.gateways.smtp.mail import Mail, Part, file_name
from dqlang.errors import InvalidMessage
from dqlang.xdm.markup import escape_text
from topology.interfaces.options.mail import MAIL, SmtpInOptions
from topology.messages.failures import printable
from topology.payloads import charsets
from topology.payloads.base import PayloadFormat
from topology.payloads.spreadsheets import WORKBOOK_STARTS

_STARTS = {
    "xml": re.compile(r"\s*<(?:[?!]|\w+>|[^\s<>/]+(?:\s*/>|\s+[^\s<>=]+\s*=|\s*>.*(?:</|/>)))", re.DOTALL),
    "json": re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"]|[-+.\deE]+\s*(?:,|\]\s*\Z)))'),
    "text": re.compile(r"\s*\S"),
}
"""How a text starts that is meant as a document. A cover letter may start with `<scan.pdf>` or `[EXTERNAL]`."""


class SortedParts(NamedTuple):
    """The sorted parts of a mail. A cover letter is in neither list."""

    documents: list[Part]
    attachments: list[Part]


class PartSorter:
    """A part sorter knows which parts are documents for one queue."""

    def __init__(self, options: SmtpInOptions, payloads: PayloadFormat, max_member_bytes: int) -> None:
        self._options = options
        self._payloads = payloads
        self._max_member_bytes = max_member_bytes

    def sorted(self, mail: Mail, budget: archives.Budget) -> SortedParts:
        """The documents are the parts in the queue's format, or else the first plain text. Raises `InvalidMessage`."""
        if self._options.format == MAIL:
            return self._whole(list(self._unpacked(mail.parts(lambda _: False), budget)))
        parts = list(self._unpacked(mail.parts(lambda part: self._is_document(part) or self._unpacks(part)), budget))
        attachments = [part for part in parts if not (part.is_letter or self._is_document(part))]
        if documents := [*filter(self._is_document, parts)]:
            return SortedParts(documents, attachments)
        texts = [part for part in parts if part.media_type == "text/plain"]
        # Apple Mail splits a letter at each attachment, which may leave its first part blank.
        text = min(texts, key=lambda part: not part.body.strip(), default=None)
        if text is None or (attachments and not self._is_meant_as_document(text)):
            return SortedParts([], attachments)
        # The HTML is the same letter again, but a further plain text may be a further document.
        others = (part for part in parts if part is not text)
        kept = [
            part for part in others if not part.is_letter or (part.media_type == "text/plain" and part.body.strip())
        ]
        return SortedParts([self._as_document(text)], kept)

    def _is_document(self, part: Part) -> bool:
        """A picture in a signature may be SVG, and Windows gives CSV the type of a workbook."""
        payloads = self._payloads
        if payloads.name == "binary":
            return not part.is_letter
        if part.is_letter or part.media_type == "message/rfc822":
            return False
        if part.origin and "." not in part.filename:  # Such as the member of `orders.gz`.
            return self._is_meant_as_document(part)
        is_workbook = payloads.name == "csv" and part.body.startswith(WORKBOOK_STARTS)
        is_declared = payloads.is_named_by(part.media_type) and not (
            part.media_type.startswith("image/") or is_workbook
        )
        return is_declared or part.filename.lower().endswith(f".{payloads.extension}")

    def _is_meant_as_document(self, text: Part) -> bool:
        """Judges by the start of a text. Any letter would pass for CSV, so it never counts as that."""
        start = _STARTS.get(self._payloads.name)
        return bool(start and start.match(_readable(text) or text.body.decode("latin-1")))

    def _as_document(self, text: Part) -> Part:
        """Mail programs put blank lines before a text, and send each line break as CRLF."""
        if self._payloads.name == "xml":
            return text._replace(body=text.body.lstrip())
        is_plain = self._payloads.name == "text" and text.is_letter and b"\0" not in text.body
        return text._replace(body=text.body.replace(b"\r\n", b"\n")) if is_plain else text

    def _unpacks(self, part: Part) -> bool:
        return self._options.unpack and not part.is_letter and archives.is_archive(part.filename, part.body)

    def _unpacked(self, parts: Iterable[Part], budget: archives.Budget) -> Iterator[Part]:
        for part in parts:
            if not self._unpacks(part):
                yield part
                continue
            try:
                for member in archives.unpack(part.filename, part.body, self._max_member_bytes, budget):
                    if member.refusal:
                        raise InvalidMessage(member.refusal.code, f"{member.path}: {member.refusal.description}")
                    origin = {"archive": part.filename, "archive.path": member.path}
                    yield Part(file_name(member.name), "", member.data, origin=origin)
            except InvalidMessage as refusal:
                raise InvalidMessage(refusal.code, f"{refusal.description} ({part.name})") from None

    def _whole(self, parts: list[Part]) -> SortedParts:
        """The one document `<mail>`. A letter whose bytes do not fit its charset is kept as an attachment."""
        letters: dict[str, list[str]] = {"text/plain": [], "text/html": []}
        attachments = []
        for part in parts:
            if part.is_letter and (text := _readable(part)) is not None:
                start = "<html>" if part.media_type == "text/html" and not is_markup(text) else ""
                letters[part.media_type].append(escape_text(start + printable(text.replace("\r\n", "\n"))))
            else:
                attachments.append(part)
        named = zip(("text", "html"), letters.values(), strict=True)
        children = [f"<{name}>{''.join(texts)}</{name}>".encode() for name, texts in named if texts]
        if not self._options.attachments:
            children += (part.element(part.cid) for part in attachments)
            attachments = []
        return SortedParts([Part("", "application/xml", b"<mail>%b</mail>" % b"".join(children))], attachments)


def _readable(text: Part) -> str | None:
    try:
        return charsets.decoded_text(text.body, text.charset, None, "")
    except InvalidMessage:
        return None
