"""The types of options. Each is a Python type, annotated with the `OptionType` that makes it from text."""

import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from lxml import etree

from dqlang.errors import Error, alternatives
from dqlang.files.locations import parse_file
from topology.durations import parse_seconds
from topology.interfaces.description import BadValue, OptionType, Resource, Secrecy

if TYPE_CHECKING:
    from yarl import URL

DELIVERY_SECONDS = 3600
"""How long a delivery is retried, unless its queue has a `timeout`."""
ILLEGAL_IN_TOPICS = re.compile(r"[^A-Za-z0-9._-]")
MAX_TOPIC_LENGTH = 249

_Value = TypeVar("_Value")


def one_of(choices: dict[str, _Value]) -> OptionType:
    """The type of an option that takes one of the keys, and has the value of that key."""

    def parse(text: str) -> _Value:
        if text.strip() not in choices:
            raise BadValue(f"takes {alternatives(choices)}")
        return choices[text.strip()]

    return OptionType(parse)


def _port(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text.strip()) and 0 < int(text) < 65_536):
        raise BadValue("takes a number from 1 to 65535")
    return int(text)


def _seconds(text: str) -> float:
    try:
        return parse_seconds(text.strip())
    except ValueError:
        raise BadValue('takes a positive number of seconds, or a duration such as "PT5M"') from None


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise BadValue("takes one or more ASCII characters, and no white space")
    return text.strip()


def parse_url(text: str) -> "URL":
    from yarl import URL  # Slow to import, and every command loads the registry.

    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise BadValue("must be an http:// or https:// address")


def is_loopback(host: str) -> bool:
    """Judges by the text alone, since any other name may resolve differently when it is used."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def route_path(text: str) -> str:
    """Normalizes the path of a queue or of a request: one slash at its start, and none at its end."""
    return "/" + text.strip("/")


def _service_path(text: str) -> str:
    """Clients resolve URLs against a service's path, and would drop such segments."""
    path = route_path(text)
    if path != "/" and not {"", ".", ".."}.isdisjoint(path[1:].split("/")):
        raise BadValue('has a segment that is empty, "." or ".."')
    return path


def _topic(text: str) -> str:
    if ILLEGAL_IN_TOPICS.search(text):
        raise BadValue(f'may hold only letters, digits, ".", "_" and "-", unlike "{text}"')
    if text in (".", "..") or len(text) > MAX_TOPIC_LENGTH:
        raise BadValue(f'takes at most {MAX_TOPIC_LENGTH} characters, and neither "." nor ".."')
    return text


def _wsdl(text: str) -> Path:
    file = Path(text)
    try:
        if (root := etree.QName(parse_file(file)).localname) not in ("definitions", "description"):
            raise Error(f"{file} is not a WSDL document: it starts with <{root}>")
    except Error as error:
        raise BadValue(f"cannot be used: {error}") from None
    return file


Text = Annotated[str, OptionType(str)]
OptionalText = Annotated[str | None, OptionType(str)]
HostName = Annotated[str, OptionType(str.strip)]
Switch = Annotated[bool, one_of({"on": True, "off": False})]
Port = Annotated[int, OptionType(_port)]
Seconds = Annotated[float, OptionType(_seconds)]
OptionalSeconds = Annotated[float | None, OptionType(_seconds)]
Password = Annotated[str, OptionType(str, secrecy=Secrecy.WHOLE)]
Token = Annotated[str | None, OptionType(_token, secrecy=Secrecy.WHOLE, empty_is_absent=False)]
"""An empty token is an error: a secret that failed to load must not turn authentication off."""
WebAddress = Annotated["URL", OptionType(parse_url, secrecy=Secrecy.CREDENTIALS)]
RoutePath = Annotated[str, OptionType(route_path, default_for=lambda queue: f"/queues/{queue}")]
ServicePath = Annotated[str, OptionType(_service_path, default_for=lambda service: f"/odata/{service}")]
YesOrNo = Annotated[bool, one_of({"yes": True, "no": False})]
TopicName = Annotated[str | None, OptionType(_topic, resource=Resource.TOPIC)]
WsdlFile = Annotated[Path | None, OptionType(_wsdl, resource=Resource.FILE, empty_is_absent=False)]
