"""Records what a compilation asks of the files, and tells later whether the answers are still the same."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dqlang.errors import Error
from dqlang.files.finder import FileFinder


class FileSearch(NamedTuple):
    """A file search is a reference that was resolved. A catalog may change its result."""

    href: str
    base: Path
    namespace: str | None
    found: Path | None

    def holds(self, finder: FileFinder) -> bool:
        return finder.find_local(self.href, self.base, self.namespace) == self.found


class FileContent(NamedTuple):
    """A file content is the digest of a file that was asked for, or `None` if it could not be read."""

    file: Path
    digest: bytes | None

    @classmethod
    def of(cls, file: Path, finder: FileFinder) -> "FileContent":
        try:
            return cls(file, hashlib.sha256(finder.read(file)).digest())
        except Error:
            return cls(file, None)

    def holds(self, finder: FileFinder) -> bool:
        return self.of(self.file, finder) == self


Observation = FileSearch | FileContent


class RecordingFinder(FileFinder):
    """A recording finder passes each request on to another, and notes it with its answer."""

    def __init__(self, finder: FileFinder) -> None:
        super().__init__(finder.catalog)
        self._finder = finder
        self.observations: dict[Observation, None] = {}

    def find_local(self, href: str, base: Path, namespace: str | None = None) -> Path | None:
        found = self._finder.find_local(href, base, namespace)
        self.observations[FileSearch(href, base, namespace, found)] = None
        return found

    def read(self, file: Path) -> bytes:
        self.observations[FileContent.of(file, self._finder)] = None
        return self._finder.read(file)


def are_unchanged(observations: Iterable[Observation], finder: FileFinder) -> bool:
    """Repeats the requests up to the first other answer. So the finder records just what a compilation would ask."""
    return all(observation.holds(finder) for observation in observations)
