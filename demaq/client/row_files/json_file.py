"""Reads JSON Lines with one object for each row. The objects may also span lines, or stand in one array."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from demaq.client.row_files.source import RowFile
from demaq.client.tables.batches import BadRow
from dqlang.tables.schema import Column

_BETWEEN_ROWS = re.compile(r"[\s,]*")
_LINE_ENDS = re.compile(r"\r\n?|\n")
_ARRAY_START = re.compile(r"\s*\[")
_REMEMBERED_SHAPES = 64

# An object is a tuple of its members, so that a repeated name is noticed. Numbers keep their digits.
_decode = json.JSONDecoder(object_pairs_hook=tuple, parse_float=Decimal).raw_decode


class JsonFile(RowFile):
    """A JSON file gives each value as a number, a boolean, `null`, or text that is cast."""

    def _records(self) -> Iterator[tuple[int, list[tuple[Column, object]]]]:
        line = 1

        @lru_cache(_REMEMBERED_SHAPES)
        def columns_named(*names: str) -> list[Column | None]:
            return self._resolve(list(names), line)

        for line, members in self._values():
            if not isinstance(members, tuple):
                raise BadRow(self._place_of(line), None, 'a row is an object, such as {"id": "7"}')
            values = []
            for column, (_, value) in zip(columns_named(*[name for name, _ in members]), members, strict=True):
                if column and isinstance(value, tuple | list):
                    raise BadRow(self._place_of(line), column.name, "a value cannot be an object or an array")
                if column:
                    values.append((column, value))
            yield line, values

    def _values(self) -> Iterator[tuple[int, object]]:
        text, line, counted_to = self._text, 1, 0
        array = _ARRAY_START.match(text)
        position, end = (array.end(), text.rfind("]")) if array else (0, len(text))
        if array and (end < 0 or text[end + 1 :].strip()):
            raise BadRow(self._file, None, "it starts an array, but does not end with its ]")
        while (gap := _BETWEEN_ROWS.match(text, position)) and gap.end() < end:
            line, counted_to = line + len(_LINE_ENDS.findall(text, counted_to, gap.end())), gap.end()
            try:
                value, position = _decode(text, gap.end())
            except json.JSONDecodeError as error:
                place = self._place_of(line + len(_LINE_ENDS.findall(text, counted_to, error.pos)))
                raise BadRow(f"{place}, character {error.colno}", None, f"this is not JSON: {error.msg}") from None
            except (RecursionError, ValueError, ArithmeticError):
                raise BadRow(self._place_of(line), None, "a value is nested too deeply, or is too large") from None
            yield line, value
