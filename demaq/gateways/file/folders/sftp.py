"""A folder on an SFTP server. It needs neither subfolders nor extensions beyond version 3 of the protocol."""

import errno
import re
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import TypeVar, cast

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY, FILEXFER_TYPE_REGULAR

from demaq.gateways.file.folders.base import (
    BadFileName,
    ClaimedFile,
    FileEntry,
    FileTooLarge,
    Folder,
    NewFile,
    beside,
    outside_the_folder,
)
from demaq.gateways.file.folders.sftp_connection import SftpConnection
from topology.formats.claims import CLAIM_NAME, claim_id, claim_prefix
from topology.formats.messages import new_id
from topology.interfaces.options.sftp_addresses import SftpAddress
from topology.units import MEBIBYTE

_CLAIMED_NAME = re.compile(rf"({CLAIM_NAME.pattern})\.([^.].*)", re.DOTALL)
_CHUNK_BYTES = MEBIBYTE
"""What one call transfers, and so has to pass within its time."""
_FAULTS_OF_THE_NAME = (errno.EACCES, errno.EINVAL, errno.ENOTSUP)

_Result = TypeVar("_Result")


class SftpFolder(Folder):
    """An SFTP folder claims a file by renaming it in place. Its changes are as durable as the server makes them."""

    is_remote = True

    def __init__(self, address: SftpAddress, connection: SftpConnection) -> None:
        self._address = address
        self._root = PurePosixPath(address.path)
        self._connection = connection
        self._call = connection.call

    def __str__(self) -> str:
        return str(self._address)

    def on_the_same_server(self, address: SftpAddress) -> "SftpFolder":
        return SftpFolder(address, self._connection)

    def entries(self, accept: Callable[[str], bool]) -> list[FileEntry]:
        try:
            return self._list(self._root, accept)
        except FileNotFoundError:
            self._make_folder(self._root)
            return []

    def entry(self, name: str) -> FileEntry:
        return _entry(name, self._call(lambda sftp: sftp.lstat(self._root / name)))

    def read(self, path: str, limit: int) -> bytes:
        return self._download(self._root / path, limit)

    def claim(self, queue: str, names: list[str], on_refusal: Callable[[str, OSError], None]) -> list[ClaimedFile]:
        claim, files = f"{claim_prefix(queue)}{new_id()}", []
        for name in names:
            file = ClaimedFile(name, 0, claim)
            try:
                self._rename_atomically(self._root / name, self._source(file))
                files.append(file)
            except ConnectionError:
                raise
            except OSError as error:
                on_refusal(name, error)
        return files

    def claimed_files(self) -> list[ClaimedFile]:
        found = ((_CLAIMED_NAME.fullmatch(each.name), each) for each in self.entries(lambda name: name[0] == "."))
        return [ClaimedFile(match[2], each.changed, match[1]) for match, each in found if match]

    def path_of(self, file: ClaimedFile) -> str:
        return f"{file.claim}.{file.name}"

    def remove(self, file: ClaimedFile) -> None:
        self._remove(self._source(file))

    def place_aside(self, file: ClaimedFile, subfolder: str) -> str:
        with _unless_refused():
            self._make_folder(self._root / subfolder / claim_id(file.claim))
            return f"{subfolder}/{claim_id(file.claim)}/{file.name}"
        return f".{subfolder}-{claim_id(file.claim)}.{file.name}"

    def set_aside(self, file: ClaimedFile, path: str) -> None:
        self._rename_atomically(self._source(file), self._root / path)

    def move(self, file: ClaimedFile, target: Folder, id: str, limit: int) -> None:
        if isinstance(target, SftpFolder):
            self._make_folder(target._root)
            if self._status(target._source(file)):  # The file would be taken again and again.
                raise OSError(errno.EINVAL, "it is the watched folder under another name")
            path = target._root / file.name
            with _unless_refused():  # A server cannot rename across its file systems.
                return self._rename(self._source(file), beside(path, id) if self._status(path) else path)
        return super().move(file, target, id, limit)

    def publish(self, file: NewFile) -> None:
        path = self._root / file.path
        self._make_subfolders(file.path)
        if file.is_repeated:
            with _unless_refused():  # A drop folder may not be listed.
                for left in self._list(path.parent, lambda name: name.startswith(file.draft_prefix)):
                    self._remove(path.with_name(left.name))
        if self._is_published(path, file):
            return
        draft = path.with_name(file.new_draft_name())
        try:
            self._upload(draft, file.data)
            with _blaming_the_name():
                self._rename(draft, self._free_path(path, file))
        except (OSError, BadFileName):
            with suppress(OSError):
                self._remove(draft)
            raise

    def sync(self, claims: Iterable[str]) -> None:
        pass

    def remove_empty(self, claims: Collection[str]) -> None:
        pass

    def disconnect(self) -> None:
        self._connection.disconnect()

    async def finishing(self, work: Coroutine[None, None, _Result]) -> _Result:
        self._connection.attach()
        return await super().finishing(work)

    def _source(self, file: ClaimedFile) -> PurePosixPath:
        return self._root / self.path_of(file)

    def _is_published(self, path: PurePosixPath, file: NewFile) -> bool:
        """Equal bytes alone prove nothing, since two messages may be equal."""
        if file.id in path.name:
            return self._status(path) is not None
        if self._status(beside(path, file.id)):
            return True
        if file.was_named:
            with _unless_refused(), suppress(FileTooLarge):
                return self._download(path, len(file.data)) == file.data
        return False

    def _free_path(self, path: PurePosixPath, file: NewFile) -> PurePosixPath:
        if self._status(path):
            return beside(path, file.id)
        if file.id not in path.name:
            file.on_naming()
        return path

    def _make_subfolders(self, path: PurePosixPath) -> None:
        with _unless_refused():  # A drop folder may not even show that it exists.
            self._make_folder(self._root)
        for folder in (self._root / parent for parent in reversed(path.parents[:-1])):
            if (status := self._status(folder)) and status.type != FILEXFER_TYPE_DIRECTORY:  # A link may lead anywhere.
                raise outside_the_folder(path)
            with _blaming_the_name():
                self._make_folder(folder)

    def _make_folder(self, folder: PurePosixPath) -> None:
        if folder.name and not self._status(folder):
            self._call(lambda sftp: sftp.makedirs(folder, exist_ok=True))

    def _status(self, path: PurePosixPath) -> asyncssh.SFTPAttrs | None:
        with _unless_refused():
            return self._call(lambda sftp: sftp.lstat(path))
        return None

    def _list(self, folder: PurePosixPath, accept: Callable[[str], bool]) -> list[FileEntry]:
        listing = self._call(lambda sftp: sftp.readdir(folder))
        files = ((str(each.filename), each.attrs) for each in listing if each.attrs.type == FILEXFER_TYPE_REGULAR)
        return [_entry(name, status) for name, status in files if _is_plain(name) and accept(name)]

    def _remove(self, path: PurePosixPath) -> None:
        self._call(lambda sftp: sftp.remove(path))

    def _rename(self, source: PurePosixPath, target: PurePosixPath) -> None:
        """The protocol has this fail if the target exists."""
        self._call(lambda sftp: sftp.rename(source, target))

    def _rename_atomically(self, source: PurePosixPath, target: PurePosixPath) -> None:
        """OpenSSH's plain rename links and then unlinks, so for a moment two claims could hold one file."""
        try:
            self._call(lambda sftp: sftp.posix_rename(source, target))
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            self._rename(source, target)

    def _download(self, path: PurePosixPath, limit: int) -> bytes:
        with self._opened(path, "rb") as file:
            if (size := self._call(lambda _: file.stat()).size or 0) > limit:
                raise FileTooLarge(size)

            def chunk(offset: int) -> bytes:
                return cast(bytes, self._call(lambda _: file.read(min(_CHUNK_BYTES, size - offset), offset)))

            return b"".join(map(chunk, range(0, size, _CHUNK_BYTES)))

    def _upload(self, path: PurePosixPath, data: bytes) -> None:
        with self._opened(path, "wb") as file:

            def write(offset: int) -> None:
                self._call(lambda _: file.write(data[offset : offset + _CHUNK_BYTES], offset))

            for offset in range(0, len(data), _CHUNK_BYTES):
                write(offset)
            try:
                self._call(lambda _: file.fsync())
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise

    @contextmanager
    def _opened(self, path: PurePosixPath, mode: str) -> Iterator[asyncssh.SFTPClientFile]:
        file = self._call(lambda sftp: sftp.open(path, mode))
        try:
            yield file
        finally:
            self._call(lambda _: file.close())


def _entry(name: str, status: asyncssh.SFTPAttrs) -> FileEntry:
    return FileEntry(name, status.size or 0, (status.mtime or 0) * 10**9)


def _is_plain(name: str) -> bool:
    """A name in a listing is the server's word, and must not lead anywhere."""
    return bool(name) and "/" not in name and "\0" not in name


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Passes over the server's refusal, but not over a lost connection."""
    try:
        yield
    except ConnectionError:
        raise
    except OSError:
        pass


@contextmanager
def _blaming_the_name() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _FAULTS_OF_THE_NAME:
            raise BadFileName(f"cannot give the file its name: {error.strerror}") from None
        raise
