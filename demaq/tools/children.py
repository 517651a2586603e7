"""Child processes that never outlive this one."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

_GRACE_SECONDS = 20


class Child:
    """A process in a session of its own, so that Ctrl-C reaches only the parent, which stops its children in order."""

    def __init__(
        self, command: Sequence[str], output: IO[bytes] | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
        )
        # Only this process holds the guard's input open, so `read` returns when it dies, even by SIGKILL.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -KILL {self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def pause(self) -> None:
        """Returns when all its threads stand still, which on a busy machine is well after the signal."""
        self.process.send_signal(signal.SIGSTOP)
        with suppress(ChildProcessError):  # It has ended.
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        """Asks it to end, and kills it if it does not."""
        self.process.terminate()
        try:
            self.process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        with self._guard:
            self._guard.kill()
        self.process.wait()
