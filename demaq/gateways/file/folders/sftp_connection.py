"""One kept SFTP connection, which lives on the event loop and serves blocking calls from threads."""

import asyncio
import errno
import math
import os
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

import asyncssh

from demaq.gateways.file.folders.sftp_login import SftpLogin
from demaq.gateways.network.errors import explain
from topology.interfaces.description import BadValue

CALL_SECONDS = 60.0
PAUSES = (1.0, 30.0)
"""The first and the longest pause after a failed connection, in seconds."""
LOGIN_PAUSES = (60.0, 900.0)
"""The same after a refused login. Servers lock an account, or ban an address, after a few of those."""

_ERRNOS = {
    asyncssh.FX_NO_SUCH_FILE: errno.ENOENT,
    asyncssh.FX_NO_SUCH_PATH: errno.ENOENT,
    asyncssh.FX_PERMISSION_DENIED: errno.EACCES,
    asyncssh.FX_BAD_MESSAGE: errno.EINVAL,  # OpenSSH's answer to a name that is too long.
    asyncssh.FX_OP_UNSUPPORTED: errno.ENOTSUP,
}
_CONNECTION_CODES = (asyncssh.FX_NO_CONNECTION, asyncssh.FX_CONNECTION_LOST)

_Result = TypeVar("_Result")


class SftpConnection:
    """An SFTP connection opens on demand. After a failure, calls fail at once until a growing pause has passed."""

    def __init__(self, login: SftpLogin) -> None:
        self._login = login
        self._loop: asyncio.AbstractEventLoop | None = None
        self._ssh: asyncssh.SSHClientConnection | None = None
        self._sftp: asyncssh.SFTPClient | None = None
        self._deadline: asyncio.Timeout | None = None
        self._problem, self._pause, self._retry_at = "", 0.0, -math.inf

    def attach(self) -> None:
        """Chooses the running event loop for all calls."""
        self._loop = asyncio.get_running_loop()

    def call(self, request: Callable[[asyncssh.SFTPClient], Awaitable[_Result]]) -> _Result:
        """Takes one call at a time. Raises `ConnectionError`, or another `OSError` if the server refuses it."""
        assert self._loop
        return asyncio.run_coroutine_threadsafe(self._call(request), self._loop).result()

    def disconnect(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)
        if self._ssh:
            self._ssh.abort()
        self._ssh = self._sftp = None
        if monotonic() >= self._retry_at:  # Work that is being stopped must not connect again.
            self._problem, self._retry_at = "the connection has been closed", monotonic() + PAUSES[0]

    async def _call(self, request: Callable[[asyncssh.SFTPClient], Awaitable[_Result]]) -> _Result:
        if monotonic() < self._retry_at:
            raise ConnectionError(errno.ENOTCONN, self._problem)
        # A cancelled request may still wait for the server in its cleanup, so the connection ends with the time.
        expiry = asyncio.get_running_loop().call_later(CALL_SECONDS, self.disconnect)
        try:
            async with asyncio.timeout(None) as self._deadline:
                return await request(await self._client())
        except (OSError, EOFError, ValueError, asyncssh.Error, BadValue) as error:
            is_late, self._deadline = monotonic() >= expiry.when(), None
            if isinstance(error, asyncssh.SFTPError) and error.code not in _CONNECTION_CODES and self._is_open:
                number = _ERRNOS.get(error.code, errno.EIO)
                raise OSError(number, f"the server says {error.reason[:200] or os.strerror(number)!r}") from None
            raise self._failed(TimeoutError() if is_late else error) from None
        finally:
            self._deadline = None
            expiry.cancel()

    @property
    def _is_open(self) -> bool:
        return bool(self._sftp and self._ssh and not self._ssh.is_closed())

    async def _client(self) -> asyncssh.SFTPClient:
        if not (self._sftp and self._is_open):
            self._sftp = None
            self._ssh = await self._login.connect()
            self._sftp = await self._ssh.start_sftp_client(path_errors="surrogateescape")
            self._pause = 0
        return self._sftp

    def _failed(self, error: Exception) -> ConnectionError:
        self.disconnect()
        first, longest = LOGIN_PAUSES if isinstance(error, asyncssh.PermissionDenied) else PAUSES
        self._pause = min(max(2 * self._pause, first), longest)
        self._problem, self._retry_at = self._explain(error), monotonic() + self._pause
        return ConnectionError(errno.ENOTCONN, self._problem)

    def _explain(self, error: Exception) -> str:
        address = self._login.address
        match error:
            case asyncssh.HostKeyNotVerifiable() | asyncssh.KeyExchangeFailed() if "host key" in error.reason.lower():
                return (
                    "the server's host key is not among the known-hosts, or has changed; "
                    f"`ssh-keyscan -p {address.port} {address.host}` prints it, which you should verify with its owner"
                )
            case asyncssh.PermissionDenied():
                return "the server refuses the login"
            case asyncssh.Error():
                return f"the SSH connection has failed: {error.reason[:200]!r}"
            case BadValue():
                return f"the option key or known-hosts {error}"
        return explain(error)
