"""What an erasure removes, spares and reports, in a data folder."""

import base64
import json
import shutil
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec import msgpack

import demaq
from demaq.client.embedded.stopped import open_stopped
from demaq.erasure.report import EraseRequest
from demaq.erasure.rounds import erase
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from dqlang.ast import QS
from dqlang.functions.packing import Packed
from tests.demaq.erasure.stores import counts, rows_holding
from tests.support.commands import run
from tests.support.files import files_in
from tests.support.renames import renamed
from topology.erasure.holdings import Location, Removal, StoreKind
from topology.erasure.notices import erasure_cause
from topology.formats.commands import Erase
from topology.messages.validator import from_outside
from topology.units import wall_clock
from workers.embedded.data_folder import migrate_folder
from workers.embedded.opening import open_embedded, set_up
from workers.engine.components.deduplication import REMEMBER_IDS

BASE = """
create queue orders kind incoming mode persistent;
create slicing byCustomer queue orders value /order/@customer;
"""
LATER = 'with delay value xs:dayTimeDuration("PT1H")'
ANN, BOB = '<order customer="key-ann">note-ann</order>', '<order customer="key-bob">note-bob</order>'


@pytest.fixture
def opened(tmp_path):
    """Opens an application in place of the last, sends it orders and drains it."""

    def open_app(source, *orders, queue="orders"):
        stack.close()
        (tmp_path / "app.dq").write_text(source)
        app = stack.enter_context(demaq.open(tmp_path / "app.dq", tmp_path / "data"))
        app.runtime = app._client._runtime
        app.xml = lambda name: [message.xml for message in app.messages(name)]
        app.holds = lambda text: bool(rows_holding(app.runtime, text))
        for order in orders:
            app.send(queue, order)
        app.drain()
        return app

    with ExitStack() as stack:
        yield open_app


def retry_all(app):
    outcomes = [result.outcome for result in perform(app._client, RetryRequest())]
    app.drain()
    return outcomes


BILLING = f"""{BASE}
create queue drafts kind basic mode transient;
create queue invoices kind outgoing mode persistent;
create queue mails kind outgoing mode transient;
create rule draft for orders enqueue message <draft>{{string(/order)}}</draft> into drafts;
create rule bill for drafts (enqueue message . into invoices, enqueue message . into mails);
"""


def test_what_stems_from_the_slice_stays_unless_it_is_asked_for(opened):
    app = opened(BILLING, ANN, BOB)
    erasure = app.erase("byCustomer", "key-ann")
    assert counts(erasure.removed) == {("orders", "history", "in-slice"): 1}
    assert counts(erasure.spared) == {("invoices", "history", "derived"): 1}
    assert erasure.left == []  # The folder has no output topics.
    assert app.xml("orders") == [BOB] and len(app.xml("invoices")) == 2 and not app.holds("key-ann")


def test_a_kept_queue_stays_and_a_later_erasure_of_the_rest_still_finds_it(opened):
    app = opened(BILLING, ANN, BOB)
    erasure = app.erase("byCustomer", "key-ann", derived=True, keep=["orders"])
    assert counts(erasure.removed) == {("invoices", "history", "derived"): 1}
    assert counts(erasure.spared) == {("orders", "history", "kept"): 1}
    assert app.xml("orders") == [ANN, BOB] and app.xml("invoices") == ["<draft>note-bob</draft>"]
    app.erase("byCustomer", "key-ann")
    assert not app.holds("-ann")


@pytest.mark.parametrize(
    ("arguments", "keep", "problem"),
    [
        (("byCustomer", "key-ann"), ["invoice"], "has no queue invoice; did you mean invoices"),
        (("byCustomers", "key-ann"), [], "has no slicing byCustomers; did you mean byCustomer"),
        (("orders", "key-ann"), [], "orders is a queue, which has no keys; name its slicing byCustomer"),
        (("byCustomer", ""), [], "the key is empty"),
        (("byCustomer", 7), [], "is a string, but this is of type int"),
    ],
)
def test_a_mistake_removes_nothing(opened, arguments, keep, problem):
    app = opened(BILLING, ANN)
    with pytest.raises(demaq.Error, match=problem):
        app.erase(*arguments, keep=keep)
    assert app.xml("orders") == [ANN]


