"""An erasure while workers and gateways run, embedded and on Kafka."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from demaq.client.kafka import erasure as kafka_erasure
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from dqlang.errors import Error
from planner.deploy.apply import apply
from tests.demaq.erasure.stores import counts, holds
from tests.demaq.gateways.partners import XML, Partner
from tests.demaq.gateways.running import embedded, start_gateway
from tests.planner.changing import changes_of, replan
from tests.support.renames import renamed
from tests.support.waiting import eventually
from topology.plans.folder import PlanFolder
from workers.kafka.worker import Worker

SHOP = Path(__file__).with_name("shop.dq")
BATCH = "<batch>{}</batch>".format(
    "".join(f'<order customer="key-{name}" item="1" odd="">note-{name}</order>' for name in ("ann", "bob", "ann"))
)


@pytest.fixture(autouse=True)
def patience_with_starting_workers(monkeypatch):
    monkeypatch.setattr(kafka_erasure, "JOIN_SECONDS", 120)


@contextmanager
def working(deployed):
    """Runs a worker for each group, on threads."""
    folder, groups = PlanFolder(deployed.plan_folder), [group.name for group in deployed.plan.groups]
    with ThreadPoolExecutor(len(groups)) as pool, ExitStack() as stack:
        for group in groups:
            worker = Worker(folder, group, deployed.data_folder(group), deployed.cluster, variables=deployed.variables)
            stack.callback(pool.submit(worker.run).result)
            stack.callback(worker.stop)
        yield


def topics_holding(deployed, text):
    """The compacted topics in which the latest record of some key holds the text."""
    connection = deployed.app._client._connection
    names = [name for name in deployed.cluster.partition_counts() if name.startswith(f"{deployed.name}.")]
    own = [name for name in names if not name.endswith((".in", ".out", ".inbox"))]
    records = connection.reader.everything(deployed.cluster.partitions(own))
    latest = {(record.topic, record.partition, record.key or record.offset): record for record in records}
    live = (record for record in latest.values() if record.value is not None)
    return {r.topic.removeprefix(f"{deployed.name}.") for r in live if holds((r.key or b"") + r.value, text)}


class FailingPartner(Partner):
    """It refuses each message twice, and delays the second refusal, so that no attempt is on its way meanwhile."""

    def __init__(self):
        super().__init__(self._refuse)
        self._has_recovered = threading.Event()

    def __exit__(self, *failure):
        self.recover()
        super().__exit__(*failure)

    def attempts(self):
        return Counter(request.headers["Idempotency-Key"] for request in list(self.requests))

    def recover(self):
        self.answer = lambda request: (200, request.body, XML)
        self._has_recovered.set()

    def _refuse(self, request):
        if self.attempts()[request.headers["Idempotency-Key"]] > 1:
            self._has_recovered.wait()
        return 503, b""


def erase_during_an_outage(app, partner):
    """Ann's first parcel is being retried, and her second waits behind it."""
    app.send("batches", BATCH)
    eventually(lambda: len(app.messages("post")) == len(app.messages("errors")) == 3)
    app.send("questions", '<ask a="1" b="2" by="0"/>')
    eventually(lambda: len(app.messages("errors")) == 4 and min(partner.attempts().values(), default=0) > 1)
    erasure = app.erase("byCustomer", "key-ann", derived=True)
    attempts = len(partner.requests)
    partner.recover()
    eventually(lambda: app.messages("receipts"))
    eventually(lambda: app._client.progress().undelivered == {"post": 0})
    assert {request.body for request in partner.requests[attempts:]} == {b"<parcel>note-bob</parcel>"}
    assert len(list(perform(app._client, RetryRequest()))) == 2
    app.drain()
    assert [message.xml for message in app.messages("slips")] == ["<slip>note-bob</slip>"]
    return counts(erasure.removed)


def test_a_gateway_stops_retrying_an_erased_message(tmp_path):
    with FailingPartner() as partner, embedded(SHOP, tmp_path, {"partner": partner.url}) as running:
        assert erase_during_an_outage(running.app, partner)["post", "outbox", "derived"] == 2


def test_a_repeated_request_gets_neither_its_reply_nor_a_second_turn(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue orders kind incoming mode persistent response replies interface "http" timeout "3600";
        create queue replies kind outgoing mode transient;
        create slicing byCustomer queue orders value /order/@customer;
        create rule confirm for orders enqueue message <ok>{string(/order)}</ok> into replies;
    """)
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running:

        def statuses():
            orders = {name: f'<order customer="key-{name}">note-{name}</order>' for name in ("ann", "bob")}
            return [running.post("/queues/orders", orders[n], XML | {"Idempotency-Key": n}).status for n in orders]

        assert statuses() == [200, 200]
        erasure = running.app.erase("byCustomer", "key-ann")
        assert counts(erasure.removed)["replies", "reply", "derived"] == 1
        assert counts(erasure.left) == {("replies", "sent", "reply"): None}
        assert statuses() == [410, 200] and len(running.settled("orders")) == 1


def test_a_kept_reply_belongs_to_the_caller_whose_request_it_answers(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue bids kind incoming mode persistent response replies interface "http" timeout "3600";
        create queue replies kind outgoing mode transient;
        create slicing byCustomer queue bids value /bid/@customer;
        create rule outbid for bids for $last in qs:queue("bids")[last() - 1]
          return enqueue message <outbid/> into replies with correlation value qs:property("correlation", $last);
    """)
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running, ThreadPoolExecutor(2) as pool:

        def bid(name):
            return running.post("/queues/bids", f'<bid customer="{name}"/>', XML | {"Idempotency-Key": name}).status

        first = pool.submit(bid, "bob")
        eventually(lambda: running.app.messages("bids"))
        second = pool.submit(bid, "ann")
        assert first.result() == 200
        running.app.send("bids", '<bid customer="cy"/>')
        assert second.result() == 200
        running.app.erase("byCustomer", "ann")
        assert (bid("bob"), bid("ann")) == (200, 410)


