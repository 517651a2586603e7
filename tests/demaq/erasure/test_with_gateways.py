"""An erasure while workers and gateways run, embedded and on Kafka."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from demaq.client.kafka import erasure as kafka_erasure
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from dqlang.errors import Error
from tests.demaq.erasure.stores import counts, holds
from tests.demaq.gateways.partners import XML, Partner
from tests.demaq.gateways.running import embedded, start_gateway
from tests.support.waiting import eventually
from topology.plans.folder import PlanFolder
from workers.kafka.worker import Worker

SHOP = Path(__file__).with_name("shop.dq")
BATCH = "<batch>{}</batch>".format(
    "".join(f'<order customer="key-{name}" item="1" odd="">note-{name}</order>' for name in ("ann", "bob", "ann"))
)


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


def erase_during_an_outage(app, partner):
    """Ann's first parcel is being retried, and her second waits behind it."""
    app.send("batches", BATCH)
    eventually(lambda: len(partner.requests) > 1 and len(app.messages("post")) == len(app.messages("errors")) == 3)
    app.send("questions", '<ask a="1" b="2" by="0"/>')
    eventually(lambda: len(app.messages("errors")) == 4)
    erasure = app.erase("byCustomer", "key-ann", derived=True)
    attempts = len(partner.requests)
    partner.answer = lambda request: (200, request.body, XML)
    eventually(lambda: app.messages("receipts"))
    eventually(lambda: app._client.progress().undelivered == {"post": 0})
    assert {request.body for request in partner.requests[attempts:]} == {b"<parcel>note-bob</parcel>"}
    assert len(list(perform(app._client, RetryRequest()))) == 2
    app.drain()
    assert [message.xml for message in app.messages("slips")] == ["<slip>note-bob</slip>"]
    return counts(erasure.removed)


def test_a_gateway_stops_retrying_an_erased_message(tmp_path):
    with Partner(lambda _: (503, b"")) as partner, embedded(SHOP, tmp_path, {"partner": partner.url}) as running:
        assert erase_during_an_outage(running.app, partner)["post", "outbox", "derived"] == 2


def test_a_repeated_request_gets_neither_its_reply_nor_a_second_turn(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue orders kind incoming mode persistent response replies interface "http";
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
        create queue bids kind incoming mode persistent response replies interface "http";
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
    with Partner(lambda _: (503, b"")) as partner:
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
            erasure = app.erase("byCustomer", "key-cy", derived=True, keep=["single"])
            assert counts(erasure.removed)["post", "outbox", "derived"] == 1 and not erasure.left
            start_gateway(deployed)
            removed = erase_during_an_outage(app, partner)
            assert topics_holding(deployed, "-ann") == set()
            assert topics_holding(deployed, "note-bob") >= {"orders", "slips", "errors"}
    assert removed["orders", "package", "in-slice"] == removed["later", "timer", "in-slice"] == 2
    assert b"<parcel/>" not in {request.body for request in partner.requests}


def test_on_kafka_the_report_names_the_output_topics(deploy):
    deployed = deploy("""
        create queue orders kind incoming mode persistent;
        create queue invoices kind outgoing mode persistent;
        create queue mails kind outgoing mode transient;
        create slicing byCustomer queue orders value /order/@customer;
        create rule bill for orders (enqueue message . into invoices, enqueue message . into mails);
    """)
    deployed.app.send("orders", '<order customer="key-ann"/>')
    with working(deployed):
        deployed.app.drain()
    left = deployed.app.erase("byCustomer", "key-ann", dry_run=True).left
    assert counts(left) == {("invoices", "sent", "output-topic"): 1, ("mails", "sent", "output-topic"): None}
