"""An application that calls a JSON partner: steering, answers, concurrency, and a token that expires."""

import json
import threading
from base64 import b64encode
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from demaq.gateways.http import sink
from tests.demaq.gateways.outgoing.peers import JSON, Provider
from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import SECRET, embedded, on_kafka
from tests.support.waiting import eventually

APP = Path(__file__).parent / "erp.dq"
OK = (200, b'{"id": 1}', JSON)
BASIC = b64encode(f"clerk:{SECRET}".encode()).decode()
ENVELOPE = b'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>%b</e:Body></e:Envelope>'

also_on_kafka = pytest.mark.parametrize("erp", ["embedded", "kafka"], indirect=True)


@pytest.fixture(scope="module")
def deployments(request, tmp_path_factory):
    """Starts the application on first use, for each runtime."""
    started = {}

    def running(runtime):
        if runtime not in started:
            folder = tmp_path_factory.mktemp("erp")
            partner, provider = stack.enter_context(Partner()), stack.enter_context(Provider(secret=SECRET))
            variables = {"erp": partner.url, "provider": provider.url, "secret": SECRET}
            if runtime == "embedded":
                erp = stack.enter_context(embedded(APP, folder, variables))
            else:
                erp = stack.enter_context(on_kafka(APP, folder, request.getfixturevalue("bootstrap"), variables))
            erp.partner, erp.provider, started[runtime] = partner, provider, erp
        return started[runtime]

    with ExitStack() as stack:
        yield running


@pytest.fixture
def erp(request, deployments):
    return deployments(getattr(request, "param", "embedded"))


def call(erp, body, *answers):
    erp.partner.plays(*answers)
    return erp.send("calls", body)


def numbers(queue, count):
    return f"<{queue}>{''.join(f'<n>{n}</n>' for n in range(count))}</{queue}>"


@also_on_kafka
def test_a_partner_whose_token_expires_and_which_is_down_for_a_while_gets_every_message(erp):
    taken, statuses, lock = [], Counter(), threading.Lock()
    erp.provider.issued.clear()

    def answer(request):
        with lock:
            if len(taken) == 20 and statuses[503] < 3:
                status = 503
            elif status := 201 if erp.provider.accepts(request) else 401:
                taken.extend([json.loads(request.body)["n"]] * (status == 201))
            if status == 201 and len(taken) == 10:
                erp.provider.valid.clear()
            statuses[status] += 1
        return status, request.body, JSON

    erp.partner.answer = answer
    id = erp.send("calls", numbers("oauth", 30))
    eventually(lambda: len(erp.caused("answers", id)) >= 30)
    erp.app.drain()
    assert sorted(taken) == list(range(30))
    assert sorted(int(each.xml.split(">")[2].split("<")[0]) for each in erp.caused("answers", id)) == list(range(30))
    assert (len(erp.provider.issued), statuses[503], erp.caused("errors", id)) == (2, 3, [])
    assert b"scope=a+b" in erp.provider.requests[0].body

    old, new = erp.provider.issued
    echo = json.dumps({"seen": [old, new]}).replace("/", "\\/").encode()
    answered = erp.outcome("answers", call(erp, numbers("oauth", 1), (200, echo, JSON | {"X-Seen": new})))
    assert (answered.xml.count(">***<"), answered.properties["header.x-seen"]) == (2, "***")
    assert '["***", "***"]' in erp.error(call(erp, numbers("oauth", 1), (400, echo))).findtext("description")


@also_on_kafka
def test_properties_steer_the_request_and_the_answer_has_the_partners_headers(erp):
    steering = 'method="patch" path="/orders/A 1?x#ü" q="a&amp;b=+" tenant="8" note="hi" key="k1" type="text/json"'
    headers = JSON | {"Location": "/api/orders/1", "Set-Cookie": "s=1", "Authorization": "x"}
    answer = erp.outcome("answers", call(erp, f"<json {steering}/>", (201, b'{"sum": 1.10}', headers)))
    [request] = erp.partner.requests
    assert (request.method, request.path) == ("PATCH", "/api/orders/A%201%3Fx%23%C3%BC?tenant=7&q=a%26b%3D%2B")
    sent = [request.headers.get_all(name) for name in ("X-Note", "Idempotency-Key", "Content-Type", "Authorization")]
    assert sent == [["hi"], ["k1"], ["text/json"], [f"Basic {BASIC}"]]
    assert (json.loads(request.body), ">1.10<" in answer.xml) == ({"amount": 10.1}, True)
    assert (answer.properties["status"], answer.properties["header.location"]) == ("201", "/api/orders/1")
    assert not {"header.set-cookie", "header.authorization"} & answer.properties.keys()