def test_a_new_message_is_taken_but_not_a_repeated_one(opened):
    app = opened(BASE)
    request = app._client.validate("orders", ANN.encode()).idempotent()
    app._client.submit([request])
    assert counts(app.erase("byCustomer", "key-ann").removed) == {("orders", "waiting", "in-slice"): 1}
    app._client.submit([request])
    app.send("orders", new := '<order customer="key-ann">new</order>')
    app.drain()
    assert app.xml("orders") == [new]
    app.advance(REMEMBER_IDS / 1e6 + 1)
    assert not app.holds(request.message.id)


def test_a_message_that_has_been_cut_from_the_slice_goes_too(opened):
    source = """
    create queue orders kind incoming mode persistent;
    create slicing all queue orders value "all";
    create slicing byCustomer queue orders value /order/@customer require count(qs:history()) eq 1;
    """
    opened(source, ANN, ANN, BOB)
    app = opened(source.replace("/order/@customer", "/order/@customer[. = 'key-bob']"))
    assert counts(app.erase("byCustomer", "key-ann").removed) == {("orders", "history", "in-slice"): 1}
    app = opened(source, ANN)
    assert counts(app.erase("byCustomer", "key-ann").removed) == {("orders", "history", "in-slice"): 2}
    assert app.xml("orders") == [BOB] and not app.holds("-ann")


def test_summaries_and_indexes_lose_their_values(opened):
    source = f"""{BASE}
    create slicing all queue orders value "all";
    create queue out kind outgoing mode transient;
    create rule look for orders enqueue message <seen>{{
      count(qs:queue("orders")[order = string(current-date())]), max(qs:slice("all", "all")/order/string()),
      distinct-values(qs:slice("all", "all")/order/@customer),
      string-join(qs:slice(/order/@customer, "byCustomer")/order)
    }}</seen> into out;
    """
    app = opened(source, BOB, ANN, ANN, BOB)
    assert sum(b"\0x" in key for key, _ in rows_holding(app.runtime, "-ann")) >= 3
    app.erase("byCustomer", "key-ann")
    assert not app.holds("-ann")


TIMERS = f"""
create queue orders kind incoming mode persistent;
create queue due kind basic mode persistent;
create queue checks kind basic mode transient;
create queue releases kind basic mode persistent;
create queue again kind echo mode persistent response due;
create queue check kind echo mode transient response checks;
create queue release kind echo mode transient response releases;
create slicing byCustomer queue orders value /order/@customer queue due value /order/@customer;
create rule wait for orders (
  enqueue message . into again {LATER},
  enqueue message <check of="{{/order/@customer}}"/> into check {LATER},
  enqueue message <release/> into release {LATER}
);
create rule remind for checks enqueue message <order customer="{{/check/@of}}"/> into due;
"""


@pytest.mark.parametrize("keep", [[], ["again"]])
def test_only_the_timers_that_could_bring_the_customer_back_are_cancelled(opened, keep):
    app = opened(TIMERS, ANN, BOB)
    erasure = app.erase("byCustomer", "key-ann", keep=keep)
    assert counts(erasure.removed)["check", "timer", "could-return"] == 1
    assert counts(erasure.spared)["release", "timer", "derived"] == 1
    app.advance(7200)
    assert app.xml("due") == [BOB, '<order customer="key-bob"/>']
    assert app.xml("again") == [ANN] * len(keep) + [BOB] and len(app.xml("releases")) == 2


