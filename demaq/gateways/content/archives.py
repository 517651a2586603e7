"""Unpacks zip and gzip archives in memory, within limits. A member's name is a label, and nothing is opened by it."""

import re
import stat
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import NamedTuple

from demaq.gateways.content.compression import BrokenCompression, inflated
from dqlang.errors import InvalidMessage
from topology.messages.failures import printable
from topology.messages.validator import TOO_LARGE
from topology.units import MEBIBYTE

BROKEN_ARCHIVE = "DQGW0025"
ARCHIVE_TOO_LARGE = "DQGW0026"

MAX_ARCHIVE_BYTES = 256 * MEBIBYTE
MAX_UNPACKED_BYTES = 1024 * MEBIBYTE
MAX_ENTRIES = 20_000
"""Folders and inner archives count too."""
MAX_DEPTH = 3
"""An archive in an archive has the depth 2."""
EXTENSIONS = (".zip", ".gz", ".gzip")

_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP_START = b"\x1f\x8b\x08"
_TAR_MARKS, _TAR_MARK_OFFSET = (b"ustar\0", b"ustar  \0"), 257
_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENCRYPTED_FLAG, _UTF_8_FLAG = 0x1, 0x800
_MAX_PATH_CHARACTERS = 1000
_DOCUMENT_NAME = re.compile(r"\.((doc|xls|ppt)[xm]|od[tsp]|epub|jar)$", re.IGNORECASE)
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}
_DESKTOP_METADATA = re.compile(r"(^|/)(__MACOSX/.*|\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$")


