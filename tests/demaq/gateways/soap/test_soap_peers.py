"""zeep and Demaq itself as peers, embedded and on Kafka."""

import random
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
import zeep
from lxml import etree
from zeep.plugins import HistoryPlugin
from zeep.wsa import WsAddressingPlugin
from zeep.wsse.username import UsernameToken

from tests.demaq.gateways.soap.calling import PASSWORD, ask, blocks, forward, relay, stored, timestamp
from tests.demaq.gateways.test_soap import zeep_client

SCAN = b"\r\n%PDF" + random.Random(1).randbytes(3000) + b"%%EOF\r\n"


def client_of(desk, path, wsse=None, **headers):
    client, history = zeep_client(f"http://127.0.0.1:{desk.port}{path}?wsdl", **headers), HistoryPlugin()
    client.wsse, client.plugins = wsse, [WsAddressingPlugin(), history]
    return client.service, history


def test_zeep_calls_with_addressing_and_a_token_and_repeats_its_call(any_desk):
    for _ in range(2):
        now = datetime.now(UTC)
        stamp = etree.fromstring(timestamp(now.isoformat(), (now + timedelta(hours=1)).isoformat()))
        login = UsernameToken("ann", PASSWORD, timestamp_token=stamp)
        service, history = client_of(any_desk, "/named", login, **{"Idempotency-Key": "zeep"})
        filed = service.file(scan=b"once")
        assert (filed.scan, filed.by) == (b"once", "ann")
        request, reply = history.last_sent["envelope"], history.last_received["envelope"]
        assert (blocks(reply, "Action"), blocks(reply, "RelatesTo")) == (
            ["urn:filed"],
            blocks(request, "MessageID")[:1],
        )
        assert reply.find("{*}Header/{*}Security/{*}Timestamp/{*}Expires") is not None
    [message] = [message for message in any_desk.settled("named") if b64encode(b"once") in message.body]
    assert (message.properties["action"], message.properties["caller"]) == ("urn:file", "ann")
    assert "UsernameToken" not in str(message.properties)


@pytest.mark.parametrize(
    ("login", "code", "words"),
    [
        (UsernameToken("ann", "wrong"), "FailedAuthentication", "not those of a caller"),
        (UsernameToken("ann", PASSWORD, use_digest=True), "UnsupportedSecurityToken", "send PasswordText"),
        (None, "Client", "needs a caller's secret"),
    ],
)
def test_zeep_is_refused_with_the_standard_fault(any_desk, login, code, words):
    service, history = client_of(any_desk, "/named", login)
    with pytest.raises(zeep.exceptions.Fault, match=words) as raised:
        service.ping("x")
    assert raised.value.code.endswith(f":{code}")
    assert blocks(history.last_received["envelope"], "RelatesTo") == blocks(history.last_sent["envelope"], "MessageID")


def test_zeep_reads_an_mtom_reply(any_desk):
    service, history = client_of(any_desk, "/packed")
    assert service.file(scan=SCAN).scan == SCAN
    assert history.last_received["http_headers"]["Content-Type"].startswith("multipart/related")
    assert SCAN in ask(any_desk, "/packed", f"<scan>{b64encode(SCAN).decode()}</scan>").body


def test_one_gateway_calls_another_with_all_options(any_desk):
    forward(any_desk, "/named")
    sent = f'<d:file xmlns:d="urn:desk" xmlns:unused="urn:u"><d:scan>{b64encode(SCAN).decode()}</d:scan></d:file>'
    answer = any_desk.outcome("answers", relay(any_desk, "all", sent, answers=()))
    assert etree.fromstring(answer.body).findtext("{*}by") == "ann"
    assert SCAN in any_desk.partner.requests[0].body
    assert sent in [message.xml for message in any_desk.settled("named")]


def test_a_prefix_in_understands_is_that_of_its_own_file(any_desk):
    block = '<Lock xmlns="{}" e:mustUnderstand="1"/>'
    accepted = ask(any_desk, "/locked", "<a/>", block.format("urn:locks"))
    assert "urn:locks" in stored(any_desk, "locked", accepted).properties["soap-header"]
    assert ask(any_desk, "/locked", "<a/>", block.format("urn:other")).status == 500
