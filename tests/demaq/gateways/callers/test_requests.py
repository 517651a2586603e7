"""What an incoming `http` queue makes of a request: its caller, its headers, its query and its format."""

import json
import uuid

import pytest

from tests.demaq.gateways.callers.calling import (
    BOBS_SECRET,
    anns_secret,
    as_ann,
    as_bob,
    basic,
    bearer,
    desk_in,
    greeted,
)
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import embedded
from tests.demaq.gateways.test_soap import S11, envelope

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with embedded(desk_in(folder), folder / "data") as running:
        yield running


def stored(running, path, headers, body="<a/>"):
    """The properties that a request has added to its message."""
    response = running.post(f"/queues/{path}", body, headers)
    assert response.status < 300, response.body
    message = running.outcome(path.partition("?")[0].strip("/"), response.headers["Demaq-Id"])
    return {name: value for name, value in message.properties.items() if name not in ("correlation", "queue")}


def test_a_caller_is_named_by_bearer_or_basic(desk):
    assert [greeted(desk, headers) for headers in (as_ann(), basic("ann", anns_secret()[0]))] == ["ann", "ann"]
    assert [greeted(desk, basic("bob", BOBS_SECRET, encoding)) for encoding in ("utf-8", "latin-1")] == ["bob", "bob"]


def test_others_are_refused(desk):
    secret, hash = anns_secret()
    wrong = [{}, bearer(""), bearer(hash), basic("bob", secret), basic("", secret), {"Authorization": "Basic \xff"}]
    for headers in wrong:
        response = desk.post("/queues/asks", "<ask/>", headers)
        assert (response.status, response.root.get("code")) == (401, "DQGW0012")
        assert "Basic realm=" in response.headers["WWW-Authenticate"] and secret.encode() not in response.body
    assert desk.post("/queues/locked", "<a/>", as_ann()).status == 401


def test_the_caller_cannot_be_claimed(desk):
    claims = {"header.caller": "bob", "query.caller": "bob"}
    assert stored(desk, "asks?caller=bob", as_ann() | {"Caller": "bob"}) == claims | {"caller": "ann"}
    assert stored(desk, "open?caller=bob", as_ann() | {"Caller": "bob"}) == claims


def test_a_key_belongs_to_its_caller_and_its_query(desk):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    ann, bob = (desk.post("/queues/asks?n=1", "<ask/>", key | caller) for caller in (as_ann(), as_bob()))
    assert (ann.root.get("to"), bob.root.get("to")) == ("ann", "bob")
    again = key | basic("ann", anns_secret()[0]) | {"X-Trace": "2", "User-Agent": "other"}
    assert desk.post("/queues/asks?n=1", "<ask/>", again).body == ann.body
    assert [desk.post(f"/queues/asks{query}", "<ask/>", again).status for query in ("?n=2", "")] == [422, 422]
    assert [desk.post(f"/queues/open{query}", "<a/>", key).status for query in ("", "?n=2")] == [202, 422]


def test_a_header_that_makes_a_slice_key_is_part_of_the_request(desk):
    attempts = [{"X-Tenant": "a"}, {"X-Tenant": "a", "X-Trace": "2"}, {"X-Tenant": "b"}, {}]
    statuses = [desk.post("/queues/routed", "<a/>", {"Idempotency-Key": "k"} | each).status for each in attempts]
    assert (statuses, len(desk.settled("routed"))) == ([202, 202, 422, 422], 1)


def test_headers_and_the_query_become_properties(desk):
    headers = {"X-Shop": "Zoë", "X-City": "Köln".encode(), "X-Author": "a", "X-Hub-Signature-256": "s", "Accept": "*/*"}
    assert stored(desk, "open/?Page=2&tag=a&tag=b+c&q=%C3%A9%00&flag", headers) == {
        "header.x-shop": "Zoë",
        "header.x-city": "Köln",
        "header.x-author": "a",
        "header.x-hub-signature-256": "s",
        "query.Page": "2",
        "query.tag": "a,b c",
        "query.q": "é\ufffd",
        "query.flag": "",
    }
    assert desk.post("/queues/asks", "<ask/>", as_ann() | {"x-trace": "7"}).root.get("trace") == "7"


