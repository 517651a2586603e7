"""What servers and clients share of sockets."""

import asyncio
import os
import ssl


def explain(error: BaseException) -> str:
    """The root cause, without the libraries' own words: these quote URLs, which may hold secrets."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}"
    if isinstance(error, TimeoutError | asyncio.CancelledError):
        return "no answer in time"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return f"the connection broke ({type(error).__name__})"
