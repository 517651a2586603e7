"""What spreadsheets make of CSV, for both the messages and the rows of tables that are written or read as CSV."""

import re

LINES = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
SEPARATORS = ",;\t|"
SEPARATOR_LINE = re.compile(r'"?sep=([^\w\s"]|\t)"?[^\w\r\n]*[\r\n]', re.IGNORECASE)
"""Excel takes the separator from such a first line."""
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
GUARD = "'"
"""A cell that starts with it is text."""
FORMULA_START = r"(?:[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])"

_is_formula = re.compile(rf"(?![-+][.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?\Z){FORMULA_START}").match


def without_formula(text: str) -> str:
    """The text of a cell, with a guard if it would be a formula. A signed number is none."""
    return GUARD + text if _is_formula(text) else text