@also_on_kafka
def test_a_parameter_may_have_punctuation_in_its_name_and_several_values(erp):
    for count in (0, 1, 11):
        ids = "".join(f"<id>{n},#</id>" for n in range(count))
        erp.outcome("answers", call(erp, f"<search>{ids}</search>", OK))
        assert erp.partner.requests[0].path.split("&") == [
            *("/api/?tenant=7", "$filter=Name%20eq%20%27A%26B%27", "page%5Bsize%5D=20"),
            *(f"ids%5B%5D={n}%2C%23" for n in range(count)),
            *("sort=a", "sort=1.5"),
        ]


def test_a_401_to_new_tokens_fails_a_message_only_if_it_lasts(erp, monkeypatch):
    monkeypatch.setattr(sink, "_TOKEN_PAUSE_SECONDS", 0)
    assert erp.outcome("answers", call(erp, numbers("oauth", 1), *[(401, b"")] * 7, OK))
    assert "status 401" in erp.error(call(erp, numbers("oauth", 1), (401, b""))).findtext("description")
    assert len(erp.partner.requests) == 8


@also_on_kafka
def test_an_answer_steers_no_request(erp):
    id = call(erp, "<lookups/>", (200, b"<found/>", {"X-Note": "theirs", "Content-Type": "text/xml"}), OK)
    erp.outcome("answers", id)
    lookup, passed_on = erp.partner.requests
    assert (lookup.method, passed_on.method, passed_on.body) == ("GET", "PUT", b"<found/>")
    assert (passed_on.headers["X-Note"], passed_on.headers["Content-Type"]) == (None, "application/xml; charset=utf-8")
    assert passed_on.headers["Accept"] == "application/json"


def test_a_timer_keeps_the_steering_of_its_rule(erp):
    erp.outcome("answers", call(erp, "<later/>", OK))
    assert erp.partner.requests[0].path == "/late"


def test_no_property_overrides_an_option_or_a_reserved_header(erp):
    erp.outcome("answers", call(erp, "<labels/>", OK))
    [request] = erp.partner.requests
    assert (request.method, request.path, request.body) == ("POST", "/api/?tenant=7", b"{}")
    assert request.headers.get_all("Authorization") == [f"Basic {BASIC}"]
    assert request.headers.get_all("Host") == [f"127.0.0.1:{erp.partner.port}"]


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE"])
def test_some_methods_send_no_body(erp, method):
    answer = erp.outcome("answers", call(erp, f'<json method="{method}"/>', (200, b"" if method == "HEAD" else b"1")))
    [request] = erp.partner.requests
    assert (request.method, request.body, request.headers["Content-Type"]) == (method, b"", None)
    assert (answer.xml == '<answer status="200"/>') == (method == "HEAD")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('<json path="../admin"/>', "http.path must stay below the url"),
        ('<json note="a&#13;&#10;Host: b"/>', "header.X-Note holds a line break"),
        ('<json method="CONNECT"/>', "http.method takes GET, "),
        ("<misfit/>", 'cannot be sent in the format "json"'),
    ],
)
def test_a_bad_value_fails_its_message_alone(erp, body, words):
    error = erp.error(call(erp, body, OK))
    assert (error.get("code"), erp.partner.requests) == ("DQGW0001", [])
    assert words in error.findtext("description")
    assert erp.outcome("answers", call(erp, "<json/>", OK))


