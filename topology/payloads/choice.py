"""Chooses the formats of a queue by its options."""

from typing import NamedTuple

from dqlang.errors import Diagnostics
from topology.interfaces.options.formats import OPTION_NAMES, ResponseFormatOptions
from topology.model.application import Queue
from topology.model.compiled import CompiledApplication
from topology.payloads.base import PayloadFormat
from topology.payloads.csv import CsvPayloads
from topology.payloads.json import JsonPayloads
from topology.payloads.opaque import BinaryPayloads, TextPayloads
from topology.payloads.xml import XmlPayloads

_FORMATS: dict[str, type[PayloadFormat]] = {
    "xml": XmlPayloads,
    "json": JsonPayloads,
    "csv": CsvPayloads,
    "text": TextPayloads,
    "binary": BinaryPayloads,
    "mail": XmlPayloads,  # Only the `smtp` gateway converts a mail. Any other way in takes the `<mail>` element.
}
"""An interface offers a format of its own by a field `format` of the type `format_type(...)`, and by an entry here."""


class QueueFormats(NamedTuple):
    """A queue's formats are that of its own messages, and that of the replies or answers to them."""

    messages: PayloadFormat
    responses: PayloadFormat


def formats_of(compiled: CompiledApplication, queue: Queue) -> QueueFormats:
    """Evaluates only the options of formats, so it needs none of the queue's secrets. Raises `XQueryError`."""
    diagnostics = Diagnostics()
    values = compiled.option_reader(diagnostics).read_only(queue.declaration, OPTION_NAMES)
    diagnostics.raise_errors()
    options, limits = ResponseFormatOptions(**values), compiled.application.limits
    names = options.format, options.response_format or options.format
    return QueueFormats(*(_FORMATS[name](options, limits) for name in names))


def formats_named(compiled: CompiledApplication, name: str) -> QueueFormats:
    """The formats of the queue that a user names. An unknown one has XML, so that the validator gets to refuse it."""
    queue = compiled.application.queues.get(name)
    return formats_of(compiled, queue) if queue else QueueFormats(XmlPayloads(), XmlPayloads())
