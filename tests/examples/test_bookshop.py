"""The bookshop's books balance after a generated mix, worked out afresh from the requests."""

from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice

import pytest
from lxml import etree

import demaq
from demaq.tools.load.workload import read_workload
from planner.planning import write_plan
from tests.support.requirements import ROOT

WORKLOAD = ROOT / "examples" / "bookshop" / "workload.xml"
REQUESTS = 400


def trees(messages, queue=None):
    return [etree.fromstring(body) for name, body in messages if queue in (None, name)]


@pytest.fixture(scope="module", params=[None, 4], ids=["one task", "four hosts"])
def shop(request, tmp_path_factory):
    """What was sent and what the histories hold, all as trees. So few items are on offer that some run out."""
    workload = read_workload(WORKLOAD, scale=0.0003)
    setup, mix = list(workload.setup(seed=7)), list(islice(workload.mix(seed=7), REQUESTS))
    plan = request.param and tmp_path_factory.mktemp("plan")
    if plan:
        write_plan(workload.app_file, plan, hosts=request.param)
    with demaq.open(workload.app_file, plan=plan) as app:
        for messages in (setup, mix):
            for queue, body in messages:
                app.send(queue, body)
            app.drain()
        app.advance(60)
        queues = ("replies", "notices", "invoices", "stock", "taxLedger", "errors", "backOrders", "allocations")
        held = {queue: [etree.fromstring(message.body) for message in app.messages(queue)] for queue in queues}
    return {**held, "setup": setup, "mix": mix}


def test_each_request_is_answered_once_and_none_is_refused(shop):
    assert shop["errors"] == []
    assert Counter(reply.get("ref") for reply in shop["replies"]) == Counter(r.get("ref") for r in trees(shop["mix"]))
    assert {reply.tag for reply in shop["replies"]} == {
        *("orderCreated", "products", "recentOrders", "paymentChanged", "itemChanged", "customerCreated")
    }


def test_each_order_is_invoiced_once_and_leaves_no_open_work(shop):
    orders = [f"{order.findtext('customer')}/{order.get('ref')}" for order in trees(shop["mix"], "createOrder")]
    assert Counter(invoice.get("order") for invoice in shop["invoices"]) == Counter(orders)
    assert any(notice.tag == "backOrdered" for notice in shop["notices"])
    assert shop["backOrders"] == shop["allocations"] == []


def test_stock_that_was_never_reordered_has_gone_down_by_the_copies_sold(shop):
    sold = Counter()
    for order in trees(shop["mix"], "createOrder"):
        for line in order.iter("line"):
            sold[line.get("item")] += int(line.get("quantity"))
    left = {
        level.get("item"): int(level.get("onHand")) - sold[level.get("item")] for level in trees(shop["setup"], "stock")
    }
    expected = {item: copies for item, copies in left.items() if copies >= 10}
    levels = {level.get("item"): int(level.get("onHand")) for level in shop["stock"]}
    assert expected and expected.items() <= levels.items()
    assert min(levels.values()) >= 10
    assert {(level.get("onOrder"), level.get("owed")) for level in shop["stock"]} == {("0", "0")}


def test_the_tax_ledger_holds_the_tax_of_all_invoices_to_the_cent(shop):
    rates = {country.get("code"): Decimal(country.get("tax")) for country in trees(shop["setup"], "countries")}
    countries = {
        customer.get("id"): customer.findtext("address/country") for customer in trees(shop["setup"], "customers")
    }
    due = Counter()
    for invoice in shop["invoices"]:
        country, amounts = countries[invoice.get("customer")], invoice.find("amounts")
        taxed = Decimal(amounts.get("goods")) + Decimal(amounts.get("freight"))
        due[country] += (taxed * rates[country] / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)
    assert {entry.get("country"): Decimal(entry.get("amount")) for entry in shop["taxLedger"]} == dict(due)


def test_full_scale_has_the_sizes_and_the_mix_of_the_model():
    workload = read_workload(WORKLOAD)
    sizes = {setup.queue: setup.size for setup in workload.setups}
    assert (sizes["items"], sizes["authors"]) == (100_000, 25_000)
    assert [kind.weight for kind in workload.kinds] == [50, 30, 7, 5, 5, 2, 1]


def test_an_order_is_not_shown_as_open_again_when_its_shipment_has_expired():
    workload = read_workload(WORKLOAD, scale=0.0001)
    order = next(message for message in workload.mix(seed=1) if message[0] == "createOrder")
    with demaq.open(workload.app_file) as app:
        for message in [*workload.setup(seed=1), order]:
            app.send(*message)
        statuses = []
        for days in (1, 365):
            app.advance(days * 86_400)
            app.send("orderStatus", '<orderStatus ref="s"><customer>c1</customer></orderStatus>')
            app.drain()
            statuses.append(etree.fromstring(app.messages("replies")[-1].body).xpath("order/@status"))
    assert statuses == [["shipped"], []]