@pytest.mark.parametrize(
    ("response", "xml"),
    [
        ((422, b'"no"', JSON), '<string xmlns="http://www.w3.org/2005/xpath-functions">no</string>'),
        ((404, b""), '<answer status="404"/>'),
        ((204, b""), '<answer status="204"/>'),
        (
            (500, b"<h1>\x00Oops</h1>\n" + BASIC.encode()),
            '<answer status="500">&lt;h1&gt;\ufffdOops&lt;/h1&gt; ***</answer>',
        ),
        (
            b"HTTP/1.1 404 No\r\nContent-Encoding: gzip\r\n\r\nplain",
            '<answer status="404" problem="it is cut short or wrongly compressed"/>',
        ),
    ],
)
def test_a_status_in_answers_is_an_answer_whatever_its_body(erp, response, xml):
    answer = erp.outcome("answers", call(erp, "<json/>", response))
    assert (answer.xml, len(erp.partner.requests)) == (xml, 1)
    assert answer.properties["status"] in ("204", "404", "422", "500")


def test_a_409_in_answers_is_retried_only_in_doubt_and_with_retry_after(erp):
    busy = (409, b"", {"Retry-After": "0"})
    for script, count in ([busy], 1), ([(504, b""), busy, (409, b"")], 3):
        answer = erp.outcome("answers", call(erp, "<json/>", *script, OK))
        assert (answer.properties["status"], len(erp.partner.requests)) == ("409", count)


def test_broken_json_is_an_error_without_secrets(erp):
    id = call(erp, "<json/>", (200, f'{{"a":\n{SECRET}'.encode(), JSON))
    assert "line 2" in erp.error(id).findtext("description")
    assert SECRET not in erp.outcome("errors", id).xml


def test_an_errors_description_loses_the_key_that_a_rule_has_sent(erp):
    error = erp.error(call(erp, '<json api-key="k3y-0f-a-rule"/>', (403, b"unknown key k3y-0f-a-rule")))
    assert error.findtext("description").endswith("unknown key ***")


def test_a_token_goes_into_the_header_that_the_queue_names(erp):
    answer = erp.outcome("answers", call(erp, "<keyed/>", (200, f"<seen>{SECRET}</seen>".encode())))
    [request] = erp.partner.requests
    assert (request.headers.get_all("X-Api-Key"), request.headers["Authorization"]) == ([SECRET], None)
    assert answer.xml == "<seen>***</seen>"


def test_a_large_answer_arrives_whole(erp):
    answer = erp.outcome("answers", call(erp, "<xml/>", (200, json.dumps(list(range(10_000))).encode(), JSON)))
    assert answer.xml.count("<number>") == 10_000


def test_soap_inherits_steering_answers_and_redaction(erp):
    echo = (200, ENVELOPE % f"<seen>{SECRET}</seen>".encode(), {"ETag": "1"})
    answer = erp.outcome("answers", call(erp, "<soap/>", echo))
    [request] = erp.partner.requests
    assert (request.path, request.headers["X-Note"], request.headers["SOAPAction"]) == ("/v2", "hello", '"urn:post"')
    assert (">***<" in answer.xml, answer.properties["header.etag"]) == (True, "1")
    assert erp.outcome("answers", call(erp, "<soap/>", (404, b"gone"))).xml == '<answer status="404">gone</answer>'


@also_on_kafka
def test_one_at_a_time_keeps_the_order_across_retries(erp):
    seen = []

    def answer(request):
        seen.append(request.root.text)
        return 500 if len(seen) in (2, 3) else 204, b""

    erp.partner.answer = answer
    erp.send("calls", numbers("single", 3))
    eventually(lambda: len(seen) == 5)
    assert seen == list("01112")


def test_messages_that_wait_for_a_retry_leave_the_concurrency_to_others(erp):
    taken = set()

    def answer(request):
        if (n := int(request.root.text)) < 3 and 3 not in taken:
            return 500, b""
        taken.add(n)
        return 204, b""

    erp.partner.answer = answer
    erp.send("calls", numbers("triple", 4))
    eventually(lambda: len(taken) == 4)


def test_concurrency_is_the_number_of_deliveries_in_flight(erp):
    three, in_flight, counts = threading.Barrier(3), [], []

    def answer(request):
        in_flight.append(request)
        counts.append(len(in_flight))
        three.wait(60)
        in_flight.remove(request)
        return 204, b""

    erp.partner.answer = answer
    erp.send("calls", numbers("triple", 12))
    eventually(lambda: len(counts) == 12 and not in_flight)
    assert max(counts) == 3
