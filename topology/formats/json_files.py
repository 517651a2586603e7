"""The versioned JSON files that one command writes and another reads."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from dqlang.errors import Error
from topology.formats.records import FormatMismatch, Versioned

_Content = TypeVar("_Content")


def read_json(file: Path, kind: type[_Content], version: int, writer: str) -> _Content:
    """`writer` is the command that makes such a file."""
    try:
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data))
        if (found := msgspec.json.decode(text, type=Versioned).version) != version:
            raise FormatMismatch(f"{file} is in format {found}, but this Demaq reads format {version}")
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise Error(f"cannot read {file}: {error.strerror}; `{writer}` writes it") from None
    except (UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise Error(f"{file} is not a {kind.__name__.lower()}: {error}") from None


def json_text(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode() + "\n"
