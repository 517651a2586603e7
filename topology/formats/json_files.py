"""Reads and writes the JSON documents: plans, profiles, deployment records, manifests and checkpoints."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from dqlang.errors import Error
from topology.formats.upgrades import Stored, upgrade

_Document = TypeVar("_Document")


class _Versioned(msgspec.Struct):
    version: int = 1
    """Outbox positions of format 1 state no version."""


def decode_document(data: bytes, kind: Stored, struct: type[_Document], subject: object) -> _Document:
    """Decodes a document of any readable format. Its `version` field still tells the format that it was stored in."""
    version = msgspec.json.decode(data, type=_Versioned).version
    return msgspec.json.decode(upgrade(kind, version, data, subject), type=struct)


def read_document(file: Path, kind: Stored, struct: type[_Document], writer: str) -> _Document:
    """`writer` is the command that makes such a file."""
    try:
        data = file.read_bytes()
        return decode_document(data.decode(json.detect_encoding(data)).encode(), kind, struct, file)
    except OSError as error:
        raise Error(f"cannot read {file}: {error.strerror}; `{writer}` writes it") from None
    except (UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise Error(f"{file} is not a {struct.__name__.lower()}: {error}") from None


def json_text(content: object) -> str:
    return msgspec.json.format(msgspec.json.encode(content)).decode() + "\n"