def test_on_kafka_no_topic_keeps_a_record_of_the_customer(deploy, monkeypatch):
    with FailingPartner() as partner:
        deployed = deploy(SHOP, variables={"partner": partner.url}, hosts=2, rewrites="ship:compare")
        app = deployed.app
        app.send("single", '<order customer="key-cy" item="2"/>')
        with monkeypatch.context() as patch, pytest.raises(Error, match=r"no worker runs .* nothing has been erased"):
            patch.setattr(kafka_erasure, "JOIN_SECONDS", 0)
            app.erase("byCustomer", "key-cy")
        assert counts(app.erase("byCustomer", "key-cy", dry_run=True).spared) == {
            ("single", "waiting", "unprocessed"): 1
        }
        with working(deployed):
            with monkeypatch.context() as patch:
                patch.setattr(kafka_erasure, "LEASE_SECONDS", 0)  # No gateway runs yet.
                erasure = app.erase("byCustomer", "key-cy", derived=True, keep=["single"])
            assert counts(erasure.removed)["post", "outbox", "derived"] == 1 and not erasure.left
            start_gateway(deployed)
            removed = erase_during_an_outage(app, partner)
            assert topics_holding(deployed, "-ann") == set()
            assert topics_holding(deployed, "note-bob") >= {"orders", "slips", "errors"}
    assert removed["orders", "package", "in-slice"] == removed["later", "timer", "in-slice"] == 2
    assert b"<parcel/>" not in {request.body for request in partner.requests}


BILLING = """
create queue orders kind incoming mode persistent;
create queue invoices kind outgoing mode persistent;
create queue mails kind outgoing mode transient;
create queue letters kind outgoing mode transient interface "http" url "http://127.0.0.1:1";
create queue later kind echo mode transient response orders;
create slicing byCustomer queue orders value /order/@customer;
create relation Orders(customer as xs:string := /order/@customer) from orders;
create queue feed kind basic mode persistent changes of Orders;
create rule bill for orders (
  enqueue message . into invoices, enqueue message . into mails, enqueue message . into letters,
  enqueue message . into later with delay value xs:dayTimeDuration("P1D")
);
"""


def test_on_kafka_an_erasure_that_a_rename_has_interrupted_is_finished_by_the_next(deploy, monkeypatch):
    monkeypatch.setattr(kafka_erasure, "LEASE_SECONDS", 0)  # No gateway runs.
    deployed = deploy(BILLING)
    for name in ("ann", "bob"):
        deployed.app.send("orders", f'<order customer="key-{name}"/>')
    with working(deployed):
        deployed.app.drain()
    assert counts(deployed.app.erase("byCustomer", "key-ann", dry_run=True).left) == {
        ("invoices", "sent", "output-topic"): 1,
        ("mails", "sent", "output-topic"): None,
        ("letters", "sent", "delivery"): None,
    }

    with monkeypatch.context() as patch, pytest.raises(Error, match=r"no progress .* not complete"):
        patch.setattr(kafka_erasure.KafkaStorage, "require_workers", lambda _: None)  # They stop just after that.
        patch.setattr(kafka_erasure, "STALL_SECONDS", 0)
        deployed.app.erase("byCustomer", "key-ann", derived=True, keep=["invoices"])
    replan(deployed, renamed(BILLING, {"orders": "sales", "invoices": "bills", "letters": "post", "later": "soon"}))
    apply(changes_of(deployed), deployed.cluster, 0)

    with working(deployed):
        erasure = deployed.app.erase("byCustomer", "key-ann", derived=True)
    assert [entry.name for entry in erasure.removed] == ["bills", "sales", "soon"]
    assert topics_holding(deployed, "key-ann") == set()
    names = {topic.partition(".")[0] for topic in topics_holding(deployed, "key-bob")}
    assert names == {"sales", "bills", "feed", "post", "main", "demaq"}


def test_on_kafka_it_reaches_a_history_that_rules_have_ceased_to_read(deploy):
    source = """
    create queue orders kind incoming mode persistent;
    create queue seen kind basic mode transient;
    create queue counts kind outgoing mode transient;
    create slicing byCustomer queue orders value /order/@customer;
    create rule note for orders enqueue message . into seen;
    create rule count for seen enqueue message <n>{count(qs:queue("orders")), count(qs:queue("seen"))}</n> into counts;
    """
    deployed = deploy(source)
    with working(deployed):  # This worker has not rolled yet, and so goes on writing the history.
        deployed.app.drain()
        replan(deployed, source.replace('count(qs:queue("seen"))', "0"))
        apply(changes_of(deployed), deployed.cluster, 0)
        for name in ("ann", "bob"):
            deployed.app.send("orders", f'<order customer="key-{name}"/>')
        deployed.app.drain()
    assert topics_holding(deployed, "key-ann") == {"orders", "seen"}
    with working(deployed):
        deployed.app.erase("byCustomer", "key-ann", derived=True)
    assert topics_holding(deployed, "key-ann") == set()
    assert "orders" in topics_holding(deployed, "key-bob")
