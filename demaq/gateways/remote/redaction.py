"""Takes a queue's secrets out of a remote system's response, which may quote the request."""

import json
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from html import escape
from itertools import product
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from lxml import etree
from yarl import URL

from dqlang.xdm import documents

_MASK = "***"
_SHORTEST_KEY = 6
"""A shorter part of a URL is taken for a word, and so is a shorter secret in an answer."""
_SHORTEST_UNMISTAKABLE = 12
"""A shorter secret counts in an answer only where it is not a part of a longer word or number."""
_REMEMBERED_TOKENS = 100
_EXCERPT_CHARACTERS = 300
_WORDS = re.compile("(?:[A-Z]?[a-z]{2,}+[-_.]?)+")
_SECRET_PARAMETER = re.compile("(key|token|secret|pass|passwd|password|pwd|sig|signature|auth)$", re.IGNORECASE)


class Redaction:
    """Replaces secrets by `***`.

    An error's description loses all that may be one, which includes the longer parts of a URL. An answer is data,
    and so loses only credentials.
    """

    def __init__(self) -> None:
        self._credentials: set[str] = set()
        self._suspects: set[str] = set()
        self._tokens: deque[set[str]] = deque(maxlen=_REMEMBERED_TOKENS)
        self._header_keys: deque[set[str]] = deque(maxlen=_REMEMBERED_TOKENS)
        self._in_answers: list[str] = []
        self._in_payloads: list[str] = []
        self._in_excerpts: list[str] = []

    def add_secret(self, secret: str | None) -> None:
        self._credentials |= _forms(secret)
        self._update()

    def add_login(self, user: str | None, password: str | None) -> None:
        """A user without a password is an API key."""
        if user or password:
            self.add_secret(password or user)
            for charset in ("utf-8", "latin-1"):
                with suppress(UnicodeError):
                    self.add_secret(b64encode(f"{user or ''}:{password or ''}".encode(charset)).decode())

    def add_url(self, url: URL) -> None:
        values = (pair.partition("=")[2] or pair for pair in url.raw_query_string.split("&"))
        for part in (*url.raw_parts, *values):
            if len(part) >= _SHORTEST_KEY:
                self._suspects |= _forms(part) | _forms(unquote(part)) | _forms(unquote_plus(part))
        for name, value in url.query.items():
            if _SECRET_PARAMETER.search(name) and len(value) >= _SHORTEST_KEY:
                self.add_secret(value)
        self.add_login(url.user, url.password)
        self._update()

    def add_access_token(self, token: str) -> None:
        self._tokens.append(_forms(token))
        self._update()

    def add_header_key(self, key: str) -> None:
        """A rule has put the key into a header. Answers keep it, since the rule may need it again."""
        if len(key) >= _SHORTEST_KEY and (forms := _forms(key)) not in self._header_keys:
            self._header_keys.append(forms)
            self._update()

    def excerpt(self, text: bytes) -> str:
        """The start of a response, on one line, for an error's description."""
        return " ".join(_replaced(text, self._in_excerpts).decode(errors="replace").split())[:_EXCERPT_CHARACTERS]

    def of_payload(self, data: bytes) -> bytes:
        """Redacts a response that an error holds whole. `demaq retry` may decode it, so it keeps the URL's words."""
        return _replaced(data, self._in_payloads)

    def of_text(self, text: str) -> str:
        """Redacts a text that is a part of an answer."""
        return _masked(text, self._in_answers)

    def of_bytes(self, data: bytes) -> bytes:
        """Redacts an answer that is not text."""
        return self.of_text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def of_document(self, body: bytes) -> bytes:
        """Redacts an answer. One without a secret keeps its bytes, and one that is not XML will be in an error."""
        if not self._in_answers and self.of_payload(body) == body:
            return body
        try:
            root = documents.parse_unknown(body)
        except etree.XMLSyntaxError:
            return self.of_payload(body)
        markup = etree.tostring(tree := root.getroottree(), encoding="unicode")
        unescaped = markup.replace("&quot;", '"')
        if not (found := [form for form in self._in_answers if escape(form, quote=False) in unescaped]):
            return body
        for node in (*root.itersiblings(preceding=True), *root.iter(), *root.itersiblings()):
            node.text, node.tail = (text and _masked(text, found) for text in (node.text, node.tail))
            for name, value in node.items() if isinstance(node.tag, str) else ():
                node.set(name, _masked(value, found))
        redacted = etree.tostring(tree, encoding="unicode")
        return body if redacted == markup else redacted.encode()

    def _update(self) -> None:
        """Makes new lists, since other threads may be reading the present ones."""
        credentials = self._credentials.union(*self._tokens)
        self._in_excerpts = sorted(credentials.union(self._suspects, *self._header_keys), key=len, reverse=True)
        long = [form for form in self._in_excerpts if len(form) >= _SHORTEST_KEY]
        self._in_answers = [form for form in long if form in credentials]
        self._in_payloads = [form for form in long if form in credentials or not _WORDS.fullmatch(form)]


def _replaced(data: bytes, forms: Iterable[str]) -> bytes:
    charsets = ("utf-8", "utf-16-le", "utf-16-be") if b"\0" in data else ("utf-8",)
    for form, charset in product(forms, charsets):
        data = data.replace(form.encode(charset, "replace"), _MASK.encode(charset))
    return data


def _masked(text: str, forms: Iterable[str]) -> str:
    for form in forms:
        if len(form) >= _SHORTEST_UNMISTAKABLE:
            text = text.replace(form, _MASK)
        elif form in text:
            text = re.sub(rf"(?<![0-9A-Za-z]){re.escape(form)}(?![0-9A-Za-z])", _MASK, text)
    return text


def _forms(secret: str | None) -> set[str]:
    """The secret as it is, and escaped for a URL, for a form, for HTML and for JSON."""
    if not secret:
        return set()
    in_json = json.dumps(secret)[1:-1]
    in_url = (quote(secret), quote(secret, safe=""), quote_plus(secret))
    return {secret, *in_url, escape(secret), escape(secret, quote=False), in_json, in_json.replace("/", "\\/")}
