"""The operations that the watcher and the sink need of a folder, wherever it is."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine, Iterable
from pathlib import PurePath, PurePosixPath
from typing import ClassVar, NamedTuple, TypeVar

from topology.formats.messages import new_id

_GRACE_SECONDS = 5.0
_MAX_NAME_BYTES = 255

_Path = TypeVar("_Path", bound=PurePath)
_Result = TypeVar("_Result")


class FileEntry(NamedTuple):
    """A file entry is a regular file as a listing shows it."""

    name: str
    size: int
    changed: int
    """When it last changed, by the folder's clock, in nanoseconds."""


class ClaimedFile(NamedTuple):
    """A claimed file is one that a queue has begun to take. They sort by name, and namesakes by age."""

    name: str
    modified: int
    claim: str


class NewFile(NamedTuple):
    """A new file is one to publish. Publishing it again with the same id gives no second file."""

    path: PurePosixPath
    data: bytes
    id: str
    is_repeated: bool = False
    """Whether an earlier attempt may have left something behind."""
    was_named: bool = False
    """Whether an earlier attempt has called `on_naming`."""
    on_naming: Callable[[], None] = lambda: None
    """A folder that cannot mark files calls this when it has found the path free, and before it takes it."""

    @property
    def draft_prefix(self) -> str:
        """How the names of its drafts start, so that a repetition finds those that a crash has left."""
        return f".demaq-{self.id}-"

    def new_draft_name(self) -> str:
        return f"{self.draft_prefix}{new_id()[:8]}.tmp"


class FileTooLarge(Exception):
    """A file has more bytes than its reader takes."""

    def __init__(self, size: int) -> None:
        self.size = size


class BadFileName(Exception):
    """No file can be published under this name, now or later."""


class Folder(ABC):
    """A folder holds the files of a queue. Its plain methods block, so they run in threads, and raise `OSError`.

    Paths are relative to the folder. A `ConnectionError` says nothing about the file that was asked for.
    """

    is_remote: ClassVar[bool]

    @abstractmethod
    def entries(self, accept: Callable[[str], bool]) -> list[FileEntry]: ...

    @abstractmethod
    def entry(self, name: str) -> FileEntry: ...

    @abstractmethod
    def read(self, path: str, limit: int) -> bytes:
        """Raises `FileTooLarge` for a readable file that has more bytes than the limit."""

    def is_being_written(self, name: str) -> bool | None:
        """None where that cannot be told."""
        return None

    def came_by_rename(self, name: str) -> bool:
        """Whether a rename brought the file, and nothing has changed it since. False where that cannot be told."""
        return False

    @abstractmethod
    def claim(self, queue: str, names: list[str], on_refusal: Callable[[str, OSError], None]) -> list[ClaimedFile]:
        """Moves the files into a new claim, except those that have gone or may not be moved."""

    @abstractmethod
    def claimed_files(self) -> list[ClaimedFile]:
        """The files in the claims of every queue."""

    @abstractmethod
    def path_of(self, file: ClaimedFile) -> str: ...

    @abstractmethod
    def remove(self, file: ClaimedFile) -> None: ...

    @abstractmethod
    def place_aside(self, file: ClaimedFile, subfolder: str) -> str:
        """A path that no other file gets and no queue takes, for `set_aside`."""

    @abstractmethod
    def set_aside(self, file: ClaimedFile, path: str) -> None: ...

    @abstractmethod
    def publish(self, file: NewFile) -> None:
        """Makes the file appear whole, beside any other that has its name. Raises `BadFileName`."""

    def move(self, file: ClaimedFile, target: "Folder", id: str, limit: int) -> None:
        """Moves a claimed file to another folder, beside any namesake. `id` names this file alone."""
        target.publish(NewFile(PurePosixPath(file.name), self.read(self.path_of(file), limit), id))
        self.remove(file)

    @abstractmethod
    def sync(self, claims: Iterable[str]) -> None:
        """Makes durable which files the claims hold, as far as the folder can."""

    @abstractmethod
    def remove_empty(self, claims: Collection[str]) -> None: ...

    @abstractmethod
    def disconnect(self) -> None:
        """Releases what the folder keeps open, which fails a call that waits for a server. It can be used again."""

    async def finishing(self, work: Coroutine[None, None, _Result]) -> _Result:
        """Awaits work on the folder. When cancelled, it gives the work a few seconds to finish."""
        task = asyncio.create_task(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.wait([task], timeout=_GRACE_SECONDS)
            task.cancel()
            self.disconnect()
            await asyncio.gather(task, return_exceptions=True)
            raise


def beside(path: _Path, id: str) -> _Path:
    """The path for a file whose own is taken. A long name is shortened to make room for the id."""
    room = _MAX_NAME_BYTES - len(os.fsencode(f".{id}{path.suffix}"))
    stem = os.fsencode(path.stem)
    return path.with_stem(f"{path.stem if len(stem) <= room else stem[:room].decode(errors='ignore')}.{id}")


def outside_the_folder(name: object) -> BadFileName:
    return BadFileName(f"the filename {str(name)[:200]!r} does not name a visible file inside the queue's folder")
