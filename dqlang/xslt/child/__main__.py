"""Answers the requests on standard input until it ends. The arguments are the engine and the lifeline's descriptor."""

import importlib
import os
import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

import msgspec

from dqlang.files.stylesheets import Sources
from dqlang.xslt.child import confinement
from dqlang.xslt.child.processor import StylesheetError, StylesheetRunner
from dqlang.xslt.protocol import (
    COMPILE_SECONDS,
    EXHAUSTED,
    MEMORY_BYTES,
    ChildRequest,
    ChildResponse,
    Failure,
    receive,
    send,
)

_KEPT_STYLESHEETS = 64


class _Responder:
    def __init__(self, set_up: Callable[[Sources], StylesheetRunner]) -> None:
        self._set_up = set_up
        self._runners = OrderedDict[str, StylesheetRunner]()
        """By digest, the one that ran last at the end."""

    def respond(self, request: ChildRequest) -> ChildResponse:
        if request.sources:
            self._runners[request.digest] = self._set_up(request.sources)
            if len(self._runners) > _KEPT_STYLESHEETS:
                self._runners.popitem(last=False)
            return ChildResponse()
        if request.digest not in self._runners:
            return ChildResponse(needs_sources=True)
        self._runners.move_to_end(request.digest)
        response = _response(self._runners[request.digest], request)
        response.is_last |= confinement.has_grown_large()
        return response


def _response(runner: StylesheetRunner, request: ChildRequest) -> ChildResponse:
    """Compiling a file takes none of the rule's time, so that a rule does not fail just because a child is new."""
    started, response = None, ChildResponse()
    try:
        if not request.is_compiling_timed:
            with confinement.confined(COMPILE_SECONDS):
                runner.compile(request.invocation)
        if request.invocation:
            started = time.process_time()
            with confinement.confined(request.seconds):
                runner.compile(request.invocation)
                response = runner.run(request.invocation)
    except StylesheetError as error:
        response = error.response
    except MemoryError:
        problem = f"the stylesheet needs over {MEMORY_BYTES >> 30} GiB of memory"
        response = ChildResponse(failure=Failure(EXHAUSTED, problem), is_last=True)
    response.seconds = 0 if started is None else time.process_time() - started
    return response


def main(engine: str, lifeline: int) -> None:
    confinement.end_with(lifeline)
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A processor may print.
    confinement.isolate()
    responder = _Responder(importlib.import_module(f"{__package__}.{engine}").set_up)
    with suppress(EOFError, BrokenPipeError), responses:
        while True:
            send(responses, responder.respond(msgspec.msgpack.decode(receive(sys.stdin.buffer), type=ChildRequest)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