def test_credentials_become_no_properties(desk):
    names = "Authorization Proxy-Authorization Cookie X-Api-Key apikey X-Auth-Token X-Token Ocp-Apim-Subscription-Key"
    headers = dict.fromkeys(names.split(), "s") | {"X-Original-URI": "/queues/open?access_token=s"}
    headers["Referer"] = "https://ann:s@shop.example/"
    assert stored(desk, "open?access_token=s&apiKey=s&client_secret=s&password=s&sig=s&token=s", headers) == {}


def test_headers_never_make_a_request_too_large(tmp_path, desk):
    large = {f"X-Large-{number}": "x" * 8000 for number in range(100)}
    properties = stored(desk, "open", large | {"X-Small": "1"})
    assert properties["header.x-small"] == "1" and len(properties) == 5

    (tmp_path / "app.dq").write_text('create queue calls kind incoming mode persistent interface "soap";')
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running:
        body = envelope(S11, "<a/>", f"<h>{'h' * 120_000}</h>")
        assert set(stored(running, "calls?dry=yes", large, body)) == {"query.dry", "soap-header"}


def test_a_rule_sets_headers_of_the_reply_but_no_framing_and_no_line(desk, caplog):
    response = desk.post("/queues/asks", "<ask>fine</ask>", as_ann())
    assert (response.headers["X-Note"], response.root.get("to")) == ("fine", "ann")
    response = desk.post("/queues/asks", "<ask>a&#13;&#10;X-Forged: 1</ask>", as_ann())
    assert (response.status, response.headers["X-Note"], response.headers["X-Forged"]) == (200, None, None)
    assert "without its 'header.X-Note', which has a line break" in caplog.text


def test_headers_from_and_for_others_do_not_reach_the_caller(tmp_path):
    with Partner(lambda _: (200, b"<answer/>", {"X-Inside": "1"})) as partner:
        (tmp_path / "app.dq").write_text(f"""
            create queue relayed kind incoming mode transient response answers interface "http";
            create queue copied kind incoming mode transient response posts interface "http";
            create queue posts kind outgoing mode transient response answers interface "http" url "{partner.url}";
            create queue answers kind basic mode persistent;
            create rule relay for relayed enqueue message . into posts;
            create rule copy for copied enqueue message . into posts with header.X-Inside value 2;
        """)
        with embedded(tmp_path / "app.dq", tmp_path / "data") as running:
            responses = [running.post(f"/queues/{queue}", "<a/>") for queue in ("relayed", "copied")]
            assert [(each.body, each.headers["X-Inside"]) for each in responses] == [
                (b"<answer/>", None),
                (b"<a/>", None),
            ]
            assert running.settled("answers")[0].properties["header.x-inside"] == "1"


@pytest.mark.parametrize("headers", [JSON, {}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_json_in_and_out(desk, headers):
    response = desk.post("/queues/orders", '{"price": 1.10}', headers)
    assert (response.status, response.headers.get_content_type()) == (201, "application/json")
    assert json.loads(response.body, parse_float=str) == {"price": "1.10"}


def test_a_large_reply_is_encoded_too(desk):
    assert json.loads(desk.post("/queues/orders", json.dumps([*range(9000)]), JSON).body) == [*range(9000)]


def test_a_json_caller_gets_receipts_and_errors_in_json(desk, caplog):
    receipt = desk.post("/queues/notes", "{}", JSON)
    assert (receipt.status, json.loads(receipt.body)) == (202, {"id": receipt.headers["Demaq-Id"]})
    broken = desk.post("/queues/notes", '{\n"a": }', JSON)
    assert (broken.status, "line 2" in json.loads(broken.body)["description"]) == (400, True)
    assert desk.post("/queues/notes", "<a/>").status == 415

    unsent = desk.post("/queues/orders?as=xml", "{}", JSON)
    assert (unsent.status, json.loads(unsent.body)["message-id"]) == (500, unsent.headers["Demaq-Id"])
    assert f"the reply to {unsent.headers['Demaq-Id']} cannot be sent" in caplog.text


def test_a_reply_has_the_response_format_and_its_type_is_no_header_line(desk):
    sheet, csv = "a;b\r\n1;é\r\n".encode("utf-8-sig"), {"Content-Type": "text/csv"}
    response = desk.post("/queues/sheets?type=text/markdown", sheet, csv)
    assert (response.body.decode(), response.headers["Content-Type"]) == ("1|é", "text/markdown; charset=utf-8")
    response = desk.post("/queues/sheets?type=text/plain%0D%0AX-Forged:1", sheet, csv)
    assert (response.status, response.headers["X-Forged"]) == (500, None)
