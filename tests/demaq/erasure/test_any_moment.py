"""A customer is erased at a random moment under several plans, while work for all customers is under way."""

import random
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from demaq.api import EmbeddedApp
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.embedded.erasure import FolderStorage
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from dqlang.errors import Error
from planner.planning import write_plan
from tests.demaq.erasure.stores import rows_holding
from topology.messages.deliveries import answered
from topology.messages.retries import retry_of
from workers.embedded import runtime as runtime_module
from workers.embedded.opening import migrate_and_open, set_up

SHOP = Path(__file__).with_name("shop.dq")
CUSTOMERS = ("key-ann", "key-bob", "key-cy")
PLANS = {
    "one task": None,
    "partitions": {"hosts": 3},
    "copies and mirrors": {"hosts": 4, "rewrites": "replicate:orders/byItem,broadcast:profiles"},
    "mirrored orders": {"hosts": 3, "rewrites": "broadcast:orders"},
    "packages": {"hosts": 3, "rewrites": "ship:compare"},
}


@pytest.fixture(scope="module", params=PLANS)
def setup(request, tmp_path_factory):
    if plan := PLANS[request.param] and tmp_path_factory.mktemp("plan"):
        write_plan(SHOP, plan, **PLANS[request.param])
    return set_up(SHOP, None, plan)


class Shop:
    def __init__(self, runtime, seed):
        self.runtime, self.random = runtime, random.Random(seed)
        self.client = EmbeddedClient(runtime)
        self.app = EmbeddedApp(self.client)
        self.orders, self.questions = [], 0

    def order(self, customer):
        odd = 'odd="yes" ' * (self.random.random() < 0.3)
        note = f"note-{customer[4:]}-{len(self.orders)}"
        self.orders.append((customer, note, bool(odd)))
        return f'<order customer="{customer}" {odd}item="{self.random.randrange(3)}">{note}</order>'

    def act(self):
        choose = self.random.choice
        match choose(["batch", "batch", "profile", "ask", "step", "step", "step", "deliver", "advance"]):
            case "batch":
                orders = (self.order(choose(CUSTOMERS)) for _ in range(self.random.randint(1, 4)))
                self.app.send("batches", f"<batch>{''.join(orders)}</batch>")
            case "profile":
                self.app.send("profiles", f'<profile customer="{choose(CUSTOMERS)}"/>')
            case "ask":
                self.questions += 1
                self.app.send("questions", f'<ask a="0" b="{choose("12")}" by="{choose("01")}"/>')
            case "step":
                for _ in range(self.random.randrange(12)):
                    self.runtime.step()
            case "deliver":
                self.deliver(self.runtime.outbox("post")[:2])
            case "advance":
                self.runtime.advance(2000)

    def deliver(self, parcels):
        for number, parcel in parcels:
            self.runtime.settle("post", number, answered(self.client, parcel, parcel.body, {}, self.runtime.now()))

    def finish(self):
        self.app.advance(7200)
        self.deliver(self.runtime.outbox("post"))
        self.app.drain()

    def notes(self, queue):
        return Counter(message.xml.split(">")[1].split("<")[0] for message in self.app.messages(queue))

    def check_that_only_ann_is_gone(self):
        assert rows_holding(self.runtime, "note-ann") == rows_holding(self.runtime, "key-ann") == []
        others = [order for order in self.orders if order[0] != "key-ann"]
        for queue in ("orders", "slips", "reminders", "post", "receipts"):
            assert self.notes(queue) == Counter(note for _, note, _ in others), queue
        totals = {row["customer"]: row["orders"] for row in self.app.rows("totals")}
        assert totals == Counter(customer for customer, *_ in others)
        errors = self.runtime.messages("errors")
        failed_orders = sum(error.lineage.rule == "check" for error in errors)
        assert failed_orders == 2 * sum(is_odd for *_, is_odd in others)
        assert len(errors) - failed_orders + len(self.app.messages("answers")) == self.questions


@pytest.fixture
def shop(setup, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(runtime_module, "TRANSACTION_BYTES", 1)  # Each transaction ends as early as it can.
    with closing(migrate_and_open(setup, tmp_path)) as runtime:
        monkeypatch.setattr(runtime._database, "_synced", None)
        shop = Shop(runtime, seed)
        shop.app.send("batches", f"<batch>{shop.order('key-ann')}{shop.order('key-bob')}</batch>")
        for _ in range(25):
            shop.act()
        yield shop


def erase_ann(app):
    app.erase("latestProfile", "key-ann", derived=True)
    return app.erase("byCustomer", "key-ann", derived=True)


@pytest.mark.parametrize("seed", range(2))
def test_no_row_holds_the_customer_and_nothing_brings_her_back(shop):
    runtime, client = shop.runtime, shop.client
    assert rows_holding(runtime, "note-ann")
    being_delivered = runtime.outbox("post")
    her_errors = [error for error in runtime.messages("errors") if b"key-ann" in error.body]
    racing_retries = [retry_of(error, client.compiled, client.validator, client.now()) for error in her_errors]

    erasure = erase_ann(shop.app)

    assert erasure.spared == rows_holding(runtime, "note-ann") == []
    runtime.submit(racing_retries)
    shop.deliver(being_delivered)
    shop.finish()
    shop.check_that_only_ann_is_gone()
    list(perform(client, RetryRequest()))
    shop.finish()
    assert rows_holding(runtime, "note-ann") == []


@pytest.mark.parametrize("seed", [2])
def test_an_interrupted_erasure_is_finished_by_the_next(shop, monkeypatch):
    monkeypatch.setattr("demaq.erasure.verdicts._AT_ONCE", 3)
    remove, budget = FolderStorage.remove, 0

    def remove_or_fail(*arguments):
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise Error("the disk is full")
        remove(*arguments)

    monkeypatch.setattr(FolderStorage, "remove", remove_or_fail)
    for budget in range(100):  # noqa: B007
        try:
            erase_ann(shop.app)
            break
        except Error as error:
            assert "the disk is full; the erasure is not complete" in str(error)
            shop.runtime.step()
    shop.finish()
    shop.check_that_only_ann_is_gone()
