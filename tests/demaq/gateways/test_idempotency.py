"""An `Idempotency-Key` is bound to its body and to its request's outcome, for seven days."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.kafka.temporary_rows import TemporaryRows
from tests.demaq.gateways.partners import XML
from tests.demaq.gateways.running import Running, embedded, start_gateway
from tests.demaq.gateways.test_soap import S11, envelope
from topology.analysis.answering import KEY_SECONDS
from topology.formats.records import Record
from topology.formats.requests import Claim, RequestReport
from topology.kafka.deployment import find_deployment
from topology.kafka.writing import Sender
from topology.messages.retries import retry_of
from topology.model.limits import Limits
from topology.plans.topics import Topics
from workers.embedded.opening import open_embedded
from workers.requests.ids import key_id
from workers.requests.ledger import LIFETIME, Ledger

APP = """
create queue asks kind incoming mode transient response replies interface "http" timeout "PT1H";
create queue calls kind incoming mode transient response replies interface "soap";
create queue replies kind outgoing mode transient;
create queue orders kind incoming mode persistent;
create queue prices kind incoming mode persistent;
create queue asked kind basic mode persistent;
create slicing byAccount queue orders value /*/@account;
create rule ask for asks
  enqueue message <reply of="{/*/@who}" n="{if (/priced) then 1 idiv count(qs:queue('prices')) else 0}"/> into replies;
