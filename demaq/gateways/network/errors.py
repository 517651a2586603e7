"""Describes network errors without quoting a URL."""

import asyncio
import os
import ssl


def explain(error: BaseException) -> str:
    """Describes the root cause without the library's message, which may quote a URL with a secret."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}"
    if isinstance(error, TimeoutError | asyncio.CancelledError):
        return "no answer in time"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return f"the connection broke ({type(error).__name__})"
