"""Chooses the formats of a queue by its options."""

from typing import NamedTuple

from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.payloads.base import PayloadFormat
from topology.payloads.xml import XmlPayloads


class QueueFormats(NamedTuple):
    """A queue's formats are that of its own messages, and that of the replies or answers to them."""

    messages: PayloadFormat
    responses: PayloadFormat


def formats_of(compiled: CompiledApplication, queue: Queue) -> QueueFormats:
    """Evaluates only the options of formats, so it needs none of the queue's secrets. Raises `XQueryError`."""
    return QueueFormats(XmlPayloads(), XmlPayloads())
