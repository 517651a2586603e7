"""Reads the properties by which a message steers its request: the method, the path, the query and the headers."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from yarl import URL

from demaq.gateways.core.sink import Rejected
from demaq.gateways.core.telemetry import log
from demaq.gateways.remote.client import Request
from topology.interfaces.description import BadValue
from topology.interfaces.options.clients import is_reserved_header
from topology.interfaces.options.requests import RequestOptions, parse_method

MAX_VALUE_CHARACTERS = 8000
"""Servers commonly refuse a longer request line or header."""
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_OTHER_HOST = re.compile(r"[/\\]{2}|[A-Za-z][A-Za-z0-9+.-]*:[/\\]")
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\s*\.[.\s]*(?:$|[/\\;?#])")
_OVERLONG = re.compile("%c[01]%|%[ef]0%8", re.IGNORECASE)
"""Begins a forbidden form of UTF-8, such as %C0%AE, which some servers read as a dot."""
_PATH_PUNCTUATION = "/%:@!$&'()*+,="
_MAX_DECODINGS = 8
_MAX_WARNINGS = 100


class Steering:
    """The steering of one queue makes the head of each message's request. It cannot leave the queue's `url`."""

    def __init__(self, queue: str, options: RequestOptions) -> None:
        self._queue = queue
        self._method = options.method
        self._url = options.url
        self._own_parameters = {name.lower() for name in options.url.query}
        self._ignored: set[str] = set()

    def method(self, properties: Mapping[str, str]) -> str:
        """Raises `Rejected`."""
        try:
            return parse_method(properties.get("http.method", self._method))
        except BadValue as problem:
            raise Rejected(f"the property http.method {problem}") from None

    def request(self, properties: Mapping[str, str]) -> Request:
        """The request without a body. Raises `Rejected`."""
        return Request(self.method(properties), self._target(properties), dict(self._headers(properties)))

    def _target(self, properties: Mapping[str, str]) -> URL:
        url, below, added = self._url, properties.get("http.path", ""), list(self._parameters(properties))
        if not (below or added):
            return url
        path = f"{url.raw_path.removesuffix('/')}/{_relative_path(below)}" if below else url.raw_path
        query = "&".join(filter(None, [url.raw_query_string, *added]))
        return URL.build(scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True)

    def _parameters(self, properties: Mapping[str, str]) -> Iterator[str]:
        for numbered, value in _family("query.", properties):
            name = numbered.partition("#")[0]  # A parameter's second value is the property `query.NAME#2`.
            if name.lower() in self._own_parameters:
                self._ignore(f"query.{name}", "its url has that parameter")
            else:
                yield f"{quote(name, safe='$@')}={quote(value, safe='')}"

    def _headers(self, properties: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for name, value in _family("header.", properties):
            if not _HEADER_NAME.fullmatch(name):
                raise Rejected(f"the property header.{name} does not name a header")
            if is_reserved_header(name):
                self._ignore(f"header.{name}", "no property sets that header")
            elif _CONTROL.search(value := value.strip(" \t\r\n")):
                raise Rejected(f"the property header.{name} holds a line break or a control character")
            else:
                yield name, value

    def _ignore(self, name: str, reason: str) -> None:
        if name not in self._ignored and len(self._ignored) < _MAX_WARNINGS:
            self._ignored.add(name)
            log.warning("%s ignores the property %s, since %s", self._queue, name, reason)


def _family(prefix: str, properties: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in properties.items():
        if name.startswith(prefix):
            _require_short(name, value)
            yield name.removeprefix(prefix), value


def _require_short(name: str, value: str) -> None:
    if len(value) > MAX_VALUE_CHARACTERS:
        raise Rejected(f"the property {name} has more than {MAX_VALUE_CHARACTERS:,} characters")


def _relative_path(text: str) -> str:
    """Encodes all that a path cannot hold. Escapes stay, so that `encode-for-uri` can put a slash into a segment."""
    _require_short("http.path", text)
    if _OTHER_HOST.match(text):
        raise Rejected("the property http.path must be a path below the url, and not an address")
    if "//" in text:
        raise Rejected("the property http.path has an empty segment")
    path = quote(_STRAY_PERCENT.sub("%25", text.removeprefix("/")), safe=_PATH_PUNCTUATION)
    if _DOT_SEGMENT.search(plain := _fully_decoded(path)):
        raise Rejected('the property http.path must stay below the url, and cannot have "." or ".." as a segment')
    if _CONTROL.search(plain):
        raise Rejected("the property http.path holds a line break or a control character")
    return path


def _fully_decoded(path: str) -> str:
    """The path as a chain of servers may read it, each of which decodes it once more."""
    for _ in range(_MAX_DECODINGS):
        if _OVERLONG.search(path):
            raise Rejected("the property http.path has escapes that are overlong forms of UTF-8")
        if (decoded := unicodedata.normalize("NFKC", unquote(path))) == path:
            return path
        path = decoded
    raise Rejected("the property http.path is escaped too many times")
