"""One contract for `ApplicationClient`, held against the embedded log and against workers on a real broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import demaq
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.embedded.stopped import open_stopped
from demaq.client.kafka.client import KafkaClient
from demaq.client.requests import KeyRequest
from demaq.client.tables.versions import version_text
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest, StatusRequest
from dqlang.errors import Error, InvalidMessage
from planner.planning import write_plan
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from topology.formats.tables import Version
from topology.messages.deliveries import answered
from topology.plans.folder import PlanFolder
from workers.embedded.opening import open_embedded
from workers.requests.events import request_of
from workers.requests.ids import key_id

SOURCE = """
    create queue orders kind incoming mode persistent response receipts;
    create queue receipts kind basic mode persistent;
    create queue visits kind incoming mode persistent;
    create queue shipments kind incoming mode transient;
    create queue parcels kind outgoing mode transient response labels interface "http" url "http://127.0.0.1:1";
    create queue labels kind basic mode persistent;
    create queue sums kind incoming mode persistent;
    create slicing byCustomer queue orders value /order/@customer queue visits value /visit/@customer;
    create slicing byShop queue visits value /visit/@shop require count(qs:history()) eq 1;
    create rule confirm for orders enqueue message <receipt>{/order/@n}</receipt> into receipts;
    create rule ship for shipments enqueue message /shipment/parcel into parcels;
    create rule divide for sums enqueue message <label>{1 idiv xs:integer(/sum)}</label> into labels;
