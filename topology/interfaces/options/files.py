"""The options of `file` queues."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, OptionType, Resource
from topology.interfaces.options.file_or_text import FileOrText, PrivateKey, public_file
from topology.interfaces.options.formats import FormatOptions
from topology.interfaces.options.sftp_addresses import SftpAddress, is_remote, parse_sftp_address

_HOST_KEY = re.compile(r"\s(ssh|ecdsa|sk)-\S+\s+AAAA")
_URL = re.compile(r"\s*\w+://")
_LOCAL = re.compile(r"file:(?://(?=/))?(?!//)(.+)")
_XML_FILES = "*.[xX][mM][lL]"

FolderAddress = Path | SftpAddress


def _folder(text: str) -> FolderAddress:
    if not text:
        raise BadValue("is empty")
    return parse_sftp_address(text) if is_remote(text) or _URL.match(text) else Path(text)


def _archive(text: str) -> FolderAddress | str:
    """A plain path stays text, since the folder decides on which machine it is."""
    if local := _LOCAL.fullmatch(text):
        return Path(local[1])
    return text if isinstance(address := _folder(text), Path) else address


def _archive_address(folder: FolderAddress, archive: FolderAddress | str | None) -> FolderAddress | None:
    if isinstance(archive, str):
        return folder.joined(archive) if isinstance(folder, SftpAddress) else Path(archive)
    return archive


def _check_known_hosts(content: bytes) -> None:
    if not _HOST_KEY.search(content.decode(errors="replace")):
        raise BadValue("holds no host key; it takes the lines that `ssh-keyscan` prints")


_KNOWN_HOSTS = replace(public_file(lambda text: bool(_HOST_KEY.search(text)), _check_known_hosts), empty_is_absent=True)


def _needs_login(folder: FolderAddress, key: FileOrText | None, password: str) -> str | None:
    is_missing = isinstance(folder, SftpAddress) and not (key or password)
    return "is on an SFTP server, and so needs the option `key` or `password`" if is_missing else None


def _needs_host_key(folder: FolderAddress, known_hosts: FileOrText | None) -> str | None:
    if isinstance(folder, Path) or known_hosts:
        return None
    command = f"`ssh-keyscan -p {folder.port} {folder.host}`"
    return f"is on an SFTP server, and so needs the option `known-hosts` with its host key, which {command} prints"


def _archive_is_in_reach(folder: FolderAddress, archive: FolderAddress | str | None) -> str | None:
    archive = _archive_address(folder, archive)
    if archive == folder:
        return "must differ from its folder"
    if isinstance(archive, SftpAddress) and (isinstance(folder, Path) or folder.account != archive.account):
        return "must be local, or have the same user, host and port as its folder"
    return None


class FolderOptions(FormatOptions):
    """The options that incoming and outgoing `file` queues share. A local folder ignores those for logging in."""

    folder: Annotated[FolderAddress, OptionType(_folder, resource=Resource.FOLDER)]
    key: PrivateKey = None
    password: types.Password = ""
    known_hosts: Annotated[FileOrText | None, _KNOWN_HOSTS] = None

    constraints: ClassVar[Any] = (Constraint("folder", _needs_login), Constraint("folder", _needs_host_key))


class FileOutOptions(FolderOptions):
    """The options of an outgoing `file` queue."""

    pack: Annotated[str | None, types.one_of({"gzip": "gz", "zip": "zip"})] = None
    """The extension of the archive that each file is put into."""


class FileInOptions(FolderOptions):
    """The options of an incoming `file` queue. The gateway chooses the times that are absent by folder and format."""

    pattern: types.Text = _XML_FILES
    unpack: types.YesOrNo = False
    archive: Annotated[FolderAddress | str | None, OptionType(_archive)] = None
    every: types.OptionalSeconds = None
    settle: types.OptionalSeconds = None

    constraints = (Constraint("archive", _archive_is_in_reach),)

    @property
    def archive_address(self) -> FolderAddress | None:
        return _archive_address(self.folder, self.archive)

    @property
    def own_pattern(self) -> str | None:
        """The pattern, unless it is the default, which other formats and `unpack` change."""
        return None if self.pattern == _XML_FILES else self.pattern
