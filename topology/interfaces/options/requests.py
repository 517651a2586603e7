"""The options of the queues that send HTTP requests."""

from typing import TYPE_CHECKING

from topology.interfaces import option_types as types
from topology.interfaces.description import Constraint, Options
from topology.interfaces.options.formats import ResponseFormatOptions

if TYPE_CHECKING:
    from yarl import URL


def _one_kind_of_login(url: "URL", token: str | None) -> str | None:
    return "cannot go together with a user name in the url" if token and (url.user or url.password) else None


def _credentials_need_tls(url: "URL", token: str | None, tls: bool) -> str | None:
    if not (tls and (token or url.user or url.password)) or url.scheme == "https" or types.is_loopback(url.host or ""):
        return None
    secret = "its token" if token else "its user name and password"
    advice = 'use https://, or say `tls "off"` if the network can be trusted'
    return f"would send {secret} to another machine without TLS; {advice}"


class RequestOptions(Options):
    """The options that outgoing `http` and `soap` queues share."""

    url: types.WebAddress
    timeout: types.Seconds = types.DELIVERY_SECONDS
    token: types.Token = None
    tls: types.Switch = True
    """Whether credentials may go to another machine over TLS only."""

    constraints = (Constraint("token", _one_kind_of_login), Constraint("url", _credentials_need_tls))


class HttpOutOptions(ResponseFormatOptions, RequestOptions):
    """The options of an outgoing `http` queue."""