def test_no_work_brings_the_customer_back_from_a_longer_value(opened):
    source = f"""{BASE.replace("/order/@customer", "/order/@customer queue due value /order/@customer")}
    create queue due kind basic mode persistent;
    create queue checks kind basic mode transient;
    create queue later kind echo mode transient response checks;
    create queue post kind outgoing mode transient interface "http" url "http://127.0.0.1:1" response checks;
    create rule wait for orders
      let $check := <check of="{{/order/@customer}}/3"/>
      return (enqueue message $check into later {LATER}, enqueue message $check into post,
        enqueue message $check into checks with fails value "yes",
        enqueue message <check of="{{/order/@customer}}e/3"/> into later {LATER});
    create rule remind for checks
      if (qs:property("fails")) then error()
      else enqueue message <order customer="{{substring-before(/check/@of, '/')}}"/> into due;
    """
    app = opened(source, ANN)
    assert counts(app.erase("byCustomer", "key-ann").removed) == {
        ("orders", "history", "in-slice"): 1,
        ("later", "timer", "could-return"): 1,
        ("post", "outbox", "could-return"): 1,
        ("errors", "history", "error"): 1,
    }
    app.advance(7200)
    assert app.xml("due") == ['<order customer="key-anne"/>']


WAITING_LIST = f"""{BASE}
create queue bookings kind basic mode persistent;
create queue steps kind basic mode transient;
create queue later kind echo mode transient response due;
create queue due kind basic mode transient;
create queue post kind outgoing mode transient interface "http" url "http://127.0.0.1:1" response due;
create slicing byGuest queue orders value /order/@customer queue bookings value /booking/@customer;
create rule promote for orders (
  enqueue message <booking customer="key-bob" after="{{/order/@customer}}"/> into bookings,
  enqueue message <booking customer="key-cy" after="{{/order/@customer}}"/> into later {LATER},
  enqueue message <offer to="key-dan"/> into later {LATER},
  enqueue message <offer to="key-eve"/> into post
);
create rule fail for bookings if (/booking/@customer = "key-bob") then error() else ();
create rule step for bookings if (/booking/@customer = "key-bob") then enqueue message . into steps else ();
create rule wait for steps enqueue message <offer to="key-fay" after="{{/*/@after}}"/> into later {LATER};
create rule book for due enqueue message <booking customer="{{/*/(@customer, @to)}}"/> into bookings;
"""


def test_the_work_that_the_slice_has_set_off_for_others_goes_on(opened):
    app = opened(WAITING_LIST, ANN)
    erasure = app.erase("byGuest", "key-ann")
    assert counts(erasure.removed) == {("orders", "history", "in-slice"): 1}
    assert counts(erasure.spared) == {
        ("bookings", "history", "derived-in-other-slice"): 1,
        ("errors", "history", "derived-in-other-slice"): 1,
        ("later", "timer", "derived-in-other-slice"): 2,
        ("later", "timer", "could-return"): 1,
        ("post", "outbox", "could-return"): 1,
    }
    app.advance(7200)
    assert [booking.split('"')[1] for booking in app.xml("bookings")] == ["key-bob", "key-cy", "key-dan", "key-fay"]
    assert retry_all(app) == ["enqueued"] and len(app.runtime.outbox("post")) == 1


@pytest.mark.parametrize("steps", range(3))
def test_a_waiting_message_and_a_retry_of_others_are_not_dropped(opened, monkeypatch, steps):
    app = opened(WAITING_LIST)
    monkeypatch.setattr("workers.embedded.runtime.TRANSACTION_BYTES", 1)
    app.send("orders", ANN)
    while not app.xml("orders"):
        app.runtime.step()
    for _ in range(2 * steps):
        app.runtime.step()
    retries = list(perform(app._client, RetryRequest()))
    assert counts(app.erase("byGuest", "key-ann").removed) == {("orders", "history", "in-slice"): 1}
    app.advance(7200)
    assert len(app.xml("bookings")) == 4 and len(app.xml("errors")) == 1 + len(retries)


