"""Chooses the proxy for an address, and tells a proxy's own responses from those that it passes on."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from aiohttp import hdrs
from yarl import URL

from dqlang.errors import Error
from topology.interfaces.description import BadValue
from topology.interfaces.option_types import is_loopback
from topology.interfaces.options.clients import parse_proxy


def proxy_from_environment(url: URL) -> URL | None:
    """Follows `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. aiohttp's `trust_env` would also send `.netrc`'s logins."""
    settings, host = getproxies_environment(), url.raw_host or ""
    if url.scheme not in settings or _is_exempt(url, settings):
        return None
    try:
        proxy = parse_proxy(settings[url.scheme])
    except BadValue as problem:
        raise Error(f"{url.scheme.upper()}_PROXY {problem}") from None
    # To another machine, a loopback address means that machine. It would also see credentials that need no TLS here.
    return None if is_loopback(host) and not is_loopback(proxy.host or "") else proxy


def _is_exempt(url: URL, settings: Mapping[str, str]) -> bool:
    """urllib matches names and ports, and neither networks such as 10.0.0.0/8 nor domains written as `*.example`."""
    entries = settings.get("no", "").replace("*.", ".")
    for entry in entries.split(","):
        with suppress(ValueError):
            if ip_address(url.host or "") in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(f"{url.host_subcomponent}:{url.port}", {"no": entries}))


def is_from_proxy(status: int, headers: Mapping[str, str]) -> bool:
    """Whether a proxy has made this response to a request without TLS. Only RFC 9209 gives it a standard mark."""
    is_marked = (
        hdrs.PROXY_AUTHENTICATE in headers
        or "error=" in headers.get("Proxy-Status", "")
        or "X-Squid-Error" in headers
        or headers.get(hdrs.SERVER, "").startswith("tinyproxy")
    )
    return status == 407 or (status >= 400 and is_marked)
