"""`history`, `trace`, `tail` and `status` answer alike, embedded and on Kafka."""

from contextlib import closing
from itertools import islice

import pytest

from demaq.operations.perform import perform
from demaq.operations.protocol import (
    HistoryRequest,
    Listening,
    MessageView,
    RetryRequest,
    SendRequest,
    StatusRequest,
    TailRequest,
    TraceRequest,
)
from dqlang.errors import Error
from tests.support.applications import InFolder, OnKafka
from tests.support.deployments import Deployed

SHOP = """
    create queue orders kind incoming mode persistent;
    create queue checks kind basic mode transient;
    create queue bills kind basic mode persistent;
    create queue copies kind basic mode persistent;
    create queue notes kind outgoing mode transient;
    create queue clock kind echo mode transient response copies;
    create queue laps kind incoming mode persistent;
    create slicing byCustomer queue orders value /order/@customer require count(qs:history()) eq 2;
    create slicing byBill queue bills value /bill/@customer;
    create rule accept for orders
      (enqueue message . into checks, enqueue message <note>{/order/@customer}</note> into notes);
    create rule bill for checks enqueue message <bill>{/order/@*}</bill> into bills;
    create rule copy for bills enqueue message <copy sum="{xs:integer(/bill/@sum)}"/> into copies;
    create rule remind for bills
      if (/bill/@late) then enqueue message . into clock with delay value xs:dayTimeDuration("P1D") else ();
    create rule circle for laps if (/lap > 0) then enqueue message <lap>{/lap - 1}</lap> into laps else ();
"""


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def shop(request, tmp_path_factory):
    """The tests share it, each with customers of its own."""
    folder = tmp_path_factory.mktemp("shop")
    if request.param == "embedded":
        with closing(InFolder(SHOP, folder)) as place:
            yield place
    else:
        bootstrap = request.getfixturevalue("bootstrap")
        with Deployed(SHOP, folder, bootstrap, hosts=2) as deployed, closing(OnKafka(deployed)) as place:
            deployed.start_workers()
            yield place


def order(customer, sum=1, more=""):
    return f'<order customer="{customer}" sum="{sum}"{more}/>'


def outline(steps):
    return [(step.depth, step.queue, step.rule, step.is_asked) for step in steps]


def test_a_slice_is_found_by_its_key_with_the_errors_about_it(shop):
    shop.send("orders", order("ada", 1), order("ada", 2), order("bob", "x"), order("ada", "three"))
    *orders, error = shop.xml("byCustomer", "ada")
    assert orders == [order("ada", 2), order("ada", "three")] and '<bill customer="ada" sum="three"/>' in error
    found = shop.ask(HistoryRequest("byBill", "ada"))
    assert [message.queue for message in found] == ["bills", "bills", "bills", "errors"]
    assert (found[-1].error.rule, found[-1].error.message_id) == ("copy", found[-2].id)
    assert shop.ask(HistoryRequest("byBill", "ada", failed_only=True)) == found[-1:]
    assert shop.ask(HistoryRequest("bills", containing='"ada"', last=2)) == found[1:3]
    assert shop.xml("byBill", "nobody") == []


def test_a_failure_further_on_is_found_from_the_outside_message(shop):
    id, _ = shop.send("orders", order("gil", "x"), order("hal", "x"))
    (error,) = shop.ask(HistoryRequest("byCustomer", "gil", failed_only=True))
    assert (error.error.rule, error.error.keys) == ("copy", {"byBill": "gil"})
    with pytest.raises(Error, match=f"has led to the error {error.id}"):
        shop.ask(RetryRequest([id]))


def test_the_failures_of_a_queue_are_the_open_errors_about_its_messages(shop):
    shop.send("orders", order("ida", "x"))
    found = {
        queue: [message.error.rule for message in shop.ask(HistoryRequest(queue, containing='"ida"', failed_only=True))]
        for queue in ("orders", "checks", "bills", "errors")
    }
    assert found == {"orders": [], "checks": [], "bills": ["copy"], "errors": ["copy"]}


def test_a_malformed_record_is_found_by_its_text(deploy):
    deployed = deploy(SHOP)
    deployed.produce("orders", [b'<order customer="Z-9"><oops></order>', b"<other"])
    deployed.start_workers()
    deployed.app.drain()
    with closing(OnKafka(deployed)) as place:
        (error,) = place.ask(HistoryRequest("errors", containing="Z-9"))
    assert error.error.code == "DQMS0001" and "Z-9" not in error.xml