@pytest.mark.parametrize(("earlier", "count"), [([BOB], 1), ([], 0)])
def test_work_that_holds_the_key_goes_only_if_it_holds_no_other(opened, earlier, count):
    source = f"""{BASE}
    create queue later kind echo mode transient response due;
    create queue due kind basic mode transient;
    create queue checks kind basic mode transient;
    create queue post kind outgoing mode transient interface "http" url "http://127.0.0.1:1" response orders;
    create rule ship for orders
      let $shipment := <shipment>{{qs:queue("orders")/order/<to>{{string(@customer)}}</to>}}</shipment>
      where /order/@customer = "key-ann"
      return (enqueue message $shipment into later {LATER}, enqueue message $shipment into post,
        enqueue message $shipment into checks);
    create rule check for checks error();
    """
    app = opened(source, *earlier, ANN)
    spared = counts(app.erase("byCustomer", "key-ann").spared)
    places = [("later", "timer"), ("post", "outbox"), ("errors", "history")]
    assert spared == {(*place, "derived-in-other-slice"): 1 for place in places * count}
    assert app.holds("key-ann") == bool(count)


def test_with_derived_the_report_sets_apart_what_belongs_to_others(opened):
    app = opened(WAITING_LIST, ANN)
    foreseen = app.erase("byGuest", "key-ann", derived=True, dry_run=True).removed
    others = {key[:2]: count for key, count in counts(foreseen).items() if key[2] == "derived-in-other-slice"}
    assert others == {("bookings", "history"): 1, ("errors", "history"): 1, ("later", "timer"): 2}
    assert app.erase("byGuest", "key-ann", derived=True).removed == foreseen
    assert not app.holds("key-")


def test_a_timer_goes_whose_message_would_join_the_slice(opened):
    source = f"""
    create queue requests kind incoming mode transient;
    create queue later kind echo mode transient response orders;
    create queue orders kind basic mode persistent;
    create slicing byCustomer queue orders value /order/@customer;
    create rule wait for requests enqueue message . into later {LATER};
    """
    app = opened(source, ANN, BOB, queue="requests")
    assert counts(app.erase("byCustomer", "key-ann").removed) == {("later", "timer", "in-slice"): 1}
    app.advance(7200)
    assert app.xml("orders") == [BOB] and not app.holds("-ann")


FAILING = f"""{BASE}
create rule fail for orders error();
create rule handle for errors if (/error/@rule = "fail") then error() else ();
"""


def test_errors_go_with_the_errors_about_them(opened):
    app = opened(FAILING, ANN, BOB)
    assert counts(app.erase("byCustomer", "key-ann").removed)["errors", "history", "error"] == 2
    assert len(app.xml("errors")) == 2 and not app.holds("-ann")


def test_a_kept_error_is_never_retried(opened):
    app = opened(f"{BASE} create rule fail for orders error();", ANN, BOB)
    app.erase("byCustomer", "key-ann", keep=["errors"])
    app.advance(REMEMBER_IDS / 1e6 + 1)
    assert retry_all(app) == ["enqueued"]
    assert ["note-ann" in error for error in app.xml("errors")] == [True, False, False]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("body", ["<order customer='{0}' invalid=''/>", "<order customer='{0}'><open></order>"])
def test_a_refused_message_goes_if_it_would_have_had_the_key(opened, tmp_path, body, encoding):
    (tmp_path / "order.xsd").write_text(
        '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="order" type="string"/></schema>'
    )
    app = opened(BASE.replace("persistent", 'persistent schema "order.xsd"'))
    client = app._client
    for key in ("key-ann", "key-bob"):
        refused = from_outside("orders", body.format(key).encode(encoding), client.now())
        with pytest.raises(demaq.InvalidMessage) as refusal:
            client.validator.check(refused, trusted=False)
        client.submit([client.failures.report(refused, refusal.value)])
    app.drain()
    assert counts(app.erase("byCustomer", "key-ann").removed) == {("errors", "history", "error"): 1}
    assert len(app.xml("errors")) == 1 and not app.holds("key-ann")


def test_a_failure_and_a_timer_on_the_way_to_the_slice_go(opened):
    source = f"""
    create queue requests kind incoming mode transient;
    create queue later kind echo mode transient response due;
    create queue due kind basic mode transient;
    create queue orders kind basic mode persistent;
    create slicing byCustomer queue orders value /order/@customer;
    create rule wait for requests enqueue message . into later {LATER};
    create rule take for due enqueue message . into orders;
    create rule rush for requests (enqueue message . into orders, error());
    """
    about_ann = '<order customer="key-bob" by="key-ann"/>'
    app = opened(source, ANN, about_ann, queue="requests")
    erasure = app.erase("byCustomer", "key-ann")
    assert counts(erasure.spared) == {("errors", "history", "holds-key"): 1, ("later", "timer", "holds-key"): 1}
    app = opened(source.replace(", error()", ""))
    assert retry_all(app) == ["enqueued"]
    app.advance(7200)
    assert app.xml("orders") == [about_ann] * 2


