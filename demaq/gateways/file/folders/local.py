"""A folder of the gateway's own file system. Each claim is a subfolder; see `topology.files.claims`."""

import errno
import fcntl
import glob
import os
import signal
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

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
from demaq.gateways.file.folders.renames import Renames
from topology.files import claims
from topology.files.syncing import make_folder, sync_folder

_FAULTS_OF_THE_NAME = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ)
_ID_ATTRIBUTE = "user.demaq.id"


class LocalFolder(Folder):
    """A local folder syncs each change, and marks the files that it publishes with their ids."""

    is_remote = False

    def __init__(self, root: Path) -> None:
        """`root` is a real path."""
        self.root = root
        self._renames: Renames | None = None

    def __str__(self) -> str:
        return str(self.root)

    def entries(self, accept: Callable[[str], bool]) -> list[FileEntry]:
        self._renames = self._renames or Renames(self.root)
        self._renames.update()
        found = []
        for each in list(os.scandir(self.root)):
            with suppress(FileNotFoundError):
                if accept(each.name) and each.is_file(follow_symlinks=False):
                    found.append(_entry(each.name, each.stat()))
        return found

    def entry(self, name: str) -> FileEntry:
        return _entry(name, (self.root / name).lstat())

    def read(self, path: str, limit: int) -> bytes:
        with (self.root / path).open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > limit:
                raise FileTooLarge(size)
            return file.read(size)

    def is_being_written(self, name: str) -> bool | None:
        """Linux refuses a lease on a file that is open for writing, if it is the file's owner who asks."""
        with (self.root / name).open("rb") as file:
            if sys.platform == "linux":
                try:
                    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # By default, a broken lease ends the process.
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except OSError as error:
                    return True if isinstance(error, BlockingIOError) else None
                return False
        return None

    def came_by_rename(self, name: str) -> bool:
        return self._renames is not None and name in self._renames

    def claim(self, queue: str, names: list[str], on_refusal: Callable[[str, OSError], None]) -> list[ClaimedFile]:
        claim, files = claims.new_claim(self.root, queue), []
        for position, name in enumerate(names):
            try:
                files.append(_claimed((self.root / name).rename(claim / name)))
            except FileNotFoundError:
                if not claim.exists():  # Another gateway found it empty. The files behind must not go on without these.
                    return [*files, *self.claim(queue, names[position:], on_refusal)]
            except OSError as error:
                on_refusal(name, error)
        return files

    def claimed_files(self) -> list[ClaimedFile]:
        found = []
        for claim in claims.all_claims(self.root):
            for file in claims.files_in(claim):
                with suppress(FileNotFoundError):
                    found.append(_claimed(file))
            self.remove_empty([claim.name])
        return found

    def path_of(self, file: ClaimedFile) -> str:
        return f"{file.claim}/{file.name}"

    def remove(self, file: ClaimedFile) -> None:
        self._source(file).unlink()

    def place_aside(self, file: ClaimedFile, subfolder: str) -> str:
        return str(claims.place_aside(self._source(file), subfolder))

    def set_aside(self, file: ClaimedFile, path: str) -> None:
        target = self.root / path
        make_folder(target.parent)
        sync_folder(self._source(file).rename(target).parent)

    def move(self, file: ClaimedFile, target: Folder, id: str, limit: int) -> None:
        assert isinstance(target, LocalFolder)
        make_folder(target.root)
        try:
            with _locked(target.root):
                path = target.root / file.name
                self._source(file).rename(beside(path, id) if os.path.lexists(path) else path)
            sync_folder(target.root)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            super().move(file, target, id, limit)

    def publish(self, file: NewFile) -> None:
        path = Path(os.path.realpath(self.root / file.path))
        if self.root not in path.parents:
            raise outside_the_folder(file.path)
        try:
            _write(path, file)
        except OSError as error:
            if error.errno in _FAULTS_OF_THE_NAME:
                raise BadFileName(f"cannot write the file: {error.strerror}") from None
            raise

    def sync(self, claims: Iterable[str]) -> None:
        for claim in claims:
            with suppress(FileNotFoundError):
                sync_folder(self.root / claim)
        sync_folder(self.root)

    def remove_empty(self, claims: Collection[str]) -> None:
        for claim in claims:
            with suppress(OSError):
                (self.root / claim).rmdir()

    def disconnect(self) -> None:
        if self._renames:
            self._renames.close()
        self._renames = None

    def _source(self, file: ClaimedFile) -> Path:
        return self.root / self.path_of(file)


def _entry(name: str, status: os.stat_result) -> FileEntry:
    return FileEntry(name, status.st_size, status.st_ctime_ns)


def _claimed(path: Path) -> ClaimedFile:
    return ClaimedFile(path.name, path.stat().st_mtime_ns, path.parent.name)


def _write(path: Path, file: NewFile) -> None:
    make_folder(path.parent)
    if file.is_repeated:
        for left in path.parent.glob(f"{glob.escape(file.draft_prefix)}*"):
            left.unlink(missing_ok=True)
    draft = path.with_name(file.new_draft_name())
    try:
        with draft.open("xb") as stream:
            stream.write(file.data)
            stream.flush()
            _mark(draft, file.id)
            os.fsync(stream.fileno())
        with _locked(path.parent):
            draft.replace(_place(path, file.id))
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _place(path: Path, id: str) -> Path:
    """The path itself, unless another file has it. A repetition replaces the file of the first time."""
    other = beside(path, id)
    is_taken = os.path.isfile(path) and id not in path.name and _marked_id(path) != id
    return other if is_taken or os.path.isfile(other) else path


def _mark(path: Path, id: str) -> None:
    """Without extended attributes, a repetition after a crash gives a second file."""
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
