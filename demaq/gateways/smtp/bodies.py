"""Builds the MIME body of an outgoing mail, from a `<mail>` element or from a payload in another format."""

import base64
import re
from email import policy
from email.message import MIMEPart
from typing import NamedTuple

from lxml import etree
from msgspec.structs import replace

from demaq.gateways.core.sink import Rejected
from demaq.gateways.smtp.html import html_text
from dqlang.serialization.json_trees import NAMESPACE as JSON_NAMESPACE
from dqlang.xdm.nodes import element_text
from topology.formats.messages import Message
from topology.interfaces.options.formats import FormatSettings
from topology.messages.attachments import ANY_BYTES, type_by_name
from topology.model.limits import Limits
from topology.payloads.base import Payload, PayloadFormat
from topology.payloads.csv import CsvPayloads
from topology.payloads.json import JsonPayloads
from topology.payloads.media_types import parse_media_type
from topology.payloads.opaque import BinaryPayloads, TextPayloads, is_content_type
from topology.payloads.xml import XmlPayloads

_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
"""Lines are short and in ASCII, so that no relay has a reason to change them."""
_SHAPE = "<mail> takes one <text>, one <html> and any number of <attachment> elements"
_NO_PART_OF_A_NAME = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|(?<==)[?]")
"""Controls, changes of direction, and the start of an encoded word, which a reader would decode."""
_NAME_CHARACTERS = 255
_is_content_id = re.compile(r"[\w.@$%+=/-]{1,200}", re.ASCII).fullmatch


class _File(NamedTuple):
    name: str
    payload: Payload
    cid: str = ""


def payload_body(payload: Payload, filename: str) -> MIMEPart:
    """The payload as the only attachment or, without a name, as the body."""
    body, stated = MIMEPart(_POLICY), parse_media_type(payload.content_type)
    if filename:
        body.make_mixed()
        body.attach(_attached(_File(filename, payload), "attachment"))
    elif stated.name in ("text/plain", "text/html") and stated.charset.lower() in ("", "utf-8") and _is_utf8(payload):
        body.set_content(payload.data.decode(), subtype=stated.name.removeprefix("text/"))
    else:
        _set_bytes(body, payload)
    return body


def mail_body(mail: etree._Element, message: Message, limits: Limits) -> MIMEPart:
    """`mail` is the root of the message. Raises `Rejected` or `InvalidMessage` if it has another shape."""
    text, html, attachments = _children(mail)
    files = [_file(each, number, message, limits) for number, each in enumerate(attachments, 1)]
    body = MIMEPart(_POLICY)
    if text is not None or html is None:
        body.set_content(text or "")
    if html is not None:
        page = body if text is None else MIMEPart(_POLICY)
        page.set_content(html, subtype="html")
        shown = set(re.findall(r"""cid:([^\s"'<>)]+)""", html))
        if pictures := [file for file in files if file.cid in shown]:
            files = [file for file in files if file.cid not in shown]
            page.make_related()
            page.set_param("type", "text/html")
            for picture in pictures:
                page.attach(_attached(picture, "inline"))
        if page is not body:
            body.make_alternative()
            body.attach(page)
    if files:
        body.make_mixed()
        for file in files:
            body.attach(_attached(file, "attachment"))
    return body


def _children(mail: etree._Element) -> tuple[str | None, str | None, list[etree._Element]]:
    """The text, the HTML and the attachments."""
    if (name := etree.QName(mail).localname) != "mail":
        raise Rejected(f'the message is <{name}>, but the format "mail" takes <mail>; {_SHAPE}')
    if _has_own_text(mail):
        raise Rejected(f"the <mail> holds text outside <text>; {_SHAPE}")
    found: dict[str, list[etree._Element]] = {"text": [], "html": [], "attachment": []}
    for child in mail.iterchildren("*"):
        if (name := etree.QName(child).localname) not in found:
            raise Rejected(f"the <mail> holds <{name}>; {_SHAPE}, and its addresses and subject are properties")
        if found[name] and name != "attachment":
            raise Rejected(f"the <mail> holds a second <{name}>; {_SHAPE}")
        if name == "text" and child.find("*") is not None:
            raise Rejected("the mail's <text> has child elements; give it their text, as with string()")
        found[name].append(child)
    return next(map(element_text, found["text"]), None), next(map(html_text, found["html"]), None), found["attachment"]