def test_the_package_of_anothers_error_loses_the_slice_and_its_key(opened):
    source = f"""{BASE}
    create queue audits kind incoming mode transient;
    create queue packages kind basic mode transient unpack byCustomer;
    create rule pack for audits enqueue message <qs:package><qs:trigger>{{qs:pack(.)}}</qs:trigger>{{
      for $key in qs:queue("orders")/order/@customer
      return <qs:slice slicing="byCustomer" key="{{$key}}">{{qs:pack(qs:slice($key, "byCustomer"))}}</qs:slice>
    }}</qs:package> into packages;
    create rule audit for packages error();
    """
    opened(source, ANN, BOB)
    app = opened(source, "<audit/>", queue="audits")
    assert counts(app.erase("byCustomer", "key-ann").removed)["orders", "package", "in-slice"] == 1
    [error] = app.runtime.messages("errors")
    assert list(error.failed_step.package["byCustomer"]) == ["key-bob"] and not app.holds("-ann")


def test_a_package_that_is_wrong_about_a_stored_message_does_not_erase_it(opened):
    app = opened(BASE, BOB)
    packed = Packed(app.messages("orders")[0].id, "orders", b"<a/>", {}, {"byCustomer": "key-ann"}, 0, 0)
    content = base64.b64encode(msgpack.encode([packed])).decode()
    app.send("orders", f'<qs:slice xmlns:qs="{QS}">{content}</qs:slice>')
    app.erase("byCustomer", "key-ann")
    assert app.xml("orders")[0] == BOB


BATCHES = """
create queue batches kind incoming mode persistent;
create queue orders kind basic mode persistent;
create queue lines kind basic mode transient;
create queue booked kind basic mode persistent;
create slicing byCustomer queue orders value /order/@customer;
create rule split for batches (for $order in /batch/order return enqueue message $order into orders,
  enqueue message <line>batch</line> into lines);
create rule itemize for orders for $n in 1 to 1100 return enqueue message <line>{string(/order)}</line> into lines;
create rule book for lines enqueue message . into booked;
"""


def test_the_other_customers_of_a_batch_stay_and_the_batch_is_reported(opened):
    app = opened(BATCHES, f"<batch>{BOB}{ANN}</batch>", queue="batches")
    erasure = app.erase("byCustomer", "key-ann", derived=True)
    assert counts(erasure.spared) == {("batches", "history", "origin"): 1}
    assert sorted(app.xml("booked")) == ["<line>batch</line>"] + 1100 * ["<line>note-bob</line>"]


def test_what_cannot_be_traced_in_a_batch_is_reported(opened):
    source = BATCHES.replace("1 to 1100", "1")
    opened(source, f"<batch>{BOB}{ANN}</batch>", f"<batch>{ANN}</batch>", queue="batches")
    app = opened(source.replace("itemize", "renamed"))
    erasure = app.erase("byCustomer", "key-ann", derived=True)
    assert counts(erasure.spared)["booked", "history", "undecided"] == 2
    assert counts(erasure.removed)["booked", "history", "derived"] == 1


def test_what_stems_from_an_untraced_message_is_not_overlooked(opened):
    source = f"""{BATCHES.replace("1 to 1100", "1")}
    create queue items kind basic mode transient;
    create rule item for lines enqueue message . into items;
    create rule enter for items enqueue message . into booked;
    """
    opened(source, f"<batch>{ANN}</batch>", queue="batches")
    app = opened(source.replace("itemize", "renamed"))
    app.erase("byCustomer", "key-ann", derived=True)
    assert app.xml("booked") == 2 * ["<line>batch</line>"]