class Member(NamedTuple):
    """A member is a file that an archive holds. Two members may have the same path."""

    path: str
    """Its folders and inner archives and its name, joined by `/`. No part is empty, `.` or `..`."""
    data: bytes
    refusal: InvalidMessage | None = None
    """The reason why it has no data: it is too large, or a link."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Budget:
    """A budget limits what archives unpack to, all together. Several archives may share one."""

    def __init__(self, max_bytes: int = MAX_UNPACKED_BYTES, max_entries: int = MAX_ENTRIES) -> None:
        self._max_bytes, self._max_entries = max_bytes, max_entries
        self.bytes_left, self._entries_left = max_bytes, max_entries

    def spend(self, *, size: int = 0, entries: int = 0) -> None:
        """Raises `InvalidMessage` once the budget is exceeded."""
        self.bytes_left -= size
        self._entries_left -= entries
        if self._entries_left < 0:
            raise _past_limit(f"has more than {self._max_entries:,} members")
        if self.bytes_left < 0:
            raise _past_limit(f"unpacks to more than {self._max_bytes:,} bytes")


def has_archive_name(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def is_tar(data: bytes) -> bool:
    return data.startswith(_TAR_MARKS, _TAR_MARK_OFFSET)


def is_archive(name: str, data: bytes) -> bool:
    """Goes by the name or the first bytes. An office document is a zip file too, but is no archive."""
    if has_archive_name(name) or data.startswith(_GZIP_START):
        return True
    if not data.startswith(_ZIP_STARTS) or _DOCUMENT_NAME.search(name):
        return False
    with suppress(InvalidMessage):
        return _DOCUMENT_PARTS.isdisjoint(_open_zip(data).namelist())
    return True


def unpack(name: str, data: bytes, max_member_bytes: int, budget: Budget | None = None) -> Iterator[Member]:
    """Yields the members in the order of their paths, with those of inner archives in their place.

    It inflates one member at a time, and leaves out folders and the metadata that macOS and Windows add. It raises
    `InvalidMessage` when it meets damage, encryption or a limit, which may be after some members.
    """
    if len(data) > MAX_ARCHIVE_BYTES:
        raise archive_too_large()
    return _Unpacker(max_member_bytes, budget or Budget()).members(_label(name).rpartition("/")[2], data, "", 1)


def archive_too_large() -> InvalidMessage:
    return _past_limit(f"has more than {MAX_ARCHIVE_BYTES:,} bytes")


class _Unpacker(NamedTuple):
    max_member_bytes: int
    budget: Budget

    def members(self, name: str, data: bytes, prefix: str, depth: int) -> Iterator[Member]:
        if depth > MAX_DEPTH:
            raise _past_limit(f"holds archives that are nested more than {MAX_DEPTH} deep")
        is_gzip = data.startswith(_GZIP_START)
        for member in [self._gzip_member(name, data)] if is_gzip else self._zip_members(data):
            path = prefix + member.path
            if member.refusal or not is_archive(member.name, member.data):
                yield member._replace(path=path)
            else:
                is_only_compressed = member.data.startswith(_GZIP_START)
                inner_prefix = path.removesuffix(member.name) if is_only_compressed else f"{path}/"
                yield from self.members(member.name, member.data, inner_prefix, depth + 1)

    def _gzip_member(self, archive: str, data: bytes) -> Member:
        name = _label(re.sub(r"\.gz(ip)?$", "", archive, flags=re.IGNORECASE))
        self.budget.spend(entries=1)
        limit = min(self._limit(name), self.budget.bytes_left)
        with _reporting_damage():
            content = inflated(BytesIO(data), "gzip", limit)
        self.budget.spend(size=limit + 1 if content is None else len(content))
        return self._too_large(name) if content is None else Member(name, content)

    def _zip_members(self, data: bytes) -> Iterator[Member]:
        with _open_zip(data) as archive:
            self.budget.spend(entries=len(archive.infolist()))
            files = (entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\")))
            for path, entry in sorted(((_label(_name_of(entry)), entry) for entry in files), key=lambda pair: pair[0]):
                if not _DESKTOP_METADATA.search(path):
                    yield self._zip_member(archive, entry, path)

    def _zip_member(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: str) -> Member:
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise InvalidMessage(BROKEN_ARCHIVE, f"the archive's member {path} is encrypted")
        # Python inflates the other methods without a limit, or not at all.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = f"the method {entry.compress_type}, but only deflate is supported"
            raise InvalidMessage(BROKEN_ARCHIVE, f"the archive's member {path} is compressed with {method}")
        if stat.S_ISLNK(entry.external_attr >> 16):
            return Member(path, b"", InvalidMessage(BROKEN_ARCHIVE, "the member is a link, which is not followed"))
        if entry.file_size > self._limit(path):
            return self._too_large(path)
        # No more than the declared size is inflated. Entries may overlap, so their compressed bytes count too.
        self.budget.spend(size=max(entry.file_size, entry.compress_size))
        with _reporting_damage(), archive.open(entry) as stream:
            return Member(path, stream.read(entry.file_size + 1))

    def _limit(self, name: str) -> int:
        return MAX_ARCHIVE_BYTES if has_archive_name(name) else self.max_member_bytes

    def _too_large(self, path: str) -> Member:
        return Member(path, b"", InvalidMessage(TOO_LARGE, f"the member has more than {self._limit(path):,} bytes"))


def _open_zip(data: bytes) -> zipfile.ZipFile:
    # Python reads the whole directory at once. The margin is for the directories of documents that are stored inside.
    if data.count(_DIRECTORY_ENTRY) > 10 * MAX_ENTRIES:
        raise _past_limit(f"has more than {MAX_ENTRIES:,} members")
    with _reporting_damage():
        archive = zipfile.ZipFile(BytesIO(data))
        # Of a zip that is cut short, Python would open the last zip that is stored inside.
        if data.startswith(_ZIP_STARTS) and min((each.header_offset for each in archive.infolist()), default=0):
            raise EOFError
        return archive


@contextmanager
def _reporting_damage() -> Iterator[None]:
    damage = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError, NotImplementedError)
    try:
        yield
    except (BrokenCompression, *damage):
        raise InvalidMessage(BROKEN_ARCHIVE, "the archive is cut short, damaged, or neither zip nor gzip") from None


def _past_limit(problem: str) -> InvalidMessage:
    return InvalidMessage(ARCHIVE_TOO_LARGE, f"the archive {problem}, which is the limit")


def _name_of(entry: zipfile.ZipInfo) -> str:
    """Many programs write UTF-8 without the flag for it. Other names are in code page 437, as the standard says."""
    if not entry.flag_bits & _UTF_8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _label(name: str) -> str:
    """The name without a drive, a root, `..` and control characters."""
    name = re.sub(r"[\t\n\r]", "\ufffd", printable(unicodedata.normalize("NFC", name[-_MAX_PATH_CHARACTERS:])))
    parts = re.split(r"[/\\]", re.sub(r"^[A-Za-z]:(?=[/\\])", "", name))
    return "/".join(part for part in parts if part not in ("", ".", "..")) or "unnamed"
