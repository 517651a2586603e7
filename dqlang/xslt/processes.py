"""The child processes that run stylesheets. A thread takes an idle one, or starts another."""

import atexit
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from typing import IO

import msgspec

from dqlang.errors import Error, ProcessorUnavailable, XQueryError
from dqlang.files.stylesheets import Sources
from dqlang.xslt.protocol import EXHAUSTED, MEMORY_BYTES, ChildRequest, ChildResponse, Engine, receive, send

_ATTEMPTS = 3
"""A transformation has no effects, so it is repeated if its child is killed. So many kills blame the stylesheet."""
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGSEGV)
"""These signals come from the processor itself, which would do the same again."""
_decode = msgspec.msgpack.Decoder(ChildResponse).decode
_idle = defaultdict[Engine, list["_ChildProcess"]](list)


def ask(engine: Engine, request: ChildRequest, sources: Sources) -> ChildResponse:
    """Raises `XQueryError` if the request is too much for a child, and `ProcessorUnavailable` if none starts."""
    for attempt in range(_ATTEMPTS):
        child = _ChildProcess(engine) if attempt else _take(engine)
        try:
            response = child.ask(request, sources)
        except (EOFError, BrokenPipeError):
            if (status := child.wait()) == -signal.SIGPROF:
                raise XQueryError("DQLM0001", "the stylesheet has used up the limit of CPU time") from None
            if child.is_ready and (status > 0 or -status in _CRASHES):
                break
            continue
        except BaseException:
            child.stop()
            raise
        if response.is_last:
            child.stop()
        else:
            _idle[engine].append(child)
        return response
    raise _cause_of_end(status, child.is_ready)


class _ChildProcess:
    """A child ends when its pipes close, so a killed parent leaves none behind.

    It has a process group of its own, so that Ctrl-C lets the running rule finish.
    """

    def __init__(self, engine: Engine) -> None:
        try:
            self._process, self._lifeline = _started(engine)
        except OSError as error:
            raise ProcessorUnavailable(f"cannot start the XSLT processor: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._responses = self._process.stdin, self._process.stdout
        self.is_ready = False
        """Whether it has ever set up a stylesheet, which shows that the machine lets it work."""

    def ask(self, request: ChildRequest, sources: Sources) -> ChildResponse:
        """Raises `EOFError` or `BrokenPipeError` if the child ends."""
        if (response := self._exchange(request)).needs_sources:
            self._exchange(ChildRequest(request.digest, None, 0, sources=sources))
            self.is_ready = True
            response = self._exchange(request)
        return response

    def _exchange(self, request: ChildRequest) -> ChildResponse:
        send(self._requests, request)
        return _decode(receive(self._responses))

    def wait(self) -> int:
        """The exit status."""
        status = self._process.wait()
        self.close_pipes()
        return status

    def stop(self) -> None:
        self._process.kill()
        self.wait()

    def close_pipes(self) -> None:
        self._lifeline.close()
        self._responses.close()
        with suppress(BrokenPipeError):
            self._requests.close()


def _started(engine: Engine) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    """A child and its lifeline: a pipe that carries nothing, and whose end kills even a busy child."""
    childs_end, own_end = os.pipe()
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dqlang.xslt.child", engine, str(childs_end)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[childs_end],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            process_group=0,
        )
    except OSError:
        os.close(own_end)
        raise
    finally:
        os.close(childs_end)
    return process, os.fdopen(own_end, "wb")


def _take(engine: Engine) -> _ChildProcess:
    with suppress(IndexError):
        return _idle[engine].pop()
    return _ChildProcess(engine)


def _cause_of_end(status: int, was_ready: bool) -> Error:
    if not was_ready:
        return ProcessorUnavailable(f"cannot start the XSLT processor: it ends with the status {status}")
    problem = f"the XSLT processor has ended with the status {status}"
    return XQueryError(EXHAUSTED, f"{problem}; it may need more memory than {MEMORY_BYTES >> 30} GiB, or than is free")


@atexit.register
def _stop_idle() -> None:
    while _idle:
        for child in _idle.popitem()[1]:
            child.stop()


def _disown_idle() -> None:
    """A fork must not share its parent's children."""
    while _idle:
        for child in _idle.popitem()[1]:
            child.close_pipes()


os.register_at_fork(after_in_child=_disown_idle)