"""


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    if request.param == "embedded":
        (folder / "app.dq").write_text(SOURCE)
        with EmbeddedClient(open_embedded(folder / "app.dq", folder / "data")) as embedded:
            yield embedded
        return
    with Deployed(SOURCE, folder, request.getfixturevalue("bootstrap"), partitions_per_host=2) as deployed:
        deployed.start_workers()
        with KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster) as on_kafka:
            yield on_kafka


def send(client, queue, *documents):
    """Waits until they are processed, and gives their ids."""
    checked = [client.validate(queue, document.encode()) for document in documents]
    client.submit(checked)
    client.drain()
    return [each.message.id for each in checked]


def ids(messages):
    return [message.id for message in messages]


def test_validation_refuses_what_no_queue_takes(client):
    for queue, body, code in [("orders", b"<order", "DQMS0001"), ("receipts", b"<receipt/>", "DQMS0005")]:
        with pytest.raises(InvalidMessage) as refusal:
            client.validate(queue, body)
        assert refusal.value.code == code


def test_a_queue_and_a_slice_are_read_oldest_first(client):
    first, other = send(client, "orders", '<order customer="ann" n="1"/>', '<order customer="bob" n="2"/>')
    [visit] = send(client, "visits", '<visit customer="ann"/>')
    [last] = send(client, "orders", '<order customer="ann" n="3"/>')
    assert {first, other, last} <= set(ids(client.messages("orders")))
    assert ids(client.messages("orders", condition=lambda message: b"ann" in message.body)) == [first, last]
    assert ids(client.messages("byCustomer", "ann")) == [first, visit, last]
    assert ids(client.messages("byCustomer", "ann", lambda message: message.queue == "visits")) == [visit]
    assert client.messages("byCustomer", "nobody") == client.messages("shipments") == []
    with pytest.raises(Error, match="did you mean orders"):
        client.messages("order")


def test_a_subscription_gives_each_later_message_once(client):
    send(client, "visits", '<visit customer="cy" shop="a"/>')
    with closing(client.subscribe(["visits", "receipts"])) as subscription:
        assert not subscription.unobservable and subscription.poll(0) == []
        # This takes the first visit out of a slice, so Kafka has that one again.
        visits = send(client, "visits", '<visit customer="cy" shop="a"/>')
        [order] = send(client, "orders", '<order customer="cy" n="4"/>')
        visit, receipt = (message for message, _ in subscription.catch_up())
        assert ([visit.id], receipt.lineage.parent) == (visits, order)
        visits = send(client, "visits", '<visit customer="cy"/>')
        assert [message.id for message, _ in eventually(lambda: subscription.poll(0.1))] == visits


def test_a_subscription_shows_a_transient_queue_unless_no_topic_has_it(client):
    with closing(client.subscribe(["shipments"])) as subscription:
        sent = send(client, "shipments", "<shipment/>")
        shown = [message.id for message, _ in subscription.catch_up()]
        expected = ([], ["shipments"]) if isinstance(client, KafkaClient) else (sent, [])
        assert (shown, list(subscription.unobservable)) == expected


def test_an_outbox_keeps_a_message_until_it_is_settled(client):
    send(client, "shipments", "<shipment><parcel/></shipment>")
    assert eventually(lambda: client.heartbeat().assigned) == {"parcels"}
    assert client.progress().undelivered == {"parcels": 1}
    with closing(client.open_outbox("parcels")) as outbox:
        [(number, _)] = eventually(outbox.take)
        outbox.amend(number, {"attempt": "1"})
    with closing(client.open_outbox("parcels")) as outbox:
        [(again, parcel)] = eventually(outbox.take)
        assert (again, parcel.body, parcel.properties["attempt"]) == (number, b"<parcel/>", "1")
        outbox.settle([(number, answered(client, parcel, b"<label/>", {}, client.now()))])
    client.drain()
    assert [message.lineage.parent for message in client.messages("labels")] == [parcel.id]
    assert client.progress().undelivered == {"parcels": 0}


def test_a_subscription_fails_rather_than_miss_a_delivered_message(tmp_path, bootstrap):
    with Deployed(SOURCE, tmp_path, bootstrap) as deployed, ExitStack() as stack:
        deployed.start_workers()
        client = stack.enter_context(KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster))
        exact, skipping = (
            stack.enter_context(closing(client.subscribe(["parcels"], may_skip=may_skip))) for may_skip in (False, True)
        )
        partition = (client._connection.topics.outbox("parcels"), 0)
        for subscription in (exact, skipping):
            subscription._reader.pause(partition)  # As a reader does whose buffer is full.
        send(client, "shipments", "<shipment><parcel>1</parcel></shipment>")
        with closing(client.open_outbox("parcels")) as outbox:
            [(number, _)] = eventually(outbox.take)
            outbox.settle([(number, [])])
            eventually(lambda: outbox.take() or deployed.cluster.starts([partition])[partition] > number)
        for subscription in (exact, skipping):
            subscription._reader.resume(partition)
        with pytest.raises(Error, match=r"messages have left \S+parcels\S* before they could be read"):
            exact.catch_up()
        send(client, "shipments", "<shipment><parcel>2</parcel></shipment>")
        assert [message.body for message, _ in eventually(lambda: skipping.poll(0.1))] == [b"<parcel>2</parcel>"]


def test_the_first_claim_holds_a_key_and_the_ledger_keeps_the_reply(client):
    heard, key = [], key_id("orders", "k")
    with closing(client.open_requests(heard.extend)) as ledger:
        first, second = KeyRequest(key, b"one body"), KeyRequest(key, b"another")
        ledger.claim([first])
        ledger.claim([second])
        assert first.holder == second.holder and second.holder.digest == b"one body"
        request = first.holder.request
        client.submit([client.validator.receive("orders", b'<order n="5"/>', client.now(), id=request)])
        client.drain()
        assert ledger.look_up(request, "receipts", True).body == b'<receipt n="5"/>'
        eventually(lambda: request in map(request_of, heard))


def test_an_error_counts_as_retried_once_its_retry_has_run(client):
    send(client, "sums", "<sum>0</sum>")
    [error] = ids(client.messages("errors"))
    assert client.retried([error]) == set()
    list(perform(client, RetryRequest([error])))
    client.drain()
    assert (client.retried([error, "0" * 32]), client.orphaned_marks()) == ({error}, set())


def test_a_drained_application_reports_no_work(client):
    send(client, "visits", "<visit/>")
    progress, status = client.progress(), client.heartbeat()
    assert {(committed.waiting, lag) for committed, lag in progress.tasks.values()} == {(0, 0)}
    assert progress.workers == {task.group: 1 for task in progress.tasks}
    assert not (progress.is_migrating or status.pause)


def test_an_embedded_subscription_fails_when_another_thread_gets_too_far_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr("demaq.client.embedded.subscription._MAX_UNREAD_COMMITS", 2)
    (tmp_path / "app.dq").write_text(SOURCE)
    with EmbeddedClient(open_embedded(tmp_path / "app.dq", tmp_path / "data")) as client, ThreadPoolExecutor() as pool:
        own, slow = client.subscribe(["visits"]), pool.submit(client.subscribe, ["visits"]).result()
        sent = [id for _ in range(3) for id in send(client, "visits", "<visit/>")]
        assert [message.id for message, _ in own.catch_up()] == sent
        with pytest.raises(Error, match="faster than they are read"):
            slow.poll(0)


def test_a_thread_may_call_an_embedded_client_in_the_middle_of_a_call(tmp_path):
    """A signal handler does that."""
    (tmp_path / "app.dq").write_text(SOURCE)
    with EmbeddedClient(open_embedded(tmp_path / "app.dq", tmp_path / "data")) as client:
        visits = send(client, "visits", "<visit/>")
        assert ids(client.messages("visits", condition=lambda _: not client.messages("orders"))) == visits


def test_a_stopped_folder_is_read_alike_and_keeps_messages_for_the_next_run(tmp_path):
    app, data = tmp_path / "app.dq", tmp_path / "data"
    app.write_text(SOURCE)
    with EmbeddedClient(open_embedded(app, data)) as running:
        orders = send(running, "orders", '<order customer="ann"/>')
    with open_stopped(app, data, {}, writes=True) as stopped:
        assert ids(stopped.messages("orders")) == ids(stopped.messages("byCustomer", "ann")) == orders
        stopped.submit([stopped.validate("orders", b"<order/>")])
        progress = stopped.progress()
        assert ([lag for _, lag in progress.tasks.values()], list(progress.workers.values())) == ([1], [0])
        for needs_a_run in (stopped.drain, stopped.heartbeat, lambda: stopped.subscribe(["orders"])):
            with pytest.raises(Error, match="no `demaq run` uses"):
                needs_a_run()
    with EmbeddedClient(open_embedded(app, data)) as running:
        running.drain()
        assert len(running.messages("receipts")) == 2


TABLES = """
    create queue bids kind incoming mode persistent;
    create relation Items(id as xs:string, name as xs:string);
    create relation Bids(item as xs:string := /bid/@item, amount as xs:integer := /bid/@amount) from bids;
    create view Names($id, count := count()) :- Items($id, _);
    create view Highest($item, amount := max($amount)) :- Items(id: $item), Bids($item, $amount);
