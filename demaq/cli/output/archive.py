"""Writes exported messages into a folder: a file for each, and an index."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import msgspec

from demaq.operations.protocol import ExportedMessage
from topology.files.new_folder import new_folder

INDEX = "index.jsonl"
"""Its name sorts behind those of the messages, so it is the last to appear in a folder that exists."""


def write_archive(messages: Iterable[ExportedMessage], out: Path) -> int:
    """Returns the number of messages, once all of them are on the disk."""
    count = 0
    with new_folder(out) as folder:
        with (folder / INDEX).open("wb") as index:
            for message in messages:
                name = _write(message, folder)
                entry = msgspec.structs.asdict(message)
                digest = hashlib.sha256(entry.pop("body")).hexdigest()
                index.write(msgspec.json.encode({"file": name, **entry, "sha256": digest}) + b"\n")
                count += 1
        os.sync()  # It is far faster than a sync of each file.
    return count


def _write(message: ExportedMessage, folder: Path) -> str:
    """A name holds no text of the message. An id repeats if its sender has repeated it after a long time."""
    name = f"{message.time:%Y%m%dT%H%M%S.%fZ}-{quote(message.id, safe='')}.xml"
    with (folder / name).open("xb") as file:
        file.write(message.body)
    return name
