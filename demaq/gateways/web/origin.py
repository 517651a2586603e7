"""The address by which a caller knows this server."""

from functools import lru_cache
from urllib.parse import quote

from aiohttp import web


def origin_of(request: web.BaseRequest) -> str:
    """The scheme and the host for links back to this server. A proxy may have ended TLS."""
    return _origin("https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme, request.host)


@lru_cache(64)
def _origin(scheme: str, host: str) -> str:
    return f"{scheme}://{quote(host, safe=':[]', errors='replace')}"
