"""The limits that the operating system puts on a child, whatever its XSLT processor allows."""

import fcntl
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dqlang.xslt.protocol import MEMORY_BYTES

_MAX_FILE_BYTES = 256 * 1024**2
"""The only file that is open takes the processor's reports."""
_MAX_SECONDS = 10**8
_DESCRIPTORS = resource.getrlimit(resource.RLIMIT_NOFILE)


def end_with(pipe: int) -> None:
    """Has Linux kill the process when the pipe's other end is closed, whatever code it is running."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def isolate() -> None:
    """Takes the environment away, and limits the memory. It must precede the start of a processor."""
    tempfile.gettempdir()  # It remembers what the environment says.
    os.environ.clear()
    os.environ.update(TZ="UTC")
    time.tzset()
    os.chdir("/")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to all; the parent ends its rule first.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for limit, size in ((resource.RLIMIT_DATA, MEMORY_BYTES), (resource.RLIMIT_FSIZE, _MAX_FILE_BYTES)):
        with suppress(ValueError):  # The system's own limit is lower.
            resource.setrlimit(limit, (size, size))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@contextmanager
def confined(seconds: float) -> Iterator[None]:
    """The block can open no file and no socket. If it takes more CPU time, the process is killed."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, _DESCRIPTORS[1]))
    signal.setitimer(signal.ITIMER_PROF, min(seconds, _MAX_SECONDS))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_NOFILE, _DESCRIPTORS)


def has_grown_large() -> bool:
    """Whether the process holds half of the memory that it may take. `getrusage` would tell the parent's peak."""
    if sys.platform != "linux":
        return False
    resident_pages = int(Path("/proc/self/statm").read_bytes().split()[1])
    return resident_pages * resource.getpagesize() > MEMORY_BYTES // 2