def test_a_trace_crosses_a_queue_without_history(shop):
    (id,) = shop.send("orders", order("cy"))
    (bill,) = shop.ask(HistoryRequest("byBill", "cy"))
    expected = [(0, "orders", None), (1, "checks", "accept"), (2, "bills", "bill"), (3, "copies", "copy")]
    for asked, depth in ((id, 0), (bill.parent, 1), (bill.id[:10], 2)):
        assert outline(shop.ask(TraceRequest(asked))) == [(*step, step[0] == depth) for step in expected]


@pytest.mark.parametrize(("renamed", "delay"), [(False, "PT0S"), (False, "PT1H"), (True, "PT0S")])
def test_a_trace_retraces_several_steps_that_left_no_history(tmp_path, renamed, delay):
    source = """
        create queue in kind incoming mode transient;
        create queue kept kind basic mode persistent;
        create queue clock kind echo mode transient response rung;
        create queue rung kind basic mode transient;
        create queue last kind basic mode persistent;
        create rule keep for in enqueue message . into kept;
        create rule wait for kept
          for $n in 1 to 20 return enqueue message <n>{$n}</n> into clock with delay value xs:dayTimeDuration("PT0S");
        create rule end for rung if (/n = 20) then enqueue message . into last else ();
    """
    with closing(InFolder(source.replace("PT0S", delay), tmp_path)) as place:
        place.send("in", "<m/>")
        place.client.advance(3600)
        place.client.drain()
        if renamed:
            place.change(source.replace("rule wait", "rule pause"))
        steps = place.ask(TraceRequest(place.ask(HistoryRequest("last"))[0].id))
    between = (
        [("rung", None, False)] if renamed else [("kept", "keep", True), ("clock", "wait", True), ("rung", None, True)]
    )
    assert [(s.queue, s.rule, s.is_direct) for s in steps] == [("in", None, True), *between, ("last", "end", True)]


def test_a_trace_is_deeper_than_the_stack(shop):
    (id,) = shop.send("laps", "<lap>1500</lap>")
    assert [step.depth for step in shop.ask(TraceRequest(id))] == list(range(1501))


def test_tail_gives_what_arrives_from_now_on(shop):
    shop.send("orders", order("early"))
    with closing(perform(shop.client, TailRequest(["bills", "notes"]))) as results:
        assert next(results) == Listening()
        shop.send("orders", order("dee"))
        arrived = islice((result for result in islice(results, 200) if isinstance(result, MessageView)), 2)
        assert sorted(m.xml for m in arrived) == ['<bill customer="dee" sum="1"/>', '<note customer="dee"/>']


def test_status_counts_timers_and_errors_until_they_are_retried(shop):
    def totals():
        (state,) = shop.ask(StatusRequest())
        tasks = [task for group in state.groups for task in group.tasks]
        assert all(group.workers == 1 for group in state.groups) and not any(task.lag for task in tasks)
        return sum(task.timers for task in tasks), sum(kind.count for kind in state.errors)

    shop.send("orders", order("eve"))
    timers, errors = totals()
    shop.send("orders", order("eve", "x", ' late="1"'))
    assert totals() == (timers + 1, errors + 1)
    assert [result.outcome for result in shop.ask(RetryRequest(key="eve"))] == ["enqueued"]
    assert totals() == (timers + 1, errors + 1)
    assert [m.error.retried for m in shop.ask(HistoryRequest("byBill", "eve")) if m.error] == [True, False]


def test_a_refused_document_does_not_hold_up_the_others(shop):
    results = shop.ask(SendRequest("orders", [("a.xml", b"<order"), ("b.xml", order("fay").encode())], {}))
    assert "not well-formed" in results[0].refusal and results[0].id is None
    assert [message.id for message in shop.ask(HistoryRequest("byCustomer", "fay"))] == [results[1].id]


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (HistoryRequest("order"), "did you mean orders"),
        (HistoryRequest("byCustomer"), "give the key"),
        (HistoryRequest("byCustomr", "ada"), "did you mean byCustomer"),
        (HistoryRequest("orders", "ada"), "orders is a queue, which has no keys; name its slicing byCustomer, or use"),
        (HistoryRequest("copies", "ada"), "no keys; use --containing TEXT"),
        (HistoryRequest("checks"), "keeps no history"),
        (TailRequest(["nothing"]), "no queue nothing"),
        (TraceRequest("0" * 32), "no history holds"),
    ],
)
def test_mistakes_are_named(shop, request_, complaint):
    with pytest.raises(Error, match=complaint):
        shop.ask(request_)
