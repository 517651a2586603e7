"""What a caller is told of its request: the reply, or a code and an id."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.demaq.gateways.partners import XML, Partner
from tests.demaq.gateways.running import embedded, on_kafka
from tests.demaq.gateways.test_soap import S11, S12, TYPES, envelope
from tests.support.waiting import eventually
from workers.requests.tracking import FAILED

SECRET = "balance-4711"
APP = f"""
declare variable $partner external;
declare variable $stored := "{SECRET}";
create queue asks kind incoming mode transient response replies interface "http" timeout "PT1H";
create queue calls kind incoming mode transient response replies interface "soap" path "/calls" timeout "PT1H";
create queue hasty kind incoming mode transient response replies interface "http" timeout "PT1S";
create queue steps kind basic mode transient;
create queue later kind basic mode persistent;
create queue timer kind echo mode persistent response later;
create queue posts kind outgoing mode transient response replies interface "http" url $partner;
create queue soaps kind outgoing mode transient response replies interface "soap" url $partner;
create queue replies kind basic mode transient;
create queue problems kind basic mode persistent;
create queue handled kind basic mode transient;
create queue log kind basic mode transient;
create queue keyed kind incoming mode persistent;
create slicing hiddenSlicing queue keyed value xs:integer(/*/@n || $stored);
create slicing byAccount queue later value /*/@account;

declare function local:fail($when) {{ if ($when) then <x>{{xs:integer($stored || $when)}}</x> else <x/> }};

create rule hiddenAudit for asks enqueue message local:fail(/*/@side) into log;
create rule hiddenHastyAudit for hasty enqueue message local:fail(/*/@side) into log;
create rule hiddenMain for hasty if (/*/@main) then enqueue message local:fail(1) into replies else ();
create rule ask for asks enqueue message . into steps;
create rule call for calls enqueue message . into steps;
create rule hurry for hasty enqueue message . into steps;
create rule step for steps
  if (/hop) then enqueue message . into later
  else if (/wait) then enqueue message . into timer with delay value xs:dayTimeDuration(/*/@for)
  else if (/post) then enqueue message . into posts
  else if (/soap) then enqueue message . into soaps
  else if (/complain) then enqueue message <note of="{{$stored}}"/> into errors
  else if (/header) then enqueue message <done/> into replies with soap-header value "<" || $stored
  else ();
create rule hiddenOwn for steps errorqueue problems enqueue message local:fail(/*/@own) into log;
create rule hiddenRaw for steps errorqueue replies enqueue message local:fail(/*/@raw) into log;
create rule hiddenHandled for steps errorqueue handled enqueue message local:fail(/*/@handled) into log;
create rule handle for handled
  if (/error/message/*/@handled = "answer") then enqueue message <sorry/> into replies with status value 409 else ();
create rule hiddenFinish for byAccount
  enqueue message <done n="{{count(qs:slice()) gt 0}}">{{local:fail(/*/@late)}}</done> into replies;
"""
DONE = b'<done n="true"><x/></done>'
FAULT = envelope(S11, f"<e:Fault><faultcode>e:Client</faultcode><faultstring>{SECRET}</faultstring></e:Fault>").encode()


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def shop(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    with ExitStack() as stack:
        partner = stack.enter_context(Partner())
        variables = {"partner": partner.url}
        if request.param == "embedded":
            (folder / "hidden.dq").write_text(APP)
            shop = stack.enter_context(embedded(folder / "hidden.dq", folder / "data", variables))
        else:
            bootstrap = request.getfixturevalue("bootstrap")
            shop = stack.enter_context(on_kafka(APP, folder, bootstrap, variables, hosts=2))
        shop.partner = partner
        yield shop


@pytest.fixture(params=["without a key", "with a key"])
def ask(request, shop):
    headers = XML | ({"Idempotency-Key": request.node.name} if request.param == "with a key" else {})
    return lambda body, queue="asks": shop.post(f"/queues/{queue}", body, headers)


def told(response):
    """The status and the code, once the response has been seen to tell nothing else."""
    error = next(response.root.iter("error"))
    assert error.attrib.keys() in (["code", "id"], ["code", "id", "message-id"])
    assert error.get("message-id") == response.headers["Demaq-Id"]
    assert not [word for word in (SECRET, "hidden", ".dq") if word.encode() in response.body]
    return response.status, error.get("code")


@pytest.mark.parametrize(
    "body",
    ['<hop account="1" side="1"/>', '<hop account="2" own="1"/>', '<wait for="PT0.1S" account="3" side="1" raw="1"/>'],
)
def test_a_reply_that_comes_after_a_side_rule_has_failed(ask, body):
    assert ask(body).body == DONE


def test_a_partners_answer_that_comes_after_a_side_rule_has_failed(shop, ask):
    shop.partner.plays((500, b""), (200, b"<quote/>"))
    assert ask('<post side="1"/>').body == b"<quote/>"


def test_the_error_queues_own_rule_may_answer(ask):
    response = ask('<stop handled="answer" side="1"/>')
    assert (response.status, response.body) == (409, b"<sorry/>")


@pytest.mark.parametrize(
    "body",
    [
        '<stop side="1"/>',
        '<stop own="1"/>',
        '<stop raw="1"/>',
        '<stop handled="ignore"/>',
        '<hop account="1" late="1"/>',
        '<wait for="PT0.1S" account="1" late="1"/>',
    ],
)
def test_an_unanswered_failure_gives_500_long_before_the_timeout(ask, body):
    assert told(ask(body)) == (500, "FORG0001")


@pytest.mark.parametrize(
    ("body", "answer", "code"),
    [
        ("<post/>", (403, SECRET.encode()), "DQGW0001"),
        ("<post/>", (200, f"<{SECRET}".encode()), "DQMS0001"),
        ('<post side="1"/>', (204, b""), "FORG0001"),
        ("<soap/>", (500, FAULT, {"Content-Type": "text/xml"}), "DQGW0011"),
        ("<complain/>", None, FAILED),
    ],
)
def test_the_words_of_a_partner_or_an_error_stay_inside(shop, ask, body, answer, code):
    shop.partner.plays(answer)
    assert told(ask(body)) == (500, code)


def test_a_side_failure_is_not_the_outcome_while_a_reply_may_come(ask):
    assert told(ask('<wait for="PT1H" account="1" side="1"/>', "hasty")) == (504, "DQGW0015")


def test_a_failure_on_the_way_to_the_reply_gives_500_at_the_timeout(ask):
    assert told(ask('<wait for="PT1H" account="1" main="1"/>', "hasty")) == (500, "FORG0001")


def test_the_id_leads_to_the_error(shop):
    response = shop.post("/queues/asks", '<stop own="1"/>')
    assert SECRET in shop.outcome("problems", response.root.get("id")).xml


@pytest.mark.parametrize("version", [S11, S12])
@pytest.mark.parametrize(("body", "code"), [('<stop own="1"/>', "FORG0001"), ("<header/>", "DQGW0002")])
def test_a_fault_tells_no_more(shop, version, body, code):
    assert told(shop.post("/calls", envelope(version, body), {"Content-Type": TYPES[version]})) == (500, code)


def test_refusals_tell_no_more(shop):
    assert told(shop.post("/queues/keyed", '<a n="1"/>')) == (400, "FORG0001")
    assert told(shop.post("/queues/keyed", "<a")) == (400, "DQMS0001")
    assert told(shop.post("/queues/later", "<a/>")) == (404, "DQGW0012")
    assert told(shop.post("/queues/keyed", "<a/>", {"X-Long": "x" * 9000})) == (400, "DQGW0012")


def test_another_message_may_answer_a_request_whose_side_rule_has_failed(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue asks kind incoming mode persistent response replies interface "http" timeout "PT1H";
        create queue hasty kind incoming mode transient response replies interface "http" timeout "PT0.5S";
        create queue approvals kind incoming mode transient;
        create queue replies kind basic mode transient;
        create queue log kind basic mode transient;
        create rule audit for asks enqueue message <a>{1 idiv count(/none)}</a> into log;
        create rule auditHasty for hasty enqueue message <a>{1 idiv count(/none)}</a> into log;
        create rule approve for approvals
          enqueue message <approved/> into replies with correlation value qs:id(qs:queue("asks")[last()]);
    """)
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running, ThreadPoolExecutor() as callers:
        response = callers.submit(running.post, "/queues/asks", "<ask/>")
        eventually(lambda: running.app.messages("errors"))
        running.send("approvals", "<yes/>")
        assert response.result().body == b"<approved/>"
        assert told(running.post("/queues/hasty", "<ask/>")) == (500, "FOAR0001")
