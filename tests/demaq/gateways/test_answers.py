"""What a partner's answer means for a delivery."""

import asyncio
import gzip
import time
from base64 import b64decode
from contextlib import AsyncExitStack
from email.utils import formatdate

import pytest
from yarl import URL

from demaq.gateways.remote import client as http_client
from demaq.gateways.remote.client import HttpClient, Request, Response
from dqlang.errors import XQueryError
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import Running, start_gateway
from tests.demaq.gateways.test_delivery import RELAY, relaying
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

ENVELOPE = b'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>%b</e:Body></e:Envelope>'
FAULT = ENVELOPE % b"<e:Fault><faultcode>e:Client</faultcode><faultstring>no such account</faultstring></e:Fault>"
PAID = (200, b"<paid/>")
UNREADABLE = {
    "malformed header": b"Content-Length: many\r\n\r\n",
    "endless headers": b"Set-Cookie: %b\r\n" % (b"x" * 50_000) * 60 + b"\r\n",
    "head cut short": b"Content-Ty",
    "body cut short": b"Content-Length: 100\r\n\r\n<paid",
    "not gzip": b"Content-Encoding: gzip\r\nContent-Length: 7\r\n\r\n<paid/>",
    "gzip cut short": b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"<paid/>")[:-8],
    "inflates too far": b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(17 * 2**20)),
}

embedded_only = pytest.mark.parametrize("hub", ["embedded"], indirect=True)


def call(hub, queue, *answers):
    hub.partner.plays(*answers)
    return hub.send("relay", f"<{queue}><pay/></{queue}>")


def package(*parts, start=""):
    body = b"".join(b"--B\r\nContent-ID: <%b>\r\n\r\n%b\r\n" % part for part in parts) + b"--B--\r\n"
    return body, {"Content-Type": f'multipart/related; type="application/xop+xml"; boundary=B{start}'}


@embedded_only
@pytest.mark.parametrize("rest", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_2xx_is_not_sent_again_but_a_5xx_is(hub, rest):
    for queue in ("posts", "oneWay"):
        error = hub.error(call(hub, queue, b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n" + rest))
        assert (error.get("code"), len(hub.partner.requests)) == ("DQGW0001", 1)
        assert "the message, but its answer" in error.findtext("description")
    assert hub.outcome("answers", call(hub, "posts", b"HTTP/1.1 500 Oops\r\n" + rest, PAID)).xml == "<paid/>"


def test_an_unreadable_2xx_that_nobody_awaits_is_a_delivery(tmp_path):
    source = RELAY.replace("response answers", "")
    with Partner() as partner, relaying(tmp_path, source, partner=partner.url) as running:
        partner.plays(*(b"HTTP/1.1 200 OK\r\n" + rest for rest in UNREADABLE.values()), (404, b""))
        for number in range(len(UNREADABLE) + 1):
            running.send("relay", f"<m{number}/>")
        eventually(lambda: running.app.messages("errors"))
    with relaying(tmp_path, source, partner=partner.url) as running:
        assert ["status 404" in error.xml for error in running.settled("errors")] == [True]
    assert len({request.body for request in partner.requests}) == len(partner.requests)


@embedded_only
def test_an_answer_may_be_compressed_and_have_long_and_many_headers(hub):
    headers = {"Content-Security-Policy": "x" * 100_000} | {f"X-{n}": "y" for n in range(200)}
    body = b"<paid>%b</paid>" % (b"x" * 2_000_000)
    id = call(hub, "posts", (200, gzip.compress(body), headers | {"Content-Encoding": "gzip"}))
    assert hub.outcome("answers", id).body == body


@pytest.mark.parametrize("unknown", [(504, b""), b""], ids=["504", "hang-up"])
def test_409_is_retried_after_an_attempt_of_unknown_outcome(hub, unknown):
    assert hub.outcome("answers", call(hub, "posts", unknown, (409, b""), (409, b""), PAID)).xml == "<paid/>"
    id = call(hub, "soap11", unknown, (409, FAULT), (200, ENVELOPE % b"<paid/>"))
    assert hub.outcome("answers", id).xml.startswith("<paid")


@pytest.mark.parametrize("before", [[], [(429, b"")]])
def test_any_other_409_fails_for_good(hub, before):
    assert "status 409" in hub.error(call(hub, "posts", *before, (409, b""), PAID)).findtext("description")


def test_409_is_retried_after_a_restart(tmp_path):
    with Partner(lambda _: (504, b"")) as partner:
        with relaying(tmp_path, partner=partner.url) as running:
            id = running.send("relay", "<pay/>")
            eventually(lambda: partner.requests)
        partner.plays((409, b""), PAID)
        with relaying(tmp_path, partner=partner.url) as running:
            assert running.outcome("answers", id).xml == "<paid/>"


def test_409_is_retried_after_another_gateway_but_not_by_the_first(tmp_path, bootstrap):
    (tmp_path / "app.dq").write_text(RELAY)
    with Partner() as partner, Deployed(tmp_path / "app.dq", tmp_path, bootstrap, {"partner": partner.url}) as deployed:
        partner.plays((409, b""), (504, b""))
        deployed.start_workers()
        deployed.produce("relay", [b"<refused/>"])
        gateway, port = start_gateway(deployed)
        running = Running(deployed.app, port)
        eventually(lambda: running.app.messages("errors"))
        id = running.send("relay", "<pay/>")
        eventually(lambda: len(partner.requests) > 1)
        gateway.stop()
        partner.plays((409, b""), PAID)
        start_gateway(deployed)
        assert running.outcome("answers", id).xml == "<paid/>"


@pytest.mark.parametrize(
    ("wait", "seconds"),
    [
        ("120", 120),
        ("Sun, 06 Nov 1994 08:50:07 GMT", 30),
        ("Sunday, 06-Nov-94 08:50:07 GMT", 30),
        ("Sun Nov  6 08:50:07 1994", 30),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("Sun, 99 Nov 1994 08:00:00 GMT", None),
        ("soon", None),
        ("", None),
    ],
)
def test_retry_after_is_seconds_or_a_date_by_the_partners_clock(wait, seconds):
    assert Response(503, {"Retry-After": wait, "Date": "Sun, 06 Nov 1994 08:49:37 GMT"}).retry_after == seconds


def test_a_fault_with_a_date_to_come_back_is_retried(hub):
    busy = (503, FAULT, {"Retry-After": formatdate(time.time(), usegmt=True)})
    assert hub.outcome("answers", call(hub, "soap11", busy, (200, ENVELOPE % b"<paid/>"))).xml.startswith("<paid")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, b"<html><body>Please log in</body></html>"), "expected a SOAP Envelope, but found html"),
        ((202, b"OK"), "not well-formed"),
        ((200, ENVELOPE % b"<note/><e:Fault><faultstring>no</faultstring></e:Fault>"), "SOAP fault: no"),
        ((200, *package((b"root", b"<html/>"), (b"other", ENVELOPE % b""))), "found html"),
        ((200, *package((b"root", ENVELOPE % b""), start='; start="<gone>"')), "no root part"),
        ((200, *package((b"root", FAULT))), "SOAP fault: no such account"),
        ((500, *package((b"a", b"x"), (b"root", FAULT), start='; start="<root>"')), "SOAP fault: no such account"),
    ],
)
@embedded_only
def test_a_soap_call_without_a_response_queue_fails_once(hub, answer, words):
    assert words in hub.error(call(hub, "oneWay", answer)).findtext("description")
    assert len(hub.partner.requests) == 1


