"""SFTP servers on loopback: OpenSSH's own, and one with a password that behaves like a strict partner's."""

import asyncio
import getpass
import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import asyncssh

from demaq.tools.broker import free_port, is_listening
from tests.support.requirements import unavailable
from tests.support.waiting import eventually

SSHD = Path("/usr/sbin/sshd")
PASSWORD = "pa55-w0rd-of-ann"


def new_key():
    return asyncssh.generate_private_key("ssh-ed25519")


def known_host(port, key):
    return f"[127.0.0.1]:{port} {key.export_public_key().decode()}"


class OpenSsh:
    """Lets the present user in with `key`. It has its own configuration, host key and port."""

    def __init__(self, folder):
        self.port, self.key, self.known_hosts = free_port(), folder / "key", folder / "known_hosts"
        self._folder = folder
        host_key, user_key = new_key(), new_key()
        for key, file in ((host_key, folder / "host_key"), (user_key, self.key)):
            key.write_private_key(file)
            file.chmod(0o600)
        user_key.write_public_key(folder / "authorized_keys")
        self.known_hosts.write_text(known_host(self.port, host_key))
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host_key
            AuthorizedKeysFile {folder}/authorized_keys
            AuthenticationMethods publickey
            PidFile none
            StrictModes no
            DisableForwarding yes
            Subsystem sftp internal-sftp
            ForceCommand internal-sftp
        """)

    def url(self, path):
        return f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}{path}"

    def options(self, path):
        return f'folder "{self.url(path)}" key "{self.key}" known-hosts "{self.known_hosts}"'

    @contextmanager
    def running(self):
        if not SSHD.exists():
            unavailable("OpenSSH's server is not installed")
        if os.geteuid() == 0:  # As root, sshd needs the folder that its service would make.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        log = self._folder / "sshd.log"
        with subprocess.Popen([SSHD, "-D", "-f", self._folder / "sshd_config", "-E", log]) as process:
            try:
                eventually(lambda: is_listening(self.port) or process.poll() is not None)
                assert process.poll() is None, log.read_text()
                yield self
            finally:
                process.terminate()


class StrictServer:
    """Serves `root` to ann, without subfolders. `drops` lists the requests after which it hangs up, once each."""

    def __init__(self, root):
        self.root, self.port, self.host_key = root, free_port(), new_key()
        self.logins, self.drops, self.stalls = [], [], []

    def options(self, path="/", password=PASSWORD, host_key=None):
        line = known_host(self.port, host_key or self.host_key).strip()
        return f'folder "sftp://ann@127.0.0.1:{self.port}{path}" password "{password}" known-hosts "{line}"'

    @contextmanager
    def running(self):
        started = threading.Event()

        async def serve():
            self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
            async with asyncssh.listen(
                "127.0.0.1",
                self.port,
                server_host_keys=[self.host_key],
                server_factory=lambda: _Login(self),
                sftp_factory=lambda channel: _Files(channel, self),
            ):
                started.set()
                await self._stopping.wait()

        thread = threading.Thread(target=asyncio.run, args=[serve()])
        thread.start()
        assert started.wait(90)
        try:
            yield self
        finally:
            self._loop.call_soon_threadsafe(self._stopping.set)
            thread.join()


class _Login(asyncssh.SSHServer):
    def __init__(self, server):
        self._server = server

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self._server.logins.append(password)
        return (username, password) == ("ann", PASSWORD)


class _Files(asyncssh.SFTPServer):
    def __init__(self, channel, server):
        super().__init__(channel, chroot=os.fsencode(server.root))
        self._server = server

    def mkdir(self, path, attrs):
        raise asyncssh.SFTPPermissionDenied("no folders")

    def posix_rename(self, oldpath, newpath):
        raise asyncssh.SFTPOpUnsupported("no extensions")

    def fsync(self, file_obj):
        raise asyncssh.SFTPOpUnsupported("no extensions")

    def rename(self, oldpath, newpath):
        super().rename(oldpath, newpath)
        self._may_drop("rename")

    def remove(self, path):
        self._may_drop("remove")
        super().remove(path)

    async def write(self, file_obj, offset, data):
        if self._server.stalls:
            self._server.stalls.pop()
            await self.connection.wait_closed()
        self._may_drop("write")
        return super().write(file_obj, offset, data)

    def _may_drop(self, request):
        if self._server.drops[:1] == [request]:
            del self._server.drops[0]
            self.connection.abort()
            raise asyncssh.SFTPFailure("hung up")
