"""The addresses of folders on SFTP servers."""

import posixpath
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from topology.interfaces.description import BadValue

SSH_PORT = 22


class SftpAddress(NamedTuple):
    """An SFTP address names a folder on a server, and the user who logs in. It holds no secret."""

    user: str
    host: str
    port: int
    path: str
    """A relative one starts in the user's home."""

    @property
    def account(self) -> tuple[str, str, int]:
        return self.user, self.host, self.port

    def joined(self, path: str) -> "SftpAddress":
        """The address of a path on the same server. A relative one starts in this folder, and `~/` in the home."""
        path = f".{path[1:]}" if f"{path}/".startswith("~/") else posixpath.join(self.path, path)
        return self._replace(path=posixpath.normpath(path))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"sftp://{self.user}@{host}:{self.port}{posixpath.join('/~', self.path)}"


def is_remote(folder: str) -> bool:
    return folder.strip().lower().startswith("sftp:")


def parse_sftp_address(text: str) -> SftpAddress:
    """Raises `BadValue`, which quotes nothing: a mistyped address may hold a password."""
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if url.password is not None:
            raise BadValue("must not hold a password; give it as the option `password`")
        if is_remote(text) and url.username and url.hostname and url.port != 0 and not (url.query or url.fragment):
            path = unquote(url.path)
            path = f".{path[2:]}" if not path or f"{path}/".startswith("/~/") else f"/{path.lstrip('/')}"
            return SftpAddress(unquote(url.username), url.hostname, url.port or SSH_PORT, posixpath.normpath(path))
    raise BadValue("takes a path, or an address such as sftp://USER@HOST:PORT/PATH without a query")
