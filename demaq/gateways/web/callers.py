"""What a request tells of its caller: the token that it has, and the address by which it knows this server."""

import hmac
from functools import lru_cache
from urllib.parse import quote

from aiohttp import hdrs, web


def has_bearer_token(request: web.BaseRequest, token: str) -> bool:
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())


def origin_of(request: web.BaseRequest) -> str:
    """The scheme and the host for links back to this server. A proxy may have ended TLS."""
    return _origin("https" if request.headers.get("X-Forwarded-Proto") == "https" else request.scheme, request.host)


@lru_cache(64)
def _origin(scheme: str, host: str) -> str:
    return f"{scheme}://{quote(host, safe=':[]', errors='replace')}"
