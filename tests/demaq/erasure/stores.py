"""Looks for a text in all that an embedded application stores."""

import base64
import re
from contextlib import suppress

_BASE64 = re.compile(rb"[A-Za-z0-9+/]{24,}=*")


def holds(data, text):
    """It also looks into base64, in which packages and errors carry messages."""
    for run in _BASE64.findall(data):
        with suppress(ValueError):
            if text.encode() in base64.b64decode(run):
                return True
    return text.encode() in data


def rows_holding(runtime, text):
    """The rows of RocksDB whose key or value holds the text."""
    return [(key, value) for key, value in runtime._database._rows.items() if holds(key + b" " + value, text)]


def counts(entries):
    return {(entry.name, entry.place, entry.reason): entry.count for entry in entries}