create rule note for asks enqueue message . into asked;
create rule call for calls enqueue message <reply/> into replies;
create rule order for byAccount if (count(qs:slice()) lt 0) then enqueue message . into asked else ();
"""
ANN, BOB = '<ask who="ann"/>', '<ask who="bob"/>'
FOR_ANN = (200, b'<reply of="ann" n="0"/>')


def send(running, queue, body, key="k"):
    response = running.post(f"/queues/{queue}", body, XML | {"Idempotency-Key": key})
    return response.status, response.body if response.status < 400 else next(response.root.iter("error")).get("code")


def retry_all(running):
    client = running.client
    compiled, validator = client.compiled, client.validator
    client.submit([retry_of(error, compiled, validator, client.now()) for error in client.messages("errors")])


def send_unrecorded(client, queue, body, key):
    """A request whose key only its task knows."""
    checked = client.validator.receive(queue, body.encode(), client.now(), id=key_id(queue, key))
    client.submit([checked.idempotent()])
    client.drain()


@pytest.fixture
def app_file(tmp_path):
    (tmp_path / "app.dq").write_text(APP)
    return tmp_path / "app.dq"


def use_keys(running):
    assert send(running, "asks", ANN) == FOR_ANN
    assert send(running, "asks", BOB) == (422, "DQGW0013")
    assert send(running, "asks", '<priced who="eve"/>', "fails") == (500, "FOAR0001")
    assert send(running, "orders", "<broken") == (400, "DQMS0001")
    receipt = send(running, "orders", '<order account="0"/>')
    assert receipt[0] == 202
    assert {send(running, "orders", f'<order account="{n}"/>') for n in range(1, 6)} == {(422, "DQGW0013")}
    assert [message.xml for message in running.settled("orders")] == ['<order account="0"/>']
    assert len(running.settled("asked")) == 2
    return receipt


def mend(running):
    running.send("prices", "<price/>")
    running.app.drain()
    retry_all(running)
    assert send(running, "asks", '<priced who="eve"/>', "fails") == (200, b'<reply of="eve" n="1"/>')


def test_keys_and_outcomes_outlast_a_restart_and_follow_a_retry(app_file, tmp_path):
    with embedded(app_file, tmp_path / "data") as running:
        receipt = use_keys(running)
    with embedded(app_file, tmp_path / "data") as running:
        assert use_keys(running) == receipt
        mend(running)
    app_file.write_text(APP + "create slicing byWho queue asked value /*/@who;")
    with embedded(app_file, tmp_path / "data") as running:
        assert send(running, "asks", '<priced who="eve"/>', "fails") == (200, b'<reply of="eve" n="1"/>')
        assert send(running, "asks", BOB) == (422, "DQGW0013")


def test_gateways_agree_on_keys_and_outcomes(deploy):
    deployed = deploy(APP, hosts=2, partitions_per_host=2)
    first, second = (Running(deployed.app, start_gateway(deployed)[1]) for _ in range(2))

    def race(n):
        return send((first, second)[n % 2], "prices", f'<price n="{n}"/>', f"race {n // 4}")[0]

    with ThreadPoolExecutor(8) as callers:  # No worker runs yet.
        statuses = list(callers.map(race, range(40)))
    assert {tuple(sorted(statuses[n : n + 4])) for n in range(0, 40, 4)} == {(202, 422, 422, 422)}
    deployed.start_workers()
    taken = sorted(f'<price n="{n}"/>' for n, status in enumerate(statuses) if status == 202)
    assert sorted(message.xml for message in first.settled("prices")) == taken
    assert send(first, "asks", ANN) == send(second, "asks", ANN) == FOR_ANN
    ids = [reply.id for reply in first.client.kept_replies()]
    assert (first.client.erase_replies(ids), first.client.erase_replies(ids)) == (1, 0)
    assert send(first, "asks", ANN) == send(second, "asks", ANN) == (410, "DQGW0021")
    assert send(second, "asks", BOB) == (422, "DQGW0013") and len(first.settled("asked")) == 1


def test_a_new_gateway_knows_keys_and_outcomes_and_follows_a_retry(deploy):
    deployed = deploy(APP, hosts=2, partitions_per_host=2)
    deployed.start_workers()
    gateway, port = start_gateway(deployed)
    receipt = use_keys(Running(deployed.app, port))
    gateway.kill()
    topics = Topics(deployed.name)
    places = [(topics.requests, 0), (topics.requests, 1), (topics.replies, 0)]
    strays = [Record(*place, None, value) for place in places for value in (None, b"<stray/>", b"\x01" * 20)]
    Sender(deployed.cluster, Limits()).send(strays)
    running = Running(deployed.app, start_gateway(deployed)[1])
    assert use_keys(running) == receipt
    mend(running)


def test_a_soap_header_belongs_to_the_body(app_file, tmp_path):
    with embedded(app_file, tmp_path / "data") as running:
        calls = [envelope(S11, "<balance/>", f"<user>{name}</user>") for name in ("ann", "ann", "bob")]
        assert [send(running, "calls", call)[0] for call in calls] == [200, 200, 422]


def test_a_key_is_free_after_seven_days_and_its_next_use_is_its_own(app_file, tmp_path):
    with embedded(app_file, tmp_path / "data") as running:
        assert send(running, "asks", ANN) == FOR_ANN
        running.client.advance(KEY_SECONDS - 600)
        assert [send(running, "asks", body) for body in (ANN, BOB)] == [FOR_ANN, (422, "DQGW0013")]
        running.client.advance(601)
        assert [send(running, "asks", BOB) for _ in range(2)] == [(200, b'<reply of="bob" n="0"/>')] * 2
        assert send(running, "asks", ANN) == (422, "DQGW0013")
        assert [message.xml for message in running.settled("asked")] == [ANN, BOB]


def test_the_ledger_keeps_no_row_of_an_expired_key():
    with closing(TemporaryRows()) as rows:
        ledger, request = Ledger(rows), key_id("asks", "k")
        for time in (1, 1 + LIFETIME):
            ledger.enter(Claim(request, b"%d" % time, request, time))
        ledger.record([RequestReport(request, -1), RequestReport(request, 2)], 5)
        ledger.forget(5 + LIFETIME)
        assert ledger.holder(request, 5 + LIFETIME).time == 1 + LIFETIME
        ledger.forget(1 + 2 * LIFETIME)
        assert [key for kind in (b"c", b"o", b"e") for key in rows.keys(kind, b"")] == []


PERSISTENT = APP.replace("mode transient", "mode persistent")


def repeat_unrecorded(running):
    assert send(running, "asks", BOB) == (422, "DQGW0013")
    assert send(running, "asks", ANN) == FOR_ANN
    assert send(running, "asks?query=was-not-kept", ANN) == FOR_ANN
    assert len(running.settled("asked")) == 1


def test_keys_from_before_the_ledger(app_file, tmp_path):
    app_file.write_text(PERSISTENT)
    with EmbeddedClient(open_embedded(app_file, tmp_path / "data")) as client:
        send_unrecorded(client, "asks", ANN, "k")
    with embedded(app_file, tmp_path / "data") as running:
        repeat_unrecorded(running)


def test_keys_from_before_the_topic_of_requests(deploy):
    deployed = deploy(PERSISTENT)
    topics, applied = Topics(deployed.name), find_deployment(deployed.cluster, deployed.name)
    sender = Sender(deployed.cluster, Limits())
    sender.send([replace(applied, has_requests_topic=False).record()])
    deployed.start_workers()
    running = Running(deployed.app, None)
    send_unrecorded(running.client, "asks", ANN, "k")
    gateway, running.port = start_gateway(deployed)
    repeat_unrecorded(running)
    assert set(deployed.cluster.ends(deployed.cluster.partitions([topics.requests])).values()) == {0}
    gateway.kill()
    sender.send([applied.record()])
    running.port = start_gateway(deployed)[1]
    repeat_unrecorded(running)
