"""Inflates an HTTP body within a limit. aiohttp's own inflating passes a gzip stream that is cut short."""

import gzip
import zlib
from typing import IO

ENCODINGS = ("gzip", "deflate")


class BrokenCompression(Exception):
    """The body is cut short or wrongly compressed."""


def inflated(file: IO[bytes], encoding: str, limit: int) -> bytes | None:
    """The file's inflated content, or `None` as soon as it passes the limit. Other encodings are left as they are."""
    file.seek(0)
    try:
        if encoding == "gzip":
            with gzip.GzipFile(fileobj=file, mode="rb") as stream:
                body = stream.read(limit + 1)
        else:
            body = _undeflated(file.read(), limit) if encoding == "deflate" else file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BrokenCompression from None
    return body if len(body) <= limit else None


def _undeflated(data: bytes, limit: int) -> bytes:
    """Some programs leave out zlib's header, which starts with the method 8."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS if data and data[0] & 15 == 8 else -zlib.MAX_WBITS)
    body = inflater.decompress(data, limit + 1)
    if len(body) <= limit and (inflater.unused_data or not inflater.eof):
        raise EOFError
    return body
