import threading
from base64 import b64decode
from urllib.parse import unquote, unquote_plus

import pytest

from demaq.gateways.core import dispatcher as dispatch
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import SECRET, embedded
from tests.support.waiting import eventually

RELAY = """
    declare variable $partner external;
    declare variable $timeout external := "PT1H";
    create queue relay kind incoming mode transient;
    create queue posts kind outgoing mode transient response answers interface "http" url $partner timeout $timeout;
    create queue answers kind basic mode persistent;
    create rule relay for relay enqueue message . into posts;
"""


def relaying(folder, source=RELAY, **variables):
    (folder / "app.dq").write_text(source)
    return embedded(folder / "app.dq", folder / "data", variables)


def test_retries_carry_one_key_and_the_answer_the_correlation(hub):
    latin = {"Content-Type": "text/xml; charset=iso-8859-1"}
    hub.partner.plays((503, b""), (408, b""), (429, b""), (201, "<ok>é</ok>".encode("latin-1"), latin))
    id = hub.send("relay", "<posts><a/></posts>")
    answer = hub.outcome("answers", id)
    assert (answer.xml, answer.properties["status"]) == ("<ok>é</ok>", "201")
    sent = [(r.body, r.headers["Idempotency-Key"], r.headers["Authorization"]) for r in hub.partner.requests]
    assert sent == [(b"<a/>", hub.outcome("posts", id).id, f"Bearer {SECRET}")] * 4


@pytest.mark.parametrize("status", [302, 404])
def test_any_other_status_fails_for_good_and_shows_no_secret(hub, status):
    hub.partner.plays((status, f"nothing at /posts?key={SECRET}".encode(), {"Location": hub.partner.url}))
    id = hub.send("relay", "<posts><a/></posts>")
    error = hub.error(id)
    assert (error.get("code"), error.get("queue"), error.find("message")[0].tag) == ("DQGW0001", "posts", "a")
    assert f"status {status}: nothing at" in error.findtext("description")
    assert SECRET not in hub.outcome("errors", id).xml
    assert len(hub.partner.requests) == 1


@pytest.mark.parametrize("status", [200, 400])
def test_a_partner_that_quotes_the_request_gives_no_secret_away(tmp_path, status):
    def quoting(request):
        path = request.status_or_path
        return status, f"{path} {unquote(path)} {unquote_plus(path)} {request.headers['Authorization']}".encode()

    (tmp_path / "app.dq").write_text("""
        declare variable $url external;
        create queue relay kind incoming mode transient;
        create queue posts kind outgoing mode transient response relay interface "http" url $url token "sesame/3";
        create rule relay for relay enqueue message . into posts;
    """)
    with Partner(quoting) as partner:
        url = f"{partner.url}/sesame%201?key=sesame+2%2F%2B=="
        with embedded(tmp_path / "app.dq", tmp_path / "data", {"url": url}) as running:
            error = running.error(running.send("relay", "<a/>"))
    words = error.findtext("description") + b64decode(error.findtext("message[@encoding]", "")).decode()
    assert words.endswith("/***?key=*** /***?key=*** /***?key=*** Bearer ***")


def test_retries_end_at_the_timeout(hub):
    hub.partner.plays((500, b""))
    assert "within 0.5 s" in hub.error(hub.send("relay", "<briefPosts><a/></briefPosts>")).findtext("description")


def test_an_answer_that_is_not_xml_is_an_error(hub):
    hub.partner.plays((200, b"OK"))
    assert hub.error(hub.send("relay", "<posts><a/></posts>")).get("code") == "DQMS0001"


@pytest.mark.parametrize("trouble", ["fails", "hangs"])
def test_one_troubled_message_holds_up_no_other(hub, trouble):
    is_over = threading.Event()

    def answer(request):
        if request.body == b"<troubled/>" and not is_over.wait(None if trouble == "hangs" else 0):
            return 500, b""
        return 200, request.body

    hub.partner.answer = answer
    troubled, sound = (hub.send("relay", f"<posts><{name}/></posts>") for name in ("troubled", "sound"))
    try:
        assert hub.outcome("answers", sound).xml == "<sound/>"
    finally:
        is_over.set()
    assert hub.outcome("answers", troubled).xml == "<troubled/>"


def test_messages_outlast_an_outage_and_a_restart(tmp_path):
    partner, bodies = Partner(lambda request: (200, request.body)), [f'<m n="{n}"/>' for n in range(100)]
    with relaying(tmp_path, partner=partner.url) as running:
        for body in bodies:
            running.send("relay", body)
    with relaying(tmp_path, partner=partner.url) as running, partner:
        eventually(lambda: len(running.app.messages("answers")) >= len(bodies))
        assert sorted(message.xml for message in running.settled("answers")) == sorted(bodies)


def test_order_outlasts_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "HEAD_START_SECONDS", 60)  # However slow the machine is.
    bodies = [b'<m n="%d"/>' % n for n in range(10)]
    with Partner(lambda _: (503, b"")) as partner, relaying(tmp_path, partner=partner.url) as running:
        for body in bodies:
            running.send("relay", body)
        eventually(lambda: len(partner.requests) >= 3)
        assert {request.body for request in partner.requests} == {bodies[0]}
        partner.answer = lambda request: (200, request.body)
        eventually(lambda: len(running.app.messages("answers")) == len(bodies))
        assert [message.body for message in running.app.messages("answers")] == bodies


def test_messages_that_wait_out_an_outage_share_its_timeout(tmp_path):
    with relaying(tmp_path, partner=Partner().url, timeout="1") as running:
        for _ in range(200):
            running.send("relay", "<a/>")
        eventually(lambda: len(running.app.messages("errors")) == 200)
        assert "Connection refused" in running.app.messages("errors")[0].xml


def test_an_error_queue_that_cannot_be_delivered_does_not_loop(tmp_path):
    source = """
        declare variable $partner external;
        create queue errors kind outgoing mode persistent interface "http" url $partner;
        create queue input kind incoming mode transient;
        create rule fail for input error();
    """
    with Partner(lambda _: (404, b"")) as partner, relaying(tmp_path, source, partner=partner.url) as running:
        running.send("input", "<a/>")
        eventually(lambda: len(partner.requests) >= 2)
    with relaying(tmp_path, source, partner=partner.url) as running:
        assert len(running.settled("errors")) == 2
