"""Logs in to an SFTP server with a queue's options, and with nothing from the machine's own SSH setup."""

import getpass
import os
from pathlib import Path
from typing import NamedTuple

import asyncssh

from topology.interfaces.description import BadValue
from topology.interfaces.options.file_or_text import FileOrText
from topology.interfaces.options.sftp_addresses import SftpAddress

_KEEPALIVE_SECONDS = 30


class SftpLogin(NamedTuple):
    """An SFTP login reads its files at each connection, so that a renewed key needs no restart."""

    address: SftpAddress
    known_hosts: FileOrText
    key: FileOrText | None
    password: str
    base: Path

    def __repr__(self) -> str:
        return f"SftpLogin({self.address})"

    def host_keys(self) -> asyncssh.SSHKnownHosts:
        """Raises `BadValue`."""
        try:
            return asyncssh.import_known_hosts(self.known_hosts.read(self.base).decode("utf-8-sig"))
        except ValueError:
            raise BadValue("has a line that is no host key as `ssh-keyscan` prints it") from None

    def credentials(self) -> tuple[list[asyncssh.SSHKey] | None, str | None]:
        """The keys and the password for the server. An encrypted key uses the password up. Raises `BadValue`."""
        if self.key is None:
            return None, self.password
        content = self.key.read(self.base)
        try:
            return [asyncssh.import_private_key(content)], self.password or None
        except ValueError:
            try:
                return [asyncssh.import_private_key(content, self.password or None)], None
            except ValueError as error:
                raise BadValue(f"cannot be read as a private key: {error}") from None

    async def connect(self) -> asyncssh.SSHClientConnection:
        _require_local_user()
        keys, password = self.credentials()
        return await asyncssh.connect(
            self.address.host,
            self.address.port,
            username=self.address.user,
            known_hosts=self.host_keys(),
            client_keys=keys,
            password=password,
            config=None,
            agent_path=None,
            gss_host=None,
            host_based_auth=False,
            x509_trusted_certs=None,
            x509_trusted_cert_paths=[],
            keepalive_interval=_KEEPALIVE_SECONDS,
            utf8_decode_errors="replace",
        )


def _require_local_user() -> None:
    """asyncssh insists on a local user name, which the user of a container often lacks."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["LOGNAME"] = "demaq"