"""


@pytest.fixture(scope="module", params=["embedded", "planned", "stopped", "kafka"])
def app(request, tmp_path_factory):
    """The public API over each kind of client. The tests share it, each with ids of its own."""
    folder = tmp_path_factory.mktemp("tables")
    file, data, plan = folder / "app.dq", folder / "data", folder / "plan" if request.param == "planned" else None
    file.write_text(TABLES)
    if plan:
        write_plan(file, plan, partitions_per_host=2)
    with ExitStack() as stack:
        if request.param == "kafka":
            bootstrap = request.getfixturevalue("bootstrap")
            deployed = stack.enter_context(Deployed(TABLES, folder, bootstrap, partitions_per_host=2))
            deployed.start_workers()
            deployed.app.drain()
            yield deployed.app
        elif request.param == "stopped":
            demaq.open(file, data).close()
            yield stack.enter_context(demaq.App(open_stopped(file, data, {}, writes=True)))
        else:
            yield stack.enter_context(demaq.open(file, data, plan=plan))


def replace(app, id, name, observed=None):
    return app.change(remove={"Items": [{"id": id}]}, add={"Items": [{"id": id, "name": name}]}, observed=observed)


def names(reader, id, **options):
    return [item["name"] for item in reader.rows("Items", where={"id": id}, **options)]


def test_a_read_sees_each_acknowledged_batch_which_removes_before_it_adds(app):
    for name in ("Lamp", "Lamp", "Desk"):
        replace(app, "a", name)
        assert (names(app, "a"), app.rows("Names", where={"id": "a"})) == ([name], [{"id": "a", "count": 1}])


def test_a_stale_read_is_no_older_than_the_version_that_it_names(app):
    assert names(app, "b", stale=True, at_least=replace(app, "b", "Lamp")) == ["Lamp"]


def test_a_snapshot_stays_the_same_while_changes_go_on(app):
    replace(app, "c", "Lamp")
    with app.snapshot() as before:
        app.change(add={"Items": [{"id": "c", "name": "Desk"}]})
        with app.snapshot(at_least=before.version) as after:
            assert (names(before, "c"), names(after, "c")) == (["Lamp"], ["Desk", "Lamp"])
            assert [seen.rows("Names", where={"id": "c"})[0]["count"] for seen in (before, after)] == [1, 2]
            assert before.version != after.version


def test_two_replacements_of_one_observed_row_both_survive(app):
    acknowledged = replace(app, "d", "Lamp")
    with app.snapshot() as seen:
        replace(app, "d", "Desk", observed=seen.version)
        replace(app, "d", "Chair", observed=acknowledged)
    assert names(app, "d") == ["Chair", "Desk"]


def test_a_version_from_the_future_is_refused(app):
    future = version_text(Version(1 << 40), app._client.application.name)
    for call in (lambda: app.rows("Items", at_least=future), lambda: replace(app, "e", "Lamp", observed=future)):
        with pytest.raises(Error, match="ahead of all"):
            call()
    assert names(app, "e") == []


def test_a_reader_hears_of_the_next_version(app):
    replace(app, "f", "Lamp")
    with closing(app._client.open_tables(["Items"])) as reader, closing(reader.snapshot()) as seen:
        replace(app, "f", "Desk")
        assert reader.wait_for_change(seen.version, 60)
        with closing(eventually(lambda: reader.snapshot_at_once(stale=True))) as later:
            assert later.version.covers(seen.version) and later.version != seen.version


@pytest.mark.parametrize("app", ["embedded", "planned", "kafka"], indirect=True)
def test_a_drained_application_shows_every_message_and_reports_its_tables(app):
    replace(app, "g", "Lamp")
    for amount in (2, 3, 1):
        app.send("bids", f'<bid item="g" amount="{amount}"/>')
    app.drain()
    assert app.rows("Highest") == [{"item": "g", "amount": 3}]
    [status] = perform(app._client, StatusRequest())
    assert {table.name: (table.status, table.rows) for table in status.tables} == {
        name: ("ready", len(app.rows(name))) for name in ("Items", "Bids", "Names", "Highest")
    }
