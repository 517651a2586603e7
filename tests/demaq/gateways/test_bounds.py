"""What callers can make an HTTP server hold: routes, connections and bytes."""

import gzip
import http.client
import logging
import resource
import socket
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from demaq.gateways.network import connections
from demaq.gateways.web import server as web_server
from demaq.gateways.web import uploads
from demaq.tools.broker import free_port, is_listening
from tests.demaq.gateways.partners import XML, post
from tests.demaq.gateways.running import embedded
from tests.support.commands import command_line
from tests.support.waiting import eventually
from topology.messages.validator import Validator
from workers.metrics import server as metrics_server

APP = """
create queue plain kind incoming mode persistent;
create queue open kind incoming mode persistent interface "http";
create queue asks kind incoming mode transient response replies interface "http" timeout "PT1H";
create queue replies kind basic mode transient;
create rule ask for asks if (/echo) then enqueue message . into replies else ();
"""
LARGE = b"<echo>%b</echo>" % (b"x" * 200_000)


@pytest.fixture
def app_file(tmp_path):
    (tmp_path / "app.dq").write_text(APP)
    return tmp_path / "app.dq"


@pytest.fixture
def running(app_file, tmp_path):
    with embedded(app_file, tmp_path / "data") as running:
        yield running


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(port, data=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            connection.sendall(data)
            return connection

        yield connect


def head(queue, length):
    return f"POST /queues/{queue} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()


def rest_of(connection):
    """All that arrives until the server closes the connection."""
    chunks = []
    with suppress(ConnectionError):
        while chunk := connection.recv(1 << 20):
            chunks.append(chunk)
    return b"".join(chunks)


@pytest.mark.parametrize(("host", "status"), [("localhost", 202), ("0.0.0.0", 404)])
def test_a_queue_without_an_interface_has_a_route_on_loopback_only(app_file, tmp_path, caplog, host, status):
    with caplog.at_level(logging.WARNING), embedded(app_file, tmp_path / "data", host=host) as running:
        assert [running.post(f"/queues/{queue}", "<a/>").status for queue in ("plain", "open")] == [status, 202]
        assert running.post("/queues/plain", None, method="GET").status == (405 if status == 202 else 404)
    advice = (
        'plain is not served on 0.0.0.0, which is not loopback; to take POSTs there, declare it with interface "http"'
    )
    assert caplog.messages == ([] if status == 202 else [advice])


@pytest.mark.parametrize("body", [b"<a>1</a>", LARGE], ids=["small", "large"])
def test_a_compressed_body_is_taken_whole_or_not_at_all(running, body):
    def status(encoding, packed):
        return running.post("/queues/plain", packed, XML | {"Content-Encoding": encoding}).status

    whole = [
        ("gzip", gzip.compress(body)),
        ("gzip", gzip.compress(body[:5]) + gzip.compress(body[5:])),
        ("deflate", zlib.compress(body)),
        ("deflate", zlib.compress(body, wbits=-15)),
    ]
    for encoding, packed in whole:
        assert [status(encoding, each) for each in (packed, packed[:-1], packed + b"<b/>")] == [202, 400, 400]
    assert status("gzip", gzip.compress(body, 0).replace(b">1<", b">2<").replace(b"xxx<", b"xxy<")) == 400
    assert [message.body for message in running.settled("plain")] == [body] * len(whole)


@pytest.mark.parametrize(("encoding", "window"), [("gzip", 31), ("deflate", 15)])
def test_inflating_ends_at_the_limit(running, encoding, window):
    packer = zlib.compressobj(1, wbits=window)
    packed = packer.compress(b"<a>" + b" " * 18_000_000) + packer.flush(zlib.Z_FULL_FLUSH) + b"\xff never reached"
    assert running.post("/queues/plain", packed, XML | {"Content-Encoding": encoding}).status == 413


def test_large_bodies_are_parsed_in_turn_while_small_ones_pass(running, monkeypatch):
    receive, parsed, may_go_on = Validator.receive, [], threading.Event()

    def held_up(validator, queue, body, *more):
        if len(body) > uploads.SMALL_BYTES:
            parsed.append(len(body))
            may_go_on.wait(60)
        return receive(validator, queue, body, *more)

    monkeypatch.setattr(Validator, "receive", held_up)
    headers = XML | {"Content-Encoding": "gzip"}
    with ThreadPoolExecutor(6) as callers:
        large = [callers.submit(running.post, "/queues/plain", gzip.compress(LARGE), headers) for _ in range(6)]
        eventually(lambda: parsed)
        assert running.post("/queues/plain", "<small/>").status == 202
        assert len(parsed) == 1
        may_go_on.set()
        assert [response.result().status for response in large] == [202] * 6


def test_unfinished_uploads_share_a_limit_that_small_ones_ignore(running, connect, monkeypatch):
    monkeypatch.setattr(uploads, "SPOOLED_BYTES", 300_000)
    stalled = connect(running.port, head("plain", 10**6) + LARGE)
    eventually(lambda: running.post("/queues/plain", LARGE).status == 503)
    assert running.post("/queues/plain", "<small/>").status == 202
    stalled.close()
    eventually(lambda: running.post("/queues/plain", LARGE).status == 202)


def test_slow_callers_are_cut_off(running, connect, monkeypatch):
    monkeypatch.setattr(connections, "GREETING_SECONDS", 0.2)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(uploads, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(web_server, "UPLOAD_SECONDS", 0.2)
    huge = b"<echo>%b</echo>" % (b"x" * 15_000_000)
    deaf = connect(running.port, head("asks", len(huge)) + huge)
    assert deaf.recv(12) == b"HTTP/1.1 200"
    silent, slow_head, slow_body, idle = (
        connect(running.port, data)
        for data in (b"", b"POST /queues", head("plain", 9) + b"<", head("open", 4) + b"<a/>")
    )
    assert rest_of(silent) == rest_of(slow_head) == b""
    assert rest_of(slow_body).startswith(b"HTTP/1.1 408")
    assert rest_of(idle).startswith(b"HTTP/1.1 202")
    assert len(rest_of(deaf)) < len(huge)


def test_unread_replies_share_a_limit(running, connect, monkeypatch):
    monkeypatch.setattr(web_server, "UNSENT_BYTES", 20_000_000)
    huge = b"<echo>%b</echo>" % (b"x" * 15_000_000)
    deaf = connect(running.port, head("asks", len(huge)) + huge)
    assert deaf.recv(12) == b"HTTP/1.1 200"
    assert running.post("/queues/asks", huge).body == huge
    assert len(rest_of(deaf)) < len(huge)


def test_idle_connections_make_room_and_leave_the_store_its_files(app_file, tmp_path, connect):
    port, metrics_port = free_port(), free_port()
    line = command_line(
        "demaq", "run", app_file, "--data", tmp_path / "d", "--port", port, "--metrics-port", metrics_port
    )

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    with subprocess.Popen(line, preexec_fn=limit_files, stderr=subprocess.PIPE) as process:
        try:
            eventually(lambda: is_listening(port))
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as regular:

                def call():
                    regular.request("POST", "/queues/plain", LARGE)
                    return regular.getresponse().read()

                assert b"accepted" in call()
                idle = [connect(each) for _ in range(220) for each in (port, metrics_port)]
                assert post(port, "/queues/plain", LARGE).status == 202
                assert post(metrics_port, "/readyz", None, method="GET").status == 200
                assert b"accepted" in call()
            assert rest_of(idle[0]) == rest_of(idle[1]) == b""
        finally:
            process.terminate()
        assert (process.wait(), process.stderr.read().count(b"\n")) == (0, 1)


def test_the_metrics_port_cuts_a_request_that_never_ends(connect, monkeypatch):
    monkeypatch.setattr(metrics_server, "CONNECTION_SECONDS", 0.2)
    with metrics_server.serve_metrics("app", "127.0.0.1", port := free_port(), lambda: True):
        dripping = connect(port, b"GET /healthz HTTP/1.0\r\nX: ")

        def is_cut():
            try:
                dripping.sendall(b"x")
            except ConnectionError:
                return True

        eventually(is_cut)
