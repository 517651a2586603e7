"""Takes a queue's secrets out of a remote system's response, which may quote the request."""

from base64 import b64encode
from html import escape
from urllib.parse import quote, unquote, unquote_plus

from yarl import URL

_SHORTEST_KEY = 6
"""A shorter part of a URL is taken for a word."""


class Redaction:
    """Replaces a queue's token, its login and the keys in its URL by `***`."""

    def __init__(self, url: URL, token: str | None) -> None:
        basic = (url.user or url.password) and b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        values = (pair.partition("=")[2] or pair for pair in url.raw_query_string.split("&"))
        sent = [part for part in (*url.raw_parts, *values) if len(part) >= _SHORTEST_KEY]
        secrets = filter(None, [token, basic, url.password, *sent, *map(unquote, sent), *map(unquote_plus, sent)])
        forms = {form.encode() for secret in secrets for form in _forms(secret)}
        self._forms = sorted(forms, key=len, reverse=True)

    def apply(self, text: bytes) -> bytes:
        for form in self._forms:
            text = text.replace(form, b"***")
        return text


def _forms(secret: str) -> list[str]:
    """The secret as it is, and escaped for a URL, for HTML and for JSON."""
    return [secret, quote(secret), quote(secret, safe=""), escape(secret), secret.replace("/", "\\/")]
