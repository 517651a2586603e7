"""Converts a mail's attachment into a message for the queue that the option `attachments` names."""

import base64
import mimetypes
from collections.abc import Mapping
from hashlib import sha256

from msgspec.structs import replace

from dqlang.xdm.markup import escape_attribute
from topology.formats.messages import Lineage, Message, derived_id
from topology.model.application import Queue

NO_MESSAGE = "DQGW0005"
ANY_BYTES = "application/octet-stream"


def type_by_name(name: str) -> str:
    media_type, compression = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")
    return ANY_BYTES if compression or not media_type else media_type


def attachment_element(data: bytes, name: str, media_type: str = "", charset: str = "", cid: str = "") -> bytes:
    """It has the attribute `charset` unless its text can be read as UTF-8."""
    attributes = {"name": name, "type": media_type or type_by_name(name)}
    attributes |= {"charset": charset} if charset not in ("", "us-ascii", "utf-8") else {}
    attributes |= {"cid": cid} if cid else {}
    markup = "".join(f' {attribute}="{escape_attribute(value)}"' for attribute, value in attributes.items())
    return b"<attachment%b>%b</attachment>" % (markup.encode(), base64.b64encode(data))


def as_attachment(error: Message, failed: Message, queue: Queue | None) -> Message:
    """The message to retry for an error. An attachment that was no message goes where its queue sends those today."""
    if not (queue and queue.attachments and error.body.startswith(b'<error code="%b"' % NO_MESSAGE.encode())):
        return failed
    body = attachment_element(failed.body, failed.properties.get("filename", ""))
    return replace(attachment_message(queue, 0, body, failed.properties, failed.sent), retry=failed.retry)


def mail_id(correlation: str) -> str:
    """The cause and the parent of a mail's attachments. No message has this id, since the mail is not stored."""
    return derived_id(f"{correlation} mail")


def attachment_message(queue: Queue, number: int, body: bytes, properties: Mapping[str, str], now: int) -> Message:
    """An attachment of a mail to `queue`, not yet checked. The `properties` hold the mail's correlation."""
    assert queue.attachments, "the queue has the option"
    mail = mail_id(properties["correlation"])
    id = derived_id(f"{mail} attachment {number} {sha256(body).hexdigest()}")
    lineage = Lineage(parent=mail, visited_queues=(queue.name,), is_answer=True)
    return Message(id, queue.attachments, body, dict(properties), {}, mail, now, lineage)
