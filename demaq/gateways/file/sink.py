"""An outgoing `file` queue: one file for each message, which appears whole or not at all."""

import asyncio
import errno
import fcntl
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.sink import Delivery, Rejected, RetriableError, Sink
from topology.files.syncing import make_folder, sync_folder
from topology.formats.messages import Message, new_id

_FORBIDDEN = re.compile(r"^/|(^|/)\.[^/]|[\\\x00-\x1f]")
"""Besides `..` that is any hidden name, which a remote system would never collect."""
_FAULTS_OF_THE_NAME = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ)
_ID_ATTRIBUTE = "user.demaq.id"


class FileSink(Sink):
    """Writes each message to a hidden file, syncs it, and renames it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._in_order = asyncio.Lock()

    async def attempt(self, delivery: Delivery) -> None:
        try:
            async with self._in_order:
                await in_thread(self._write, delivery.message)
        except OSError as error:
            reason = f"cannot write the file: {error.strerror}"
            raise (
                Rejected(reason) if error.errno in _FAULTS_OF_THE_NAME else RetriableError(reason, is_outage=True)
            ) from None

    def _write(self, message: Message) -> None:
        path = self._path(message.properties.get("filename", f"{message.id}.xml"))
        make_folder(path.parent)
        draft = path.with_name(f".demaq-{new_id()}.tmp")
        try:
            with draft.open("xb") as file:
                file.write(message.body)
                file.flush()
                _mark(draft, message.id)
                os.fsync(file.fileno())
            with _locked(path.parent):
                draft.replace(_place(path, message))
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)

    def _path(self, name: str) -> Path:
        if not _FORBIDDEN.search(name):
            path = Path(os.path.realpath(self._folder / name))
            if self._folder in path.parents:
                return path
        raise Rejected(f"the filename {name[:200]!r} does not name a visible file inside the queue's folder")


def _place(path: Path, message: Message) -> Path:
    """The path itself, unless another message has it. A repeated delivery replaces the file of the first."""
    beside = path.with_stem(f"{path.stem}.{message.id}")
    is_taken = os.path.isfile(path) and message.id not in path.name and _marked_id(path) != message.id
    return beside if is_taken or os.path.isfile(beside) else path


def _mark(path: Path, id: str) -> None:
    """Without extended attributes, a delivery that is repeated after a crash gives a second file."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ID_ATTRIBUTE, id.encode())


def _marked_id(path: Path) -> str | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ID_ATTRIBUTE).decode(errors="replace")
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other queues and gateways from choosing the same name at once, where the mount can lock a folder."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