@embedded_only
@pytest.mark.parametrize("answer", [(202, b""), (200, ENVELOPE % b"<a/><b/>"), (200, *package((b"r", ENVELOPE % b"")))])
def test_nothing_or_an_envelope_is_a_delivery(hub, answer):
    id = call(hub, "oneWay", answer)
    eventually(lambda: hub.partner.requests)
    hub.error(call(hub, "oneWay", (404, b"")))
    assert not hub.caused("errors", id)


def test_an_mtom_answer_keeps_its_attachments(hub):
    include = b'<scan><Include xmlns="http://www.w3.org/2004/08/xop/include" href="cid:a%40b"/></scan>'
    scan = b"\x00\xff\r\n\n\r--\x85"
    answer = hub.outcome("answers", call(hub, "soap11", (200, *package((b"r", ENVELOPE % include), (b"a@b", scan)))))
    assert b64decode(answer.xml.partition(">")[2].removesuffix("</scan>")) == scan
    error = hub.error(call(hub, "soap11", (200, *package((b"r", ENVELOPE % b"<scan/>"), (b"a@b", scan)))))
    assert "an attachment that the SOAP Body does not include" in error.findtext("description")


@embedded_only
@pytest.mark.parametrize("charset", ["iso-8859-1", "klingon"])
def test_an_answer_under_a_wrong_label_is_an_error_that_holds_it(hub, charset):
    body = '<?xml version="1.0" encoding="UTF-8"?><name>Müller</name>'.encode()
    error = hub.error(call(hub, "posts", (200, body, {"Content-Type": f"text/xml; charset={charset}"})))
    assert (error.get("code"), error.findtext("message/name")) == ("DQMS0001", "Müller")
    assert charset in error.findtext("description")
    assert len(hub.partner.requests) == 1


def test_large_answers_wait_for_each_other_and_small_ones_for_none(monkeypatch):
    async def post_all(url):
        client, first, second = HttpClient(60, 1000), AsyncExitStack(), AsyncExitStack()
        await client.send(Request("POST", url, {}, bytes(500)), first)
        waiting = asyncio.create_task(client.send(Request("POST", url, {}, bytes(600)), second))
        assert (await client.send(Request("POST", url, {}, b"small"), AsyncExitStack())).body == b"small"
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        await first.aclose()
        assert (await waiting).body == bytes(600)
        await client.close()

    monkeypatch.setattr(http_client, "SMALL_ANSWER_BYTES", 100)
    monkeypatch.setattr(http_client, "MAX_LARGE_ANSWERS", 1)
    with Partner(lambda request: (200, request.body)) as partner:
        asyncio.run(post_all(URL(partner.url)))


def read_options(folder, options):
    (folder / "app.dq").write_text(f'create queue o kind outgoing mode persistent interface "http" {options};')
    application = load_application(folder / "app.dq")
    return CompiledApplication(application).options(application.queues["o"])


@pytest.mark.parametrize(
    "options",
    [
        'url "http://partner.invalid/" token "sesame"',
        'url "http://localhost.invalid/" token "sesame" tls "on"',
        'url "http://127.0.0.1.invalid/" token "sesame"',
        'url "http://me:sesame@partner.invalid/"',
        'url "http://:sesame@partner.invalid/"',
    ],
)
def test_no_credential_goes_to_another_machine_in_the_clear(tmp_path, options):
    with pytest.raises(XQueryError, match=r'another machine without TLS.*tls "off"') as refusal:
        read_options(tmp_path, options)
    assert "sesame" not in refusal.value.description


@pytest.mark.parametrize(
    "options",
    [
        'url "https://partner.invalid/" token "sesame"',
        'url "http://partner.invalid/" token "sesame" tls "off"',
        'url "http://partner.invalid/"',
        'url "http://LocalHost/" token "sesame"',
        'url "http://me:sesame@[::1]/"',
    ],
)
def test_tls_this_machine_or_the_queues_word_lets_it_go(tmp_path, options):
    assert read_options(tmp_path, options).timeout == 3600
