"""Chooses the XSLT processor for a stylesheet, has a child process run it, and reports its failures."""

import importlib.util
import logging
from functools import cache

from dqlang.errors import W3C_ERRORS, Position, XQueryError
from dqlang.files.stylesheets import Stylesheet
from dqlang.limits import QUERY_SECONDS, out_of_time
from dqlang.limits.time_limit import WATCHDOG
from dqlang.xslt import processes
from dqlang.xslt.protocol import NO_PROCESSOR, ChildRequest, ChildResponse, Engine, Failure, Invocation

_log = logging.getLogger("dqlang.trace")


def engine_for(stylesheet: Stylesheet) -> Engine:
    return Engine.SAXON if stylesheet.version >= 2 else Engine.LIBXSLT


def require_engine(engine: Engine) -> None:
    if engine is Engine.SAXON and not _has_saxon():
        raise XQueryError(NO_PROCESSOR, "XSLT 2.0 and 3.0 need Saxon; install it with: pip install 'demaq[xslt]'")


def compile_stylesheet(stylesheet: Stylesheet) -> None:
    """Raises the stylesheet's first static error."""
    _ask(engine_for(stylesheet), stylesheet, ChildRequest(stylesheet.digest, None, 0))


def run(engine: Engine, stylesheet: Stylesheet, invocation: Invocation, *, is_loaded: bool) -> ChildResponse:
    """The time that the child takes counts towards the running rule's. A loaded stylesheet is one of a file."""
    seconds = WATCHDOG.local.thread.seconds_left()
    if seconds is not None and seconds <= 0:
        raise out_of_time()
    is_compiling_timed = not is_loaded or bool(invocation.static_params)
    request = ChildRequest(stylesheet.digest, invocation, seconds or QUERY_SECONDS, is_compiling_timed)
    return _ask(engine, stylesheet, request)


def _ask(engine: Engine, stylesheet: Stylesheet, request: ChildRequest) -> ChildResponse:
    require_engine(engine)
    response = processes.ask(engine, request, stylesheet.sources)
    WATCHDOG.local.thread.charge(response.seconds)
    for message in response.messages:
        _log.warning("xsl:message: %r", message)
    if response.failure:
        raise _error(response.failure, stylesheet, is_static=request.invocation is None)
    return response


def _error(failure: Failure, stylesheet: Stylesheet, *, is_static: bool) -> XQueryError:
    """A static error points into the stylesheet. A dynamic one points at the call, and names the stylesheet's line."""
    origin = stylesheet.origins.get(failure.uri or "")
    line = origin.lines.get(failure.line or 0) if origin else None
    file = (origin or stylesheet.origins[stylesheet.sources.principal]).file
    position = Position(file, line or 1, 1)
    if is_static and line:
        return XQueryError(failure.code, failure.description, position)
    place = position.short.rsplit(":", 1 if line else 2)[0]
    namespace, prefix = (W3C_ERRORS, "err") if failure.namespace is None else (failure.namespace, "")
    return XQueryError(failure.code, f"{place}: {failure.description}", namespace=namespace, prefix=prefix)


@cache
def _has_saxon() -> bool:
    return importlib.util.find_spec("saxonche") is not None
