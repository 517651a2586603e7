"""The other side: an HTTP server and a mail server that note what they get, and a plain HTTP client."""

import http.client
import threading
from contextlib import suppress
from email import message_from_bytes, policy
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from lxml import etree

from demaq.tools.broker import free_port

XML = {"Content-Type": "application/xml"}


class Exchange(NamedTuple):
    """A request that a partner got, with its path, or a response that a caller got, with its status."""

    status_or_path: int | str
    headers: Message
    body: bytes

    @property
    def status(self):
        return self.status_or_path

    @property
    def root(self):
        return etree.fromstring(self.body)


class Received(Exchange):
    """A request that a partner got."""

    method = "POST"
    certificate = None
    """The client's, if it has shown one."""

    @property
    def path(self):
        return self.status_or_path


def post(port, path, body, headers=XML, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
        response = connection.getresponse()
        return Exchange(response.status, response.headers, response.read())
    finally:
        connection.close()


class Partner:
    """`answer` takes a request, and gives a status, a body and perhaps headers, or else all bytes of the response."""

    def __init__(self, answer=lambda _: (204, b""), tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._tls = tls
        self.answer = answer
        self.requests = []

    def __enter__(self):
        partner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = Received(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
                request.method, request.certificate = self.command, partner._tls and self.connection.getpeercert()
                partner.requests.append(request)
                if isinstance(answer := partner.answer(request), bytes):
                    with suppress(ConnectionError):
                        self.wfile.write(answer)
                    return
                status, body, *headers = answer
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def plays(self, *answers):
        """Gives these answers in order, and the last from then on."""
        script = list(answers)
        self.requests.clear()
        self.answer = lambda _: script.pop(0) if len(script) > 1 else script[0]


class MailPartner:
    def __init__(self):
        self.port = free_port()
        self.mails, self.logins, self.refusals = [], [], []
        self.replies_by_recipient = {}
        """What the next attempts for an address are told."""

    def __enter__(self):
        self._controller = Controller(
            self, "127.0.0.1", self.port, authenticator=self._log_in, auth_require_tls=False, ready_timeout=60
        )
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, _, __, envelope, address, ___):
        if replies := self.replies_by_recipient.get(address):
            return replies.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _, __, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        self.mails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def _log_in(self, _, __, ___, ____, credentials):
        self.logins.append((credentials.login.decode(), credentials.password.decode()))
        return AuthResult(success=True)
