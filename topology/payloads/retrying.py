"""Decodes again the input that an error holds raw, since its queue's format may have been corrected."""

from lxml import etree
from msgspec.structs import replace

from dqlang.xdm import documents
from topology.formats.messages import FailedEnqueue, Message
from topology.messages.attachments import NO_MESSAGE
from topology.messages.retries import NotRetriable, failed_message, queue_named, with_failed_step
from topology.messages.validator import MALFORMED
from topology.model.compiled import CompiledApplication
from topology.payloads.choice import formats_of
from topology.payloads.framing import SCHEMA_ID
from topology.payloads.records import record_format

_GATEWAY_CODES = "DQGW"


def decoded_again(error: Message, compiled: CompiledApplication) -> Message:
    """The error as if its input had been decoded. Raises `InvalidMessage` if it still cannot be, or `NotRetriable`."""
    step, failed = error.failed_step, failed_message(error)
    if not (isinstance(step, FailedEnqueue) and failed and failed.body):
        return error
    code = documents.parse(error.body).get("code", "")
    # The format `xml` leaves it to the validator to find that a payload is something else.
    is_raw = step.raw_type is not None or (code == MALFORMED and not _is_xml(failed.body))
    if not (is_raw or code.startswith(_GATEWAY_CODES)):
        return error
    is_answer = failed.lineage.is_answer
    queue = queue_named(failed.lineage.source if is_answer else failed.queue, compiled.application)
    if code == NO_MESSAGE and queue.attachments:  # It goes to that queue, whatever the format is.
        return error
    formats, records = formats_of(compiled, queue), record_format(compiled, queue.name)
    has_frame = records.is_framed and SCHEMA_ID not in failed.properties
    format = formats.responses if is_answer else records if has_frame else formats.messages
    if not is_raw:  # Such as a bounce or an archive, which almost any format but XML might misread.
        if (formats.responses if is_answer else formats.messages).name != "xml":
            raise NotRetriable("the gateway found no payload in it; send a corrected one")
        return error
    decoded = format.decode(failed.body, step.raw_type or "")
    message = replace(failed, body=decoded.body, properties={**decoded.properties, **failed.properties})
    return with_failed_step(error, replace(step, message=message, raw_type=None))


def _is_xml(body: bytes) -> bool:
    try:
        documents.parse_unknown(body)
    except etree.XMLSyntaxError:
        return False
    return True
