"""The format `csv`, whose messages are `<csv><row><cell name="…">…</cell></row></csv>`."""

import csv
import io
from collections.abc import Iterator
from itertools import chain

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm.markup import escape_attribute, escape_text
from dqlang.xdm.nodes import element_text
from topology.formats.messages import Message
from topology.messages.validator import TOO_LARGE
from topology.payloads import charsets
from topology.payloads.base import Decoded, Payload, PayloadFormat
from topology.payloads.csv_layout import CsvTable, refuse_workbook
from topology.payloads.media_types import parse_media_type
from topology.payloads.opaque import NAME_THE_ENCODING, require_xml_characters
from topology.payloads.spreadsheets import without_formula

_SHAPE = '<csv><row><cell name="…">…</cell></row></csv>'
_MEDIA_TYPES = ("text/csv", "application/csv", "text/comma-separated-values", "text/tab-separated-values")
_WINDOWS_TYPE = "application/vnd.ms-excel"
"""Windows gives this type to a CSV file where Excel is installed."""
_MAX_LINES = 2_000_000
"""Blank lines add nothing to the message, but take time. A whole sheet has about a million."""
_MAX_GROWTH = 4
"""Rows with different cells make a table that is mostly blank. It may be so many times the largest message."""
_Column = tuple[str | None, int]
"""A column is a name, and the number of a row's earlier cells that have the same."""
_END_OF_FILE = "\x1a"
"""`copy` on Windows appends this character."""


class CsvPayloads(PayloadFormat):
    """The CSV format reads tables as spreadsheets save them, and writes ones in which they find no formula."""

    name = extension = "csv"
    media_type = "text/csv"

    def is_named_by(self, media_type: str) -> bool:
        return media_type in (*_MEDIA_TYPES, _WINDOWS_TYPE)

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        refuse_workbook(data)
        options = self._options
        encoding = charsets.unless_utf8(data, options.encoding)
        text = charsets.decoded_text(data, parse_media_type(content_type).charset, encoding, NAME_THE_ENCODING)
        text = text.removesuffix(_END_OF_FILE).replace("\r\n", "\n").replace("\r", "\n")  # Also within cells.
        require_xml_characters(text)
        if text.count("\n") > (limit := max(_MAX_LINES, self._limits.max_message_bytes // 8)):
            raise InvalidMessage(TOO_LARGE, f"the CSV has more than {limit:,} lines")
        table = CsvTable(text, options.separator, True if options.header is None else options.header)
        tags = table.names and [f'<cell name="{escape_attribute(name)}">' for name in table.names]
        rows, size = [], 0
        for cells in table.rows():
            self._check_size(size + len(cells) * len("<cell></cell>"))
            pairs = zip(tags or ["<cell>"] * len(cells), map(escape_text, cells), strict=True)
            rows.append(f"<row>{'</cell>'.join(map(''.join, pairs))}</cell></row>")
            size += len(rows[-1])
        body = f"<csv>{''.join(rows)}</csv>".encode()
        self._check_size(len(body))
        return Decoded(body)

    def encode(self, message: Message) -> Payload:
        rows = [self._by_column(row) for row in self._children(self._root(message, _SHAPE), "row")]
        output, encoding = io.StringIO(), self._options.encoding or "utf-8"
        writer = csv.writer(output, delimiter=self._options.separator or ",")
        writer.writerows(map(without_formula, line) for line in self._lines(rows))
        content_type = f"{self.media_type}; charset={charsets.label(encoding).lower()}"
        return Payload(self._encoded(output.getvalue(), encoding), content_type)

    def _lines(self, rows: list[dict[_Column, str]]) -> Iterator[list[str]]:
        """The columns stand in the order in which their names first appear. Cells without names go by position."""
        columns = list(dict.fromkeys(chain.from_iterable(rows)))
        names = [name for name, _ in columns if name is not None]
        if 0 < len(names) < len(columns):
            raise self._unencodable("some of its cells have a name and some have none")
        if len(columns) * len(rows) > _MAX_GROWTH * self._limits.max_message_bytes:
            raise self._unencodable(f"its {len(rows):,} rows have {len(columns):,} different columns")
        if names and self._options.header is not False:
            yield names
        for cells in rows:
            yield [cells.get(column, "") for column in columns]

    def _by_column(self, row: etree._Element) -> dict[_Column, str]:
        latest: dict[str | None, int] = {}
        texts = {}
        for cell in self._children(row, "cell"):
            if len(cell) and cell.find("*") is not None:
                raise self._unencodable("a <cell> has child elements; give it their text, as with string()")
            name = cell.get("name")
            latest[name] = number = latest.get(name, -1) + 1
            texts[name, number] = element_text(cell)
        return texts

    def _children(self, parent: etree._Element, name: str) -> list[etree._Element]:
        children = list(parent.iterchildren(f"{{*}}{name}"))
        has_others = len(children) < len(parent) and len(children) < len(parent.findall("*"))
        if has_others or "".join([parent.text or "", *[child.tail or "" for child in parent]]).strip():
            raise self._unencodable(f"a <{etree.QName(parent).localname}> holds more than <{name}> elements: {_SHAPE}")
        return children
