"""An OAuth provider, a real proxy, and a client for them that needs no running application."""

import asyncio
import json
import shutil
import threading
from base64 import b64decode
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import parse_qsl, unquote_plus

from demaq.gateways.remote.client import Request
from demaq.gateways.remote.system import RemoteSystem
from demaq.tools.broker import free_port, is_listening
from demaq.tools.children import Child
from tests.demaq.gateways.partners import Partner
from tests.support.waiting import eventually
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

SECRET = "s3cr3t+/ü:x y"
JSON = {"Content-Type": "application/json"}


class Provider(Partner):
    """A token endpoint for the client `demaq`. `style` says where it takes the credentials."""

    def __init__(self, style="basic", secret=SECRET, tls=None, **fields):
        super().__init__(self.grant, tls)
        self.style, self.secret, self.fields = style, secret, fields
        self.issued, self.valid = [], set()
        self._lock = threading.Lock()

    def grant(self, request):
        form = dict(parse_qsl(request.body.decode()))
        basic = b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        in_body = [form.get("client_id"), form.get("client_secret")]
        client = list(map(unquote_plus, basic.split(":"))) if self.style == "basic" else in_body
        if client != ["demaq", self.secret] or form["grant_type"] != "client_credentials":
            echo = f"unknown: {request.headers['Authorization']} {request.body.decode()} {SECRET}"
            return 401, json.dumps({"error": "invalid_client", "error_description": echo}).encode(), JSON
        with self._lock:
            self.issued.append(token := f"access/token-{len(self.issued):04}")
            self.valid.add(token)
        return 200, json.dumps({"access_token": token, "token_type": "bearer", **self.fields}).encode(), JSON

    def accepts(self, request):
        return request.headers["Authorization"].removeprefix("Bearer ") in self.valid


@contextmanager
def tinyproxy(folder):
    """Gives its address and its log. It wants the login `agent:pr0xy-pass`, and reaches only loopback."""
    port, log, hosts = free_port(), folder / "proxy.log", folder / "hosts"
    hosts.write_text("^127\\.0\\.0\\.1$\n")
    settings = f'Port {port}\nListen 127.0.0.1\nBasicAuth agent pr0xy-pass\nLogFile "{log}"\nLogLevel Connect\n'
    (folder / "proxy.conf").write_text(f'{settings}Filter "{hosts}"\nFilterDefaultDeny Yes\n')
    child = Child([shutil.which("tinyproxy"), "-d", "-c", str(folder / "proxy.conf")])
    try:
        eventually(lambda: is_listening(port))
        yield f"127.0.0.1:{port}", log
    finally:
        child.kill()


def read_options(folder, options, **variables):
    """The declaration and the options of an outgoing `http` queue."""
    prolog = "".join(f"declare variable ${name} external;" for name in variables)
    (folder / "app.dq").write_text(f'{prolog} create queue o kind outgoing mode persistent interface "http" {options};')
    application = load_application(folder / "app.dq")
    queue = application.queues["o"]
    return queue.declaration, CompiledApplication(application, variables).options(queue)


class Caller:
    """Sends requests as a queue with these options would."""

    def __init__(self, folder, options, **variables):
        declaration, self.options = read_options(folder, options, **variables)
        self.remote = RemoteSystem(declaration, self.options, folder, 60, 2**20)
        self._runner = asyncio.Runner()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._runner:
            self._runner.run(self.remote.close())

    def at_once(self, count, waited=0):
        """The response or the exception of each request."""

        async def send_all():
            request = Request("POST", self.options.url, {}, b"<a/>")
            sends = [self.remote.send(request, AsyncExitStack(), waited) for _ in range(count)]
            return await asyncio.gather(*sends, return_exceptions=True)

        return self._runner.run(send_all())

    def send(self, waited=0):
        return self.at_once(1, waited)[0]
