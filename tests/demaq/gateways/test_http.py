import base64
import gzip
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.demaq.gateways.partners import XML
from tests.demaq.gateways.running import SECRET, embedded
from tests.support.requirements import require_program
from topology.model.limits import Limits

TEXT = "<name>Zoë Müller, Ærøskøbing</name>"


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\r\n{TEXT}\r\n'


def test_curl_needs_no_headers(hub):
    require_program("curl")
    command = ["curl", "-sS", "--noproxy", "*", "--fail-with-body", "--data-binary", "<ping/>"]
    done = subprocess.run([*command, f"http://127.0.0.1:{hub.port}/queues/asks"], capture_output=True, check=True)
    assert done.stdout == b"<reply><ping/></reply>"


def test_the_receipt_names_the_message(hub):
    response = hub.post("/queues/plain", "<a/>")
    assert response.status == 202
    assert hub.outcome("plain", response.root.get("id")).id == response.headers["Demaq-Id"]


@pytest.mark.parametrize(
    ("body", "charset", "is_kept"),
    [
        (TEXT.encode(), None, True),
        (TEXT.encode(), "UTF-8", True),
        (TEXT.encode("utf-8-sig"), "iso-8859-1", True),
        (TEXT.encode("utf-16"), "utf-8", True),
        (declared("UTF-16").encode("utf-16-be"), "utf-16", True),
        (declared("ISO-8859-1").encode("latin-1"), None, True),
        (declared("ISO-8859-1").encode("latin-1"), "latin1", True),
        (declared("ISO-8859-1").encode("latin-1"), "us-ascii", True),
        (TEXT.encode("latin-1"), "iso-8859-1", False),
        (declared("UTF-16").encode(), "utf-8", False),
    ],
)
def test_charsets(hub, body, charset, is_kept):
    id = hub.send("plain", body, {"Content-Type": f"text/xml; charset={charset}" if charset else "text/xml"})
    message = hub.outcome("plain", id)
    assert message.xml == TEXT
    assert (message.body == body) == is_kept


@pytest.mark.parametrize("path", ["/queues/plain", "/calls"])
@pytest.mark.parametrize(
    ("encoding", "charset"), [("ISO-8859-1", "utf-8"), ("UTF-8", "windows-1252"), ("UTF-8", "iso-8859-1")]
)
def test_bytes_that_do_not_fit_are_refused_with_both_labels(hub, path, encoding, charset):
    response = hub.post(path, declared(encoding).encode(encoding), {"Content-Type": f"text/xml; charset={charset}"})
    description = response.root.findtext(".//description")
    assert (response.status, encoding in description, charset in description) == (400, True, True)


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("/queues/plain", "<a>\n<b></a>", XML, 400, "line 2"),
        ("/queues/plain", "", XML, 400, "not well-formed"),
        ("/queues/plain", "<a>" * 300 + "</a>" * 300, XML, 400, "nested"),
        ("/queues/checked", '<o:order xmlns:o="urn:orders">\n\n<amount>x</amount></o:order>', XML, 400, "line 3"),
        ("/v1/guarded", "<a/>", XML, 401, "Bearer"),
        ("/v1/guarded", "<a/>", XML | {"Authorization": "Bearer wröng"}, 401, "Bearer"),
        ("/queues/guarded", "<a/>", XML, 404, "no incoming queue"),
        ("/queues/replies", "<a/>", XML, 404, "no incoming queue"),
        ("/queues/plain", "{}", {"Content-Type": "application/json"}, 415, "application/json"),
        ("/queues/plain", "<a/>", {"Content-Type": "text/xml; charset=klingon"}, 415, "klingon"),
        ("/queues/plain", "<a/>", XML | {"Content-Encoding": "compress"}, 415, "gzip"),
    ],
)
def test_refusals(hub, path, body, headers, status, words):
    response = hub.post(path, body, headers)
    assert response.status == status
    assert words in response.root.findtext("description")


