"""The child processes that run stylesheets. A thread takes an idle one, or starts another."""

import atexit
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from dqlang.errors import XQueryError
from dqlang.files.stylesheets import Sources
from dqlang.xslt.protocol import (
    EXHAUSTED,
    MEMORY_BYTES,
    NO_PROCESSOR,
    ChildRequest,
    ChildResponse,
    Engine,
    receive,
    send,
)

_decode = msgspec.msgpack.Decoder(ChildResponse).decode
_idle = defaultdict[Engine, list["_ChildProcess"]](list)


def ask(engine: Engine, request: ChildRequest, sources: Sources) -> ChildResponse:
    """Raises `XQueryError` if the child ends before it has answered."""
    child = _take(engine)
    try:
        response = child.ask(request)
        if response.needs_sources:
            response = child.ask(replace(request, sources=sources))
    except BaseException:
        child.stop()
        raise
    if response.is_last:
        child.stop()
    else:
        _idle[engine].append(child)
    return response


class _ChildProcess:
    """A child ends when its input does, or when it has used up its CPU time. So it cannot outlive a killed parent."""

    def __init__(self, engine: Engine) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dqlang.xslt.child", engine],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C lets the running rule finish.
            )
        except OSError as error:
            raise XQueryError(NO_PROCESSOR, f"cannot start the XSLT processor: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._responses = self._process.stdin, self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: ChildRequest) -> ChildResponse:
        try:
            send(self._requests, request)
            return _decode(receive(self._responses))
        except (EOFError, BrokenPipeError):
            raise _cause_of_end(self._process.wait()) from None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.close_pipes()

    def close_pipes(self) -> None:
        self._responses.close()
        with suppress(BrokenPipeError):
            self._requests.close()


def _take(engine: Engine) -> _ChildProcess:
    with suppress(IndexError):
        while not (child := _idle[engine].pop()).is_alive:
            child.stop()
        return child
    return _ChildProcess(engine)


def _cause_of_end(status: int) -> XQueryError:
    if status == -signal.SIGPROF:
        return XQueryError("DQLM0001", "the stylesheet has used up the limit of CPU time")
    problem = f"the XSLT processor has ended with the status {status}"
    return XQueryError(EXHAUSTED, f"{problem}, as it does if it needs over {MEMORY_BYTES >> 30} GiB of memory")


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
