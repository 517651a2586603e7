"""A plain HTTP caller of a service."""

import email
import http.client
import io
import json
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

from demaq.client.tables.reader import await_fills
from tests.demaq.gateways.partners import Exchange, post
from tests.demaq.gateways.running import embedded

SHOP = Path(__file__).parent / "shop.dq"
JSON = {"Content-Type": "application/json"}


class Answer(Exchange):
    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)

    @property
    def problem(self):
        return self.json["error"]["message"]

    @property
    def version(self):
        return self.headers["Demaq-Version"]

    def column(self, name):
        assert self.status == 200, self.body
        return [row[name] for row in self.json["value"]]


class Caller:
    def __init__(self, port, path="/odata/shop", app=None):
        self.port, self.path, self.app = port, path, app
        self.root = f"http://127.0.0.1:{port}{path}/"

    def send(self, method, url, body=None, headers=None):
        """`url` is a link, or is relative to the service."""
        path = "/" + url.split("/", 3)[3] if url.startswith("http:") else f"{self.path}/{url}"
        return Answer(*post(self.port, path, body, headers or {}, method))

    def get(self, url, headers=None, **options):
        query = "&".join(f"${name}={quote(str(value))}" for name, value in options.items())
        return self.send("GET", f"{url}?{query}" if query else url, None, headers)

    def post(self, url, body, headers=None):
        return self.send(
            "POST", url, body if isinstance(body, str | bytes) else json.dumps(body), JSON | (headers or {})
        )

    def delete(self, url, headers=None):
        return self.send("DELETE", url, None, headers)

    def pages(self, url, size, **options):
        pages = [self.get(url, {"Prefer": f"odata.maxpagesize={size}"}, **options)]
        while link := pages[-1].json.get("@odata.nextLink"):
            pages.append(self.get(link))
        return pages

    def names(self, id):
        return self.get("Items", filter=f"id eq '{id}'").column("name")

    def batch(self, *requests, headers=None):
        """Each request is a method, a URL and perhaps a body. Gives the answer, and its responses."""
        listed = [
            dict(zip(("method", "url", "body"), request, strict=False), id=str(n)) for n, request in enumerate(requests)
        ]
        answer = self.post("$batch", {"requests": listed}, headers)
        return answer, answer.json.get("responses")

    def multipart(self, *parts, headers=None):
        """A part is the text of a request, or a list of those. Gives the answers in the same shape."""
        content_type = {"Content-Type": "multipart/mixed; boundary=batch"}
        answer = self.send("POST", "$batch", multipart_body(parts), content_type | (headers or {}))
        assert answer.status == 200, answer.body
        head = f"Content-Type: {answer.headers['Content-Type']}\r\n\r\n".encode()
        return _answers(email.message_from_bytes(head + answer.body))


def multipart_body(parts, boundary="batch"):
    texts = [
        f"Content-Type: multipart/mixed; boundary=set\r\n\r\n{multipart_body(part, 'set')}"
        if isinstance(part, list)
        else f"Content-Type: application/http\r\nContent-ID: {boundary}{number}\r\n\r\n{part}"
        for number, part in enumerate(parts)
    ]
    return "".join(f"--{boundary}\r\n{text}\r\n" for text in texts) + f"--{boundary}--\r\n"


def _answers(entity):
    if entity.is_multipart():
        return [_answers(part) for part in entity.get_payload()]
    response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(entity.get_payload(decode=True))))
    response.begin()
    response.headers["Content-ID"] = entity["Content-ID"]
    return Answer(response.status, response.headers, response.read())


@contextmanager
def serving(source, folder, path="/odata/shop", awaits_fills=True, **options):
    """`source` is the text of an application or the path of its file."""
    if not isinstance(source, Path):
        (folder / "app.dq").write_text(source)
        source = folder / "app.dq"
    with embedded(source, folder / "data", **options) as running:
        if awaits_fills:
            with closing(running.client.open_tables()) as reader:
                await_fills(reader, reader.snapshot(), running.client.application.tables, 90).close()
        yield Caller(running.port, path, running.app)
