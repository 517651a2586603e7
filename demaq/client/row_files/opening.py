"""Chooses the reader for a file of rows."""

import re

from demaq.client.row_files.csv_file import CsvFile
from demaq.client.row_files.json_file import JsonFile
from demaq.client.row_files.options import FileOptions
from demaq.client.row_files.source import RowFile, text_of
from dqlang.tables.schema import Column

_CSV_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_looks_like_json = re.compile(r"\s*(?:\{|\[\s*[{\]]|\Z)").match


def open_row_file(
    file: str, content: bytes, relation: str, columns: tuple[Column, ...], options: FileOptions
) -> RowFile:
    """Goes by the file's suffix, or else by its first character."""
    text, name = text_of(file, content, options.encoding), file.lower()
    is_json = name.endswith(_JSON_SUFFIXES) or (not name.endswith(_CSV_SUFFIXES) and _looks_like_json(text))
    return (JsonFile if is_json else CsvFile)(file, text, relation, columns, options)