def test_a_sibling_that_cannot_be_traced_stays_if_its_way_has_not_passed_the_slice(opened):
    source = BATCHES.replace("1 to 1100", "1")
    opened(source, f"<batch>{ANN}</batch>", queue="batches")
    app = opened(source.replace("split", "renamed"))
    app.erase("byCustomer", "key-ann", derived=True)
    assert app.xml("booked") == ["<line>batch</line>"]


def test_a_dynamic_queue_that_is_named_after_the_key_goes_when_it_is_empty(opened):
    source = f"""{BASE}
    create class basket mode persistent;
    create rule open for orders for $name in ("of-" || /order/@customer, "shared") return (
      create queue {{$name}} class basket, enqueue message . into {{$name}});
    """
    app = opened(source, ANN, BOB)
    with pytest.raises(demaq.Error, match="has no queue of-nobody"):
        app.erase("byCustomer", "key-ann", keep=["of-nobody"])
    dry_run = app.erase("byCustomer", "key-ann", derived=True, keep=["of-key-ann"], dry_run=True)
    assert counts(dry_run.spared)["of-key-ann", "history", "kept"] == 1
    app.erase("byCustomer", "key-ann", derived=True)
    assert app.xml("shared") == app.xml("of-key-bob") == [BOB] and not app.holds("-ann")


TABLES = f"""{BASE}
create relation Orders(customer as xs:string := /order/@customer, note as xs:string := /order) from orders;
create relation Ratings(customer as xs:string, stars as xs:integer);
create view Rated($customer, $stars) :- Ratings($customer, $stars);
create queue feed kind basic mode persistent changes of Orders;
create queue out kind outgoing mode persistent interface "http" url "http://127.0.0.1:1";
create rule publish for feed if (/removed) then enqueue message . into out else ();
"""


def test_a_removed_row_is_announced_but_not_kept_and_a_clients_row_is_reported(opened):
    app = opened(TABLES, ANN, BOB)
    app.change(add={"Ratings": [{"customer": "key-ann", "stars": 3}]})
    erasure = app.erase("byCustomer", "key-ann", derived=True)
    assert counts(erasure.spared) == {
        ("out", "outbox", "notice"): 1,
        ("Rated", "rows", "holds-key"): 1,
        ("Ratings", "rows", "client-rows"): 1,
    }
    assert [row["customer"] for row in app.rows("Orders")] == ["key-bob"]
    assert erasure.gone_by > datetime.now(UTC) + timedelta(days=13)
    app.erase("byCustomer", "key-ann", derived=True)
    [(number, notice)] = app.runtime.outbox("out")
    assert notice.body == b'<removed customer="key-ann" note="note-ann"/>'
    app.runtime.settle("out", number, [])
    assert len(app.xml("feed")) == 1 and not app.xml("out") and not app.holds("note-ann")


NEXT_IN_LINE = f"""{BASE}
create relation Waiting(customer as xs:string := /order/@customer) from orders;
create view Next(customer := min($customer)) :- Waiting($customer);
create queue feed kind basic mode persistent changes of Next;
create queue calls kind basic mode persistent;
create queue letters kind basic mode persistent;
create slicing byGuest queue orders value /order/@customer queue calls value /*/@customer;
create rule call for feed enqueue message . into calls;
create rule write for calls enqueue message <letter>{{name(/*), string(/*/@customer)}}</letter> into letters;
"""


def test_what_a_notice_sets_off_for_another_key_is_kept(opened):
    app = opened(NEXT_IN_LINE, ANN, BOB)
    app.erase("byGuest", "key-ann", derived=True)
    app.drain()
    assert app.xml("calls") == ['<added customer="key-bob"/>']
    assert app.xml("letters") == ["<letter>added key-bob</letter>"] and not app.holds("-ann")
    app.erase("byGuest", "key-bob", derived=True)
    assert not app.holds("key-")


@pytest.fixture
def migrated(tmp_path, monkeypatch):
    """Migrates the closed folder, and leaves its tables to be refilled, a row at a time."""
    monkeypatch.setattr("workers.engine.views.coordinator.FILL_ROWS", 1)

    def migrate(source, number):
        (tmp_path / "app.dq").write_text(source := f"{source} create slicing all queue orders value '{number}';")
        migrate_folder(set_up(tmp_path / "app.dq"), tmp_path / "data", wall_clock())
        return source

    return migrate


