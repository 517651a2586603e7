"""The paths that lead to a queue, and the moment at which a caller is asked for its body."""

import socket

import pytest

from tests.demaq.gateways.running import HUB, embedded

PATHS = {
    "braces": "/a/{id}",
    "open": "/{x",
    "percent": "/100%",
    "escape": "/a%2Fb",
    "umlaut": "/grüße/à b",
    "root": "/",
}
GUARDED = f'interface "soap" path "/guarded" token "sesame" wsdl "{HUB.with_name("orders.wsdl")}"'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routing")
    clauses = {name: f'interface "http" path "{path}"' for name, path in PATHS.items()} | {"guarded": GUARDED}
    queues = (f"create queue {name} kind incoming mode persistent {clause};" for name, clause in clauses.items())
    (folder / "app.dq").write_text("".join(queues), encoding="utf-8")
    with embedded(folder / "app.dq", folder / "data") as running:
        yield running


@pytest.mark.parametrize(
    ("target", "queue"),
    [
        ("/a/{id}", "braces"),
        ("/a/%7Bid%7D?x=1", "braces"),
        ("//a/{id}//", "braces"),
        ("/a%2F{id}", "braces"),
        ("/{x", "open"),
        ("/100%", "percent"),
        ("/100%25", "percent"),
        ("/a%252Fb/", "escape"),
        ("/gr%C3%BC%c3%9fe/%C3%A0%20b", "umlaut"),
        ("/", "root"),
        ("http://127.0.0.1", "root"),
    ],
)
def test_a_path_is_text_however_it_is_spelt(running, target, queue):
    response = running.post(target, "<a/>")
    assert response.status == 202
    assert running.outcome(queue, response.headers["Demaq-Id"]).xml == "<a/>"


@pytest.mark.parametrize("target", ["/a/7", "/a/{id}/x", "/a/b", "/a%2Fb", "/a//{id}", "/100%2525", "/%FF", "/%0A"])
def test_any_other_path_is_refused(running, target):
    response = running.post(target, "<a/>")
    assert (response.status, response.root.get("code")) == (404, "DQGW0012")


@pytest.mark.parametrize(
    ("start", "expectation", "statuses"),
    [
        ("POST /", "100-Continue", [100, 202]),
        ("POST /100%25/", "100-continue", [100, 202]),
        ("POST /guarded", "100-continue", [401]),
        ("PUT /", "100-continue", [405]),
        ("POST /nowhere", "100-continue", [404]),
        ("POST http://x", "miracles", [202]),
        ("GET /guarded/?wsdl", "miracles", [200]),
    ],
)
def test_the_body_is_asked_for_only_if_the_head_is_acceptable(running, start, expectation, statuses):
    head = f"{start} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nExpect: {expectation}\r\nContent-Length: 4\r\n\r\n"
    with socket.create_connection(("127.0.0.1", running.port), 60) as connection, connection.makefile("rb") as answer:
        connection.sendall(head.encode() + (b"<a/>" if expectation == "miracles" else b""))
        found = [int(answer.readline().split()[1])]
        if found == [100]:
            answer.readline()
            connection.sendall(b"<a/>")
            found.append(int(answer.readline().split()[1]))
    assert found == statuses
