"""The bookshop goes from 1 host to 4, and to 8 with rewrites, in the middle of its business."""

import itertools
import threading
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal

from lxml import etree

import demaq
from demaq.tools.load.workload import read_workload
from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support.requirements import ROOT
from tests.support.waiting import eventually
from topology.kafka.deployment import find_deployment
from topology.kafka.progress import ProgressMonitor
from topology.kafka.reading import Reader

BOOKSHOP = ROOT / "examples" / "bookshop"


class Customers:
    """Sends the workload's mix, and notes which requests were acknowledged."""

    def __init__(self, workload):
        self.refs = []
        self._mix = workload.mix(seed=1)

    def send(self, app, queue, body):
        app.send(queue, body)
        self.refs.append(etree.fromstring(body).get("ref"))

    def shop(self, app, count):
        for queue, body in itertools.islice(self._mix, count):
            self.send(app, queue, body)

    def shop_until_refused(self, app):
        with suppress(demaq.Error):
            while True:
                self.shop(app, 1)
                time.sleep(0.05)

    def buy_up(self, app, item):
        """More copies than are in stock, so that the order waits for the supplier's timer."""
        lines = f'<shipping>post</shipping><line item="{item}" quantity="400"/>'
        self.send(app, "createOrder", f'<createOrder ref="all-{item}"><customer>c0</customer>{lines}</createOrder>')


def timers(deployed):
    """How many are open, and when the first is due."""
    deployment = find_deployment(deployed.cluster, deployed.name)
    with Reader(deployed.cluster, "test") as reader:
        progress = ProgressMonitor(deployed.cluster, deployment, reader, ()).progress().values()
    return sum(task.timers for task in progress), min(task.next_due or 1e18 for task in progress) / 1e6


def roots(app, queue, tag="*"):
    return [root for message in app.messages(queue) for root in etree.fromstring(message.body).xpath(f"/{tag}")]


def set_up(app, workload):
    for queue, body in workload.setup(seed=1):
        app.send(queue, body)
    contact = "<name>Wholesale</name><email>c0@example.com</email><address><country>DE</country></address>"
    payment = '<payment method="purchaseOrder" number="PO-1"/>'
    app.send("customers", f'<customer id="c0" discount="90">{contact}{payment}</customer>')
    app.drain()


def crash_while_the_supplier_is_awaited(deployed, customers):
    """Gives the order that waits. On a slow machine its timer may fire before the crash, so it tries again."""
    for item in range(2, 7):
        workers = deployed.start_workers()
        customers.shop(deployed.app, 60)
        customers.buy_up(deployed.app, item)
        deployed.app.drain()  # The supplier's timer may be set in another task than the back order, and so later.
        for worker in workers:
            worker.kill()
        if timers(deployed)[0]:
            return f"c0/all-{item}"
    raise AssertionError("no timer was open at any crash")


def test_it_loses_no_request_no_order_and_no_timer(deploy):
    workload = read_workload(BOOKSHOP / "workload.xml", scale=0.0005)
    deployed = deploy(BOOKSHOP / "bookshop.dq", variables={"restockDelay": "PT12S"})
    workers, customers = deployed.start_workers(), Customers(workload)
    set_up(deployed.app, workload)
    customers.shop(deployed.app, 60)

    # To 4 hosts, while workers run and customers shop.
    shopping = threading.Thread(target=customers.shop_until_refused, args=[deployed.app], daemon=True)
    old_app = deployed.app
    replan(deployed, hosts=4)
    changes = changes_of(deployed)
    customers.buy_up(old_app, 1)
    first_due = eventually(lambda: (found := timers(deployed))[0] and found[1])
    shopping.start()
    apply(changes, deployed.cluster)
    assert timers(deployed)[0] or time.time() > first_due
    shopping.join()
    assert [worker.process.wait(60) for worker in workers] == [1]

    # To 8 with rewrites, after a crash of all workers, with orders in the inboxes.
    awaited = crash_while_the_supplier_is_awaited(deployed, customers)
    assert awaited in [pick.get("order") for pick in roots(deployed.app, "backOrders")]
    customers.shop(deployed.app, 60)
    replan(deployed, hosts=8, rewrites="all")
    open_timers, _ = timers(deployed)
    changes = changes_of(deployed)
    assert any(queue.original or queue.is_broadcast for queue in changes.wanted.fingerprint.queues.values())
    apply(changes, deployed.cluster, drain_seconds=0)
    assert timers(deployed)[0] == open_timers > 0

    deployed.start_workers()
    app = deployed.app
    customers.shop(app, 60)
    eventually(lambda: app.drain() or not timers(deployed)[0], seconds=200)
    app.drain()
    assert app.messages("errors") == []
    assert Counter(etree.fromstring(reply).get("ref") for reply in deployed.outputs("replies")) == Counter(
        customers.refs
    )
    assert not any("unknown" in message.xml for message in app.messages("replies"))
    orders, invoices = [reply.get("order") for reply in roots(app, "replies", "orderCreated")], roots(app, "invoices")
    assert {"c0/all-1", awaited} < set(orders)
    assert sorted(invoice.get("order") for invoice in invoices) == sorted(orders)
    assert {(level.get("onOrder"), level.get("owed")) for level in roots(app, "stock")} == {("0", "0")}
    assert sum(Decimal(due.get("amount")) for due in roots(app, "taxLedger")) == sum(
        Decimal(invoice.find("amounts").get("tax")) for invoice in invoices
    )
