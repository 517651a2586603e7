"""Converts the bytes of a watched file into messages, by the queue's format and its option `unpack`."""

from collections.abc import Generator, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from demaq.gateways.content import archives
from demaq.gateways.core.ingress import Ingress
from dqlang.errors import InvalidMessage
from topology.formats.messages import derived_id
from topology.interfaces.options.files import FileInOptions
from topology.messages.failures import printable, refused
from topology.messages.validator import TOO_LARGE, Checked, from_outside, parse_message
from topology.payloads.base import PayloadFormat

TOO_LARGE_FOLDER = "too-large"
MALFORMED_FOLDER = "not-well-formed"


class FileRefusal(NamedTuple):
    """A file refusal is the reason why a file or a member gives no message."""

    problem: InvalidMessage
    body: bytes = b""
    """What the error message holds."""
    aside: str | None = None
    """The subfolder that keeps the file: the error does not hold it, or its writer may only have stalled."""


class FileContents:
    """The file contents of a queue say which files it takes, when one is whole, and which messages it gives."""

    def __init__(self, queue: str, options: FileInOptions, format: PayloadFormat, ingress: Ingress) -> None:
        self._queue = queue
        self._pattern = options.own_pattern
        self._unpacks = options.unpack
        self._format = format
        self._ingress = ingress
        self._max_bytes = ingress.client.application.limits.max_message_bytes
        self.max_file_bytes = max(self._max_bytes, archives.MAX_ARCHIVE_BYTES) if options.unpack else self._max_bytes
        self.has_syntax = format.name in ("xml", "json")
        """Whether half of a file is never a valid one."""

    def matches(self, name: str) -> bool:
        """A pattern for `a.xml` also takes the archives that are named for it: `a.xml.gz`, `a.xml.zip` and `a.zip`."""
        if not self.has_archive_name(name):
            return fnmatchcase(name, self._pattern) if self._pattern else self._is_of_the_format(name)
        stem, _, extension = name.rpartition(".")
        names = (name, stem, f"{stem}.{self._format.extension}") if extension.lower() == "zip" else (name, stem)
        return not self._pattern or any(fnmatchcase(each, self._pattern) for each in names)

    def has_archive_name(self, name: str) -> bool:
        return self._unpacks and archives.has_archive_name(name)

    def is_whole(self, name: str, data: bytes) -> bool:
        """An archive that is past a limit counts as whole, since more bytes would not change its fate."""
        try:
            if self._is_archive(name, data):
                self._member_names(name, data)
                return True
            return len(data) <= self._max_bytes and _is_well_formed(self._format.decode(data).body)
        except InvalidMessage as problem:
            return problem.code == archives.ARCHIVE_TOO_LARGE

    def messages(self, name: str, data: bytes, id: str) -> Generator[Checked, None, FileRefusal | str | None]:
        """Yields a file's message, or a message or an error for each member. The same `id` gives the same ids.

        It returns the refusal of the whole file, or the subfolder that has to keep an archive for a member's sake.
        """
        if not self._is_archive(name, data):
            outcome = self._message(data, {"filename": printable(name)}, id)
            if isinstance(outcome, FileRefusal):
                return outcome
            yield outcome
            return None
        try:
            names = self._member_names(name, data)  # All or nothing, so that its sender can send the archive again.
        except InvalidMessage as problem:
            aside = TOO_LARGE_FOLDER if problem.code == archives.ARCHIVE_TOO_LARGE else MALFORMED_FOLDER
            return FileRefusal(problem, data if len(data) <= self._max_bytes else b"", aside)
        takes_any_name = self.has_syntax or bool(self._pattern and not any(map(self._is_named_as_data, names)))
        return (yield from self._members(name, data, id, takes_any_name))

    def too_large(self, size: int, limit: int) -> FileRefusal:
        problem = InvalidMessage(TOO_LARGE, f"the file has {size:,} bytes, but the limit is {limit:,}")
        return FileRefusal(problem, b"", TOO_LARGE_FOLDER)

    def error(self, refusal: FileRefusal, properties: Mapping[str, str], id: str, origin: str) -> Checked:
        message = from_outside(self._queue, refusal.body, self._ingress.now(), properties, id)
        return refused(self._ingress.client, message, refusal.problem, origin)

    def _members(self, name: str, data: bytes, id: str, takes_any_name: bool) -> Generator[Checked, None, str | None]:
        aside, label = None, printable(name)
        for number, member in enumerate(archives.unpack(name, data, self._max_bytes)):
            properties = {"filename": member.name, "archive": label, "archive.path": member.path}
            member_id = derived_id(f"{id} member {number}")
            outcome = self._member_refusal(member, takes_any_name) or self._message(member.data, properties, member_id)
            if isinstance(outcome, FileRefusal):
                origin = f"member {member.path} of file {label}"
                if outcome.problem.code == TOO_LARGE:
                    aside, origin = TOO_LARGE_FOLDER, f"{origin}, moved to {TOO_LARGE_FOLDER}"
                outcome = self.error(outcome, properties, member_id, origin)
            yield outcome
        return aside

    def _member_refusal(self, member: archives.Member, takes_any_name: bool) -> FileRefusal | None:
        if member.refusal:
            return FileRefusal(member.refusal)
        if archives.is_tar(member.data) and self._format.name != "binary":
            problem = "the member is a tar archive, but only zip and gzip are unpacked"
            return FileRefusal(InvalidMessage(archives.BROKEN_ARCHIVE, problem), member.data)
        # Almost any text reads as CSV, so the content cannot tell a note to the reader from data.
        if takes_any_name or not PurePosixPath(member.name).suffix or self._is_named_as_data(member.name):
            return None
        problem = f"the member's name does not end in .{self._format.extension}, and matches no `pattern`"
        refusal = InvalidMessage(archives.BROKEN_ARCHIVE, problem)
        refusal.raw_type = ""  # A retry decodes it, whatever its name.
        return FileRefusal(refusal, member.data)

    def _message(self, data: bytes, properties: dict[str, str], id: str) -> Checked | FileRefusal:
        if len(data) > self._max_bytes:
            return self.too_large(len(data), self._max_bytes)
        try:
            body, added = self._format.decode(data)
        except InvalidMessage as problem:
            return FileRefusal(problem, data, TOO_LARGE_FOLDER if problem.code == TOO_LARGE else MALFORMED_FOLDER)
        if len(body) > self._max_bytes:
            problem_as_xml = f"as XML it has {len(body):,} bytes, but the limit is {self._max_bytes:,}"
            return FileRefusal(InvalidMessage(TOO_LARGE, problem_as_xml), b"", TOO_LARGE_FOLDER)
        try:
            return self._ingress.check(self._queue, body, {**added, **properties}, id).without_content()
        except InvalidMessage as problem:
            return FileRefusal(problem, body, None if _is_well_formed(body) else MALFORMED_FOLDER)

    def _is_of_the_format(self, name: str) -> bool:
        return self._format.name == "binary" or name.lower().endswith(f".{self._format.extension}")

    def _is_named_as_data(self, member: str) -> bool:
        return self._is_of_the_format(member) or self.matches(member)

    def _is_archive(self, name: str, data: bytes) -> bool:
        return self._unpacks and archives.is_archive(name, data)

    def _member_names(self, name: str, archive: bytes) -> list[str]:
        """Reads the whole archive, and so raises `InvalidMessage` for any damage."""
        return [member.name for member in archives.unpack(name, archive, self._max_bytes)]


def _is_well_formed(body: bytes) -> bool:
    try:
        parse_message(body)
    except InvalidMessage:
        return False
    return True