@pytest.mark.parametrize("header", ["text/xml; charset*", 'Text/XML; charset="utf-8', "text/xml;;=", ""])
def test_a_malformed_parameter_of_the_type_does_no_harm(hub, header):
    assert hub.outcome("plain", hub.send("plain", "<a>é</a>", {"Content-Type": header})).xml == "<a>é</a>"


def test_only_post_is_allowed(hub):
    response = hub.post("/queues/plain", None, method="GET")
    assert (response.status, response.headers["Allow"]) == (405, "POST")


def test_the_token_opens_its_queue(hub):
    response = hub.post("/v1/guarded", "<a/>", XML | {"Authorization": f"Bearer {SECRET}"})
    assert hub.outcome("guarded", response.root.get("id")).xml == "<a/>"


def test_a_body_over_the_limit_is_refused_before_it_is_sent(hub):
    head = f"POST /queues/plain HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: {10**9}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", hub.port)) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_compressed_bodies_count_unpacked(hub):
    headers = XML | {"Content-Encoding": "gzip"}
    assert hub.outcome("plain", hub.send("plain", gzip.compress(b"<small/>"), headers)).body == b"<small/>"
    large = gzip.compress(b"<a>%b</a>" % (b" " * Limits().max_message_bytes), 1)
    assert hub.post("/queues/plain", large, headers).status == 413


def test_an_invoice_with_a_text_node_of_12_mb(hub):
    scan = base64.b64encode(random.Random(1).randbytes(9_000_000))
    invoice = b"<echo><Invoice><Scan>%b</Scan></Invoice></echo>" % scan
    response = hub.post(
        "/calls", b'<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"><Body>%b</Body></Envelope>' % invoice
    )
    assert (response.status, scan in response.body) == (200, True)


def test_concurrent_callers_get_their_own_replies(hub):
    with ThreadPoolExecutor(20) as callers:
        replies = list(callers.map(lambda n: hub.post("/queues/asks", f'<q n="{n}"/>').body, range(60)))
    assert replies == [b'<reply><q n="%d"/></reply>' % n for n in range(60)]


def test_a_reply_may_set_the_status(hub):
    response = hub.post("/queues/asks", '<echo status="404"><unknown/></echo>')
    assert (response.status, response.body) == (404, b"<unknown/>")


def test_a_failed_rule_gives_500(hub):
    response = hub.post("/queues/asks", '<fail zero="0"/>')
    assert (response.status, response.root.get("code")) == (500, "FOAR0001")


def test_no_reply_gives_504_and_the_message_stays(hub):
    response = hub.post("/queues/hasty", "<ignore/>")
    assert response.status == 504
    assert hub.outcome("hasty", response.root.get("message-id")).xml == "<ignore/>"


def test_a_repeated_key_enqueues_nothing_and_gets_the_first_reply(hub):
    headers = XML | {"Idempotency-Key": "order 17"}
    first, again = (hub.post("/queues/asks", "<first/>", headers) for _ in range(2))
    assert first.body == again.body == b"<reply><first/></reply>"
    assert hub.send("plain", "<elsewhere/>", headers) != first.headers["Demaq-Id"]
    hub.app.drain()
    assert hub.outcome("asks", again.headers["Demaq-Id"]).xml == "<first/>"


def test_a_key_outlasts_a_restart(tmp_path):
    app = tmp_path / "app.dq"
    app.write_text("""
        create queue asks kind incoming mode persistent response replies;
        create queue replies kind basic mode persistent;
        create rule count for asks enqueue message <n>{count(qs:queue("asks"))}</n> into replies;
    """)
    for _ in range(2):
        with embedded(app, tmp_path / "data") as running:
            assert running.post("/queues/asks", "<a/>", XML | {"Idempotency-Key": "k"}).body == b"<n>1</n>"
            assert len(running.settled("asks")) == 1
