"""The options of every queue for which a gateway is an HTTP client: the address, the login, TLS and the proxy."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, Options, OptionType, Secrecy
from topology.interfaces.options.file_or_text import Certificates, FileOrText, PrivateKey

if TYPE_CHECKING:
    from yarl import URL

_ADVICE = 'use https://, or say `tls "off"` if the network can be trusted'
_RESERVED_HEADERS = re.compile(
    "authorization|cookie|host|proxy-.*"
    "|content-length|content-encoding|transfer-encoding|accept-encoding|connection|keep-alive|te|trailer|upgrade|expect",
    re.IGNORECASE,
)


def is_reserved_header(name: str) -> bool:
    """Whether a header carries a credential, the host or a proxy's setting, or frames the request."""
    return bool(_RESERVED_HEADERS.fullmatch(name))


def _token_header(text: str) -> str:
    name = text.strip()
    if not re.fullmatch("[A-Za-z0-9_-]+", name) or (is_reserved_header(name) and name.lower() != "authorization"):
        raise BadValue('takes the name of a header that does not frame the request, such as "X-Api-Key"')
    return name


def parse_proxy(text: str) -> "URL":
    """An address without a scheme is an `http://` one, as is usual in `HTTP_PROXY`. Raises `BadValue`."""
    proxy = types.parse_url(text if "://" in text else f"http://{text.strip()}")
    if proxy.raw_path_qs != "/":
        raise BadValue('must be an address without a path, such as "http://proxy.example:3128"')
    return proxy


def _proxy(text: str) -> "URL | Literal[False]":
    return False if text.strip() == "off" else parse_proxy(text)


def _user(text: str) -> str:
    if ":" in text or not text.isprintable():
        raise BadValue("cannot hold a colon or a control character")
    return text


def _token_endpoint(text: str) -> "URL":
    if _has_login(url := types.parse_url(text)):
        raise BadValue("cannot hold a login; give that as client-id and client-secret")
    return url


def _has_login(url: "URL") -> bool:
    return bool(url.user or url.password)


def _logins(url: "URL", token: str | None, user: str | None, oauth_url: "URL | None") -> dict[str, str]:
    """The options that give a login, each with the words for what it sends."""
    basic = "its user name and password"
    given = {
        "url": _has_login(url) and basic,
        "token": token and "its token",
        "user": user and basic,
        "oauth-url": oauth_url and "its access token",
    }
    return {option: words for option, words in given.items() if words}


def _token_alone(url: "URL", token: str | None) -> str | None:
    return "cannot go together with a user name in the url" if token and _has_login(url) else None


def _user_alone(url: "URL", token: str | None, user: str | None) -> str | None:
    return _token_alone(url, user) or ("cannot go together with a token" if user and token else None)


def _oauth_alone(url: "URL", token: str | None, user: str | None, oauth_url: "URL | None") -> str | None:
    is_mixed = oauth_url and _logins(url, token, user, None)
    return "cannot go together with a token, a user, or a user name in the url" if is_mixed else None


def _oauth_needs_client(
    oauth_url: "URL | None", client_id: str | None, client_secret: str, cert: FileOrText | None
) -> str | None:
    is_incomplete = oauth_url and not (client_id and (client_secret or cert))
    return "needs a client-id, and a client-secret or a cert" if is_incomplete else None


def _exposure(url: "URL", proxy: "URL | Literal[False] | None") -> str | None:
    """The way on which a request to this address would leave this machine without TLS."""
    if url.scheme == "https":
        return None
    if not types.is_loopback(url.host or ""):
        return "to another machine without TLS"
    return (
        "through a proxy on another machine without TLS" if proxy and not types.is_loopback(proxy.host or "") else None
    )


def _login_needs_tls(
    url: "URL",
    token: str | None,
    user: str | None,
    oauth_url: "URL | None",
    proxy: "URL | Literal[False] | None",
    tls: bool,
) -> str | None:
    secret, way = next(iter(_logins(url, token, user, oauth_url).values()), None), _exposure(url, proxy)
    return f"would send {secret} {way}; {_ADVICE}" if tls and secret and way else None


def _client_needs_tls(oauth_url: "URL | None", proxy: "URL | Literal[False] | None", tls: bool) -> str | None:
    way = oauth_url and _exposure(oauth_url, proxy)
    return f"would send the client's credentials {way}; {_ADVICE}" if tls and way else None


def _needs(option: str, value: object, other: object) -> str | None:
    return f"needs the option {option}" if value and not other else None


class ClientOptions(Options):
    """The options that say how a gateway reaches a remote system over HTTP, and logs in there."""

    url: types.WebAddress
    token: types.Token = None
    token_header: Annotated[str | None, OptionType(_token_header)] = None
    """The header whose whole value is the token, in place of `Authorization: Bearer`."""
    user: Annotated[str | None, OptionType(_user)] = None
    password: types.Password = ""
    oauth_url: Annotated["URL | None", OptionType(_token_endpoint, secrecy=Secrecy.CREDENTIALS)] = None
    client_id: types.OptionalText = None
    client_secret: types.Password = ""
    scope: types.OptionalText = None
    tls: types.Switch = True
    """Whether credentials may go to another machine over TLS only."""
    cert: Certificates = None
    key: PrivateKey = None
    ca: Certificates = None
    proxy: Annotated["URL | Literal[False] | None", OptionType(_proxy, secrecy=Secrecy.CREDENTIALS)] = None
    """`False` for no proxy, and `None` for the one that the environment names."""

    constraints = (
        Constraint("token", _token_alone),
        Constraint("token-header", lambda token_header, token: _needs("token", token_header, token)),
        Constraint("user", _user_alone),
        Constraint("password", lambda password, user: _needs("user", password, user)),
        Constraint("oauth-url", _oauth_alone),
        Constraint("oauth-url", _oauth_needs_client),
        Constraint("client-id", lambda client_id, oauth_url: _needs("oauth-url", client_id, oauth_url)),
        Constraint("client-secret", lambda client_secret, oauth_url: _needs("oauth-url", client_secret, oauth_url)),
        Constraint("scope", lambda scope, oauth_url: _needs("oauth-url", scope, oauth_url)),
        Constraint("cert", lambda cert, key: _needs("key", cert, key)),
        Constraint("key", lambda key, cert: _needs("cert", key, cert)),
        Constraint("url", _login_needs_tls),
        Constraint("oauth-url", _client_needs_tls),
    )