def _file(attachment: etree._Element, number: int, message: Message, limits: Limits) -> _File:
    name, cid = attachment.get("name", ""), attachment.get("cid", "")
    subject = f"the mail's attachment {name[:200]!r}" if name else f"the mail's attachment {number}"
    content_type, children = attachment.get("type", "").strip(" "), attachment.findall("*")
    if len(children) > 1 or (children and _has_own_text(attachment)):
        raise Rejected(f"{subject} must hold either base64 or one element")
    if children:
        payloads = _format_of(children[0], parse_media_type(content_type or type_by_name(name)).name, limits)
        element = etree.tostring(children[0], encoding="utf-8", with_tail=False)
        data, own_type = payloads.encode(replace(message, body=element, properties={}))
        content_type = content_type or ("" if own_type == ANY_BYTES else own_type)
        name = name or f"attachment-{number}.{payloads.extension}"
    else:
        try:
            data = base64.b64decode("".join(element_text(attachment).split()), validate=True)
        except ValueError:
            raise Rejected(f"{subject} is not base64; put plain text into a <text> element within it") from None
    payload = _with_charset(Payload(data, content_type or type_by_name(name)), attachment.get("charset", ""))
    if not is_content_type(payload.content_type):
        raise Rejected(f'the type of {subject} must be a media type such as "application/pdf"')
    return _File(name or f"attachment-{number}", payload, cid if _is_content_id(cid) else "")


def _format_of(element: etree._Element, media_type: str, limits: Limits) -> PayloadFormat:
    """The message of a format is sent in that format, unless the attachment is said to be XML."""
    xml, name = XmlPayloads(FormatSettings(declaration=True), limits), etree.QName(element)
    if xml.is_named_by(media_type):
        return xml
    if name.namespace == JSON_NAMESPACE:
        return JsonPayloads(None, limits)
    others = CsvPayloads(None, limits), TextPayloads(None, limits), BinaryPayloads(None, limits)
    return next((other for other in others if other.name == name.localname), xml)


def _with_charset(payload: Payload, charset: str) -> Payload:
    """A reader takes a text without a charset for ASCII."""
    stated = parse_media_type(payload.content_type)
    if stated.name.startswith("text/") and not (charset or payload.data.isascii()) and _is_utf8(payload):
        charset = "utf-8"
    if stated.charset or not charset:
        return payload
    return payload._replace(content_type=f"{payload.content_type.rstrip('; ')}; charset={charset}")


def _attached(file: _File, disposition: str) -> MIMEPart:
    part = MIMEPart(_POLICY)
    _set_bytes(part, file.payload)
    steps = (step for step in re.split(r"[/\\]", file.name) if step.strip(". "))
    name = _NO_PART_OF_A_NAME.sub("_", "_".join(steps))[-_NAME_CHARACTERS:].strip()
    part.add_header("Content-Disposition", disposition, filename=name or "attachment")
    if disposition == "inline":
        part.set_raw("Content-ID", f"<{file.cid}>")
    return part


def _set_bytes(part: MIMEPart, payload: Payload) -> None:
    """Base64 keeps every byte. MIME forbids it for a mail or a multipart, which therefore lose their type."""
    part.set_content(payload.data, *ANY_BYTES.split("/"))
    if not payload.content_type.lower().startswith(("message/", "multipart/")):
        del part["Content-Type"]
        part.set_raw("Content-Type", payload.content_type)


def _has_own_text(element: etree._Element) -> bool:
    return bool(element.xpath("text()[normalize-space()]"))


def _is_utf8(payload: Payload) -> bool:
    try:
        payload.data.decode()
    except UnicodeDecodeError:
        return False
    return True