def test_an_erasure_right_after_a_migration_gives_notices_too(opened, migrated, tmp_path):
    opened(NEXT_IN_LINE, BOB, ANN).close()
    source = migrated(NEXT_IN_LINE, 0)
    with open_stopped(tmp_path / "app.dq", tmp_path / "data", {}, writes=True) as client:
        erase(client, EraseRequest("byGuest", "key-ann"))
    assert '<removed customer="key-ann"/>' not in opened(source).xml("feed")


@pytest.mark.parametrize("migrations", [1, 2])
def test_an_erasure_that_a_migration_carries_over_gives_notices_too(opened, migrated, migrations):
    app = opened(NEXT_IN_LINE, ANN, BOB)
    runtime, [task] = app.runtime, app.runtime.context.plan.addresses()
    hers = [runtime.messages(queue)[0] for queue in ("orders", "feed", "calls", "letters")]
    places = [Location(StoreKind.HISTORY, task, message.queue, b"", message.seqno) for message in hers]
    removal = Removal([message.id for message in hers], places, cause=erasure_cause("byGuest", "key-ann"))
    runtime.submit(removal.commands([task]))
    app.close()
    app = opened([migrated(NEXT_IN_LINE, number) for number in range(migrations)][-1])
    assert app.xml("letters") == ["<letter>added key-bob</letter>"] and not app.holds("-ann")


@pytest.mark.parametrize(
    "changed", [f"{TIMERS} create slicing all queue orders value 'all';", renamed(TIMERS, {"again": "once-more"})]
)
def test_a_migration_loses_no_waiting_command(opened, changed):
    app = opened(TIMERS, ANN, BOB)
    runtime, [task] = app.runtime, app.runtime.context.plan.addresses()
    order, timer = runtime.messages("orders")[0], runtime.messages("again")[0]
    runtime.submit([*Removal([order.id]).commands([task]), Erase(task, [timer.id])])
    app = opened(changed)
    app.advance(7200)
    assert app.xml("orders") == [BOB] and not app.holds("note-ann")


def test_a_stopped_folder_of_an_earlier_release_says_what_to_do(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "format-1", tmp_path / "stored")
    source, data = stored / "archive.dq", stored / "embedded"
    with open_stopped(source, data, {}, writes=True) as client, pytest.raises(demaq.Error, match="start `demaq run"):
        erase(client, EraseRequest("byAccount", "zoë"))
    with demaq.open(source, data) as app:
        app.erase("byAccount", "zoë", derived=True)
        assert not rows_holding(app._client._runtime, "zoë")


def test_the_command_erases_a_stopped_folder_in_which_no_rule_runs(opened, tmp_path):
    app = opened(f"{BILLING} {TABLES.removeprefix(BASE)}", ANN, BOB)
    for order in (ANN, BOB):
        app.send("orders", order)
    app.close()
    command = ("demaq", "erase", tmp_path / "app.dq", "byCustomer", "key-ann", "--derived", "--data", tmp_path / "data")
    before = files_in(tmp_path / "data")
    foreseen = json.loads(run(*command, "--dry-run", "--json").stdout)
    assert files_in(tmp_path / "data") == before
    assert foreseen["gone_by"] is None and len(foreseen["removed"]) == 4
    lines = [" ".join(line.split()) for line in run(*command).stdout.splitlines()]
    assert "orders waiting 1 in the slice" in lines and "invoices history 1 stem from the slice" in lines
    assert lines[-1].startswith("the removed bytes are gone from Demaq's files by 20")
    with closing(open_embedded(tmp_path / "app.dq", tmp_path / "data")) as runtime:
        assert len(runtime.messages("orders")) == 1
        assert [b"<removed" in value for _, value in rows_holding(runtime, "-ann")] == [True]
        runtime.drain()
        assert [order.body.decode() for order in runtime.messages("orders")] == [BOB, BOB]
