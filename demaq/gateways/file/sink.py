"""An outgoing `file` queue: one file for each message, which appears whole or not at all."""

import asyncio
import gzip
import re
import zipfile
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.sink import Delivery, Rejected, RetriableError, Sink
from demaq.gateways.file.folders.base import BadFileName, Folder, NewFile, outside_the_folder
from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.kafka.connection import ClusterError
from topology.payloads.base import PayloadFormat
from topology.units import as_datetime

_FORBIDDEN = re.compile(r"^/|(^|/)\.[^/]|[\\\x00-\x1f]")
"""Besides `..` that is any hidden name, which a remote system would never collect."""
_NAMED = "demaq.file-named"
"""The property that a delivery stores before it takes a name that was free."""


class FileSink(Sink):
    """Encodes each message, and publishes it in the queue's folder."""

    def __init__(self, folder: Folder, format: PayloadFormat, pack: str | None) -> None:
        self._folder = folder
        self._format = format
        self._pack = pack
        self._in_order = asyncio.Lock()
        if folder.is_remote:  # Uploads that a lost connection fails together would be retried in any order.
            self.concurrency = 1

    async def attempt(self, delivery: Delivery) -> None:
        try:
            async with self._in_order:
                await self._folder.finishing(in_thread(self._write, delivery))
        except (BadFileName, InvalidMessage) as error:
            raise Rejected(error.description if isinstance(error, InvalidMessage) else str(error)) from None
        except (OSError, ClusterError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise RetriableError(f"cannot write the file: {cause}", is_outage=True, is_in_doubt=True) from None

    async def close(self) -> None:
        self._folder.disconnect()

    def _write(self, delivery: Delivery) -> None:
        message = delivery.message
        name = message.properties.get("filename", f"{message.id}.{self._format.extension}")
        if _FORBIDDEN.search(name) or not (path := PurePosixPath(name)).name:
            raise outside_the_folder(name)
        data = self._format.encode(message).data
        if self._pack:
            path, data = self._packed(path, data, message)
        mark = f"{message.id}{message.retry}"
        was_named, on_naming = message.properties.get(_NAMED) == mark, partial(delivery.record, _NAMED, mark)
        self._folder.publish(NewFile(path, data, message.id, delivery.is_in_doubt, was_named, on_naming))

    def _packed(self, path: PurePosixPath, data: bytes, message: Message) -> tuple[PurePosixPath, bytes]:
        """The archive's path and bytes. The same message gives the same bytes, by which a repetition knows its file."""
        if path.suffix.lower() != f".{self._pack}":
            path = path.with_name(f"{path.name}.{self._pack}")
        if self._pack == "gz":
            return path, gzip.compress(data, mtime=0)
        name = path.stem if PurePosixPath(path.stem).suffix else f"{path.stem}.{self._format.extension}"
        member, buffer = zipfile.ZipInfo(name, as_datetime(message.time).timetuple()[:6]), BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
        return path, buffer.getvalue()
