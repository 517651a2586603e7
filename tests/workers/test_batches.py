"""One trigger's hops to a task join its pending queue together."""

from contextlib import closing

import pytest

from topology.formats.commands import command_in
from topology.formats.plan import Group, Placement
from topology.messages.routing import partition_of
from topology.model.checking import load_application
from topology.plans.plan import make_plan
from topology.units import MEBIBYTE
from workers.embedded import runtime as embedded
from workers.embedded.data_folder import Setup
from workers.embedded.opening import migrate_and_open
from workers.engine.context import TaskContext

SOURCE = """
    create queue orders kind incoming mode transient;
    create queue checks kind basic mode transient;
    create queue lines kind incoming mode persistent;
    create queue invoices kind basic mode transient;
    create queue totals kind basic mode persistent;
    create slicing linesOf queue lines value /line/@order;
    create rule split for orders (
      enqueue message . into checks,
      for $n in 1 to 3 return enqueue message <line order="{/order/@id}">{$n}</line> into lines
    );
    create rule approve for checks enqueue message . into invoices;
    create rule bill for invoices
      enqueue message <total>{sum(qs:slice(/order/@id, "linesOf")/line/xs:integer(.))}</total> into totals;
"""


@pytest.fixture
def open_shop(tmp_path):
    """Opens the shop with two tasks that split orders, and one that bills them."""

    def open_shop(source=SOURCE):
        (tmp_path / "shop.dq").write_text(source)
        application = load_application(tmp_path / "shop.dq")
        rest = tuple(name for name in application.queues if name != "orders")
        groups = [Group("front", 2, 1, ("orders",)), Group("back", 1, 1, rest)]
        placements = {"orders": Placement("front", "even"), **dict.fromkeys(rest, Placement("back", "fixed"))}
        context = TaskContext(application, make_plan(application, groups, placements, "front", ""), None)
        return closing(
            migrate_and_open(Setup(context, {"front": context, "back": context}, tmp_path), tmp_path / "data")
        )

    return open_shop


def send(shop, queue, xml):
    shop.submit([shop.context.validator.receive(queue, xml.encode(), shop.now())])


def totals(shop):
    shop.drain()
    return [message.body for message in shop.messages("totals")]


def test_a_consequence_of_the_first_hop_waits_for_the_last(open_shop):
    with open_shop() as shop:
        send(shop, "orders", '<order id="1"/>')
        assert totals(shop) == [b"<total>6</total>"]


@pytest.mark.parametrize("change", ["", "create slicing byText queue lines value /line;"])
@pytest.mark.parametrize("steps", range(1, 6))
def test_a_restart_or_a_migration_may_come_between_any_two_hops(open_shop, monkeypatch, steps, change):
    monkeypatch.setattr(embedded, "TRANSACTION_BYTES", 0)
    with open_shop() as shop:
        send(shop, "orders", '<order id="1"/>')
        for _ in range(steps):
            shop.step()
        assert shop.backlog
    with open_shop(SOURCE + change) as shop:
        assert totals(shop) == [b"<total>6</total>"]
        assert (len(shop.messages("lines")), shop.backlog) == (3, 0)


def test_the_records_of_other_writers_may_stand_between_them(open_shop):
    with open_shop() as shop:
        batches = []
        shop.observers.append(lambda _, effects: effects.hops and batches.append([hop for _, hop in effects.hops]))
        for id in "12":
            send(shop, "orders", f'<order id="{id}"/>')
            shop.step()
        lone = shop.context.validator.receive("lines", b'<line order="3"/>', shop.now()).command
        first, second = batches
        records = [first[0], second[0], first[1], lone, *second[1:], *first[2:]]
        admitted = []
        shop.observers.append(lambda _, effects: admitted.extend(effects.admitted))
        embedded = shop._tasks[shop.context.router.address(lone.message)]
        for record in records:
            embedded.post(record)
        shop.drain()
    arrived = [message.id for message in admitted if message.queue in ("checks", "lines")]
    assert arrived == [command_in(record).message.id for record in (lone, *second, *first)]


def test_on_kafka_a_batch_may_be_larger_than_a_record_and_than_a_transaction(deploy):
    source = SOURCE.replace("1 to 3", "1 to 12").replace("{$n}</line>", "{$n, /order/note}</line>")
    deployed = deploy(
        f"""
        declare option qs:max-message-bytes "{MEBIBYTE}"; {source}
        create slicing byCustomer queue orders value /order/@customer require count(qs:history()) eq 1;
        """,
        partitions_per_host=2,
    )
    assert deployed.plan.placements["orders"].slicing == "byCustomer"
    assert deployed.plan.placements["lines"].slicing == "linesOf"
    id = next(id for id in "abcdefgh" if partition_of(id, 2) != partition_of("ada", 2))
    deployed.start_workers()
    deployed.app.send("orders", f'<order id="{id}" customer="ada"><note text="{"x" * 1_000_000}"/></order>')
    deployed.app.drain()
    assert [message.xml for message in deployed.app.messages("totals")] == ["<total>78</total>"]
