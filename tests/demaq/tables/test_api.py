"""`change`, `rows` and `snapshot` of an embedded application. tests/demaq/client holds all clients to their core."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import count

import pytest

import demaq
from demaq.client.embedded.stopped import open_stopped
from planner.planning import write_plan
from topology.formats.rows import RowKind
from workers.store.database import Database
from workers.tables.ordering import SMALL_ROWS

LAMP = {"id": "7", "name": "Lamp", "price": None}
DESK = {"id": "8", "name": "Desk", "price": Decimal("19.5")}


def opened(tmp_path, source):
    (tmp_path / "app.dq").write_text(source)
    return demaq.open(tmp_path / "app.dq", tmp_path / "data")


def test_rows_hold_python_values_and_text_is_cast(tmp_path):
    types = ["string", "boolean", "integer", "decimal", "double", "date", "dateTime", "dayTimeDuration"]
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)
    values = ["", True, 10**30, Decimal("-1.25"), 0.1, date(2026, 1, 2), noon, timedelta(days=-1)]
    texts = ["", "1", f"{10**30}", "-1.250", "1e-1", "2026-01-02", "2026-01-02T12:00:00", "-PT24H"]
    row, as_text = dict(zip(types, values, strict=True)), dict(zip(types, texts, strict=True))
    with opened(tmp_path, f"create relation All({', '.join(f'{type} as xs:{type}?' for type in types)});") as app:
        app.change(add={"All": [row, as_text, row | {"dateTime": noon.astimezone(timezone(timedelta(hours=2)))}, {}]})
        assert app.rows("All") == [dict.fromkeys(types), row]
        assert list(map(type, app.rows("All")[1].values())) == list(map(type, values))
        assert app.rows("All", where=as_text) == [row]
        assert app.rows("All", where={"string": None}) == [dict.fromkeys(types)]


def test_a_row_to_remove_names_some_columns_and_none_matches_an_empty_one(auction):
    auction.change(add={"Items": [LAMP, DESK, DESK | {"id": "9"}, LAMP | {"price": 1}]})
    auction.change(remove={"Items": [{"name": "Desk"}, {"id": "7", "price": None}, {"id": "none"}]})
    assert auction.rows("Items") == [LAMP | {"price": 1}]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"add": {"Items": [DESK, DESK | {"price": "cheap"}]}}, "add to Items: row 2, column price: .*cheap"),
        ({"add": {"Items": [DESK, {"id": "9"}]}}, "row 2, column name: it has no value"),
        ({"add": {"Items": [DESK | {"id": 9}]}}, "row 1, column id: expected an xs:string, but found the int 9"),
        ({"add": {"Items": [DESK | {"name": "a\0b"}]}}, "row 1, column name"),
        ({"add": {"Items": [DESK | {"name": "a" * 300_000}]}}, "row 1, column name: .* the limit is 262,144"),
        ({"add": {"Items": [DESK | {"prize": 1}]}}, "row 1, column prize: .*did you mean price"),
        ({"add": {"Items": [DESK, ("9", "Chair")]}}, "row 2: a row maps column names to values"),
        ({"add": {"Items": DESK}}, "must be a list of rows"),
        ({"add": [DESK]}, "map relations to their rows"),
        ({"add": {"Items": [DESK], "Item": []}}, "has no relation or view Item; did you mean Items"),
        ({"add": {"Items": [DESK], "Named": []}}, "Named is a view"),
        ({"add": {"Items": [DESK]}, "remove": {"Bids": [{"item": "7"}]}}, "Bids is a relation from bids"),
        ({"remove": {"Items": [LAMP, {}]}}, "remove from Items: row 2: a row to remove names one column or more"),
        ({"remove": {"Items": [LAMP, {"id": None}]}}, "row 2, column id: it has no value"),
    ],
)
def test_a_bad_row_refuses_its_whole_batch(auction, batch, message):
    auction.change(add={"Items": [LAMP]})
    with pytest.raises(demaq.Error, match=message):
        auction.change(**batch)
    assert auction.rows("Items") == [LAMP]


def test_a_batch_is_refused_as_soon_as_it_exceeds_the_limit(tmp_path):
    with opened(tmp_path, 'declare option qs:max-message-bytes "1000"; create relation R(a as xs:string);') as app:
        app.change(add={"R": [{"a": "é" * 450}]})
        for rows in ([{"a": "é" * 501}], ({"a": str(number)} for number in count())):
            with pytest.raises(demaq.Error, match=r"too large .* 1,000 bytes \(qs:max-message-bytes\)"):
                app.change(add={"R": rows})
        assert len(app.rows("R")) == 1


def test_a_bad_selection_is_refused(auction):
    for name, where, message in [
        ("items", None, "did you mean Items"),
        ("Items", {"nam": "x"}, "did you mean name"),
        ("Items", {"price": "x"}, "by column price"),
    ]:
        with pytest.raises(demaq.Error, match=message):
            auction.rows(name, where=where)


def test_a_bad_foreign_or_future_version_is_refused(auction, auction_file, tmp_path):
    with opened(tmp_path, "create relation R(a as xs:string);") as other, demaq.open(auction_file) as ahead:
        foreign = other.change()
        future = [ahead.change() for _ in range(20)][-1]
    own = auction.change(add={"Items": [LAMP]})
    refused = {
        "": "no version",
        7: "no version",
        f"f{own}": "mistyped",
        foreign: "another application",
        future: "ahead",
    }
    for version, message in refused.items():
        with pytest.raises(demaq.Error, match=message):
            auction.rows("Items", at_least=version, stale=True)
        with pytest.raises(demaq.Error, match=message):
            auction.change(remove={"Items": [LAMP]}, observed=version)
    assert auction.rows("Items") == [LAMP]


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_read_runs_no_rule(auction_file, tmp_path, partitions):
    plan = tmp_path / "plan" if partitions else None
    if plan:
        write_plan(auction_file, plan, partitions_per_host=partitions)
    for _ in range(2):  # The second start finds a message in the inbox.
        with demaq.open(auction_file, tmp_path / "data", plan=plan) as app:
            app.send("bids", '<bid item="7" amount="2"/>')
            assert app.rows("Bids", stale=True) == app.rows("Highest") == app.messages("receipts") == []
    with demaq.open(auction_file, tmp_path / "data", plan=plan) as app:
        app.change(add={"Items": [LAMP]})
        app.drain()
        assert app.rows("Highest") == [{"item": "7", "amount": 2}] and len(app.messages("receipts")) == 2


def test_a_fresh_read_applies_the_steps_of_messages_whose_outputs_can_be_seen(auction_file, tmp_path):
    write_plan(auction_file, tmp_path / "plan", partitions_per_host=3)
    with demaq.open(auction_file, tmp_path / "data", plan=tmp_path / "plan") as app:
        runtime = app._client._runtime
        for amount in range(40):
            app.send("bids", f'<bid item="7" amount="{amount}"/>')
        for task in set(runtime.context.plan.addresses()) - {runtime.context.plan.home}:
            while runtime._step(task):
                pass
        confirmed = len(app.messages("receipts"))
        assert confirmed and app.rows("Bids", stale=True) == []
        with demaq.App(open_stopped(auction_file, tmp_path / "data", {}, writes=False)) as folder:
            assert folder.rows("Bids", stale=True) == []
            with pytest.raises(demaq.Error, match="changes that wait for `demaq run`"):
                folder.rows("Bids")
        home = runtime._home()
        runtime._commit(home, lambda: [home._receive(*record) for record in list(home.store.scan(RowKind.INBOX))])
        folder = demaq.App(open_stopped(auction_file, tmp_path / "data", {}, writes=False))
        with folder, pytest.raises(demaq.Error, match="changes that wait for `demaq run`"):
            folder.rows("Bids")  # The steps have left the inbox, and are pending.
        assert len(app.rows("Bids")) == len(app.messages("receipts")) == confirmed


def test_a_fresh_read_completes_the_fill_of_a_new_view(tmp_path):
    source = "create relation R(n as xs:integer);"
    with opened(tmp_path, source) as app:
        version = app.change(add={"R": [{"n": n} for n in range(12_000)]})
    with opened(tmp_path, source + "create view Total(sum := sum($n)) :- R($n);") as app:
        with pytest.raises(demaq.Error, match="Total is not ready"):
            app.rows("Total", stale=True)
        with pytest.raises(TimeoutError, match="the fill of Total is not complete"):
            app.rows("Total", timeout=0)
        assert app.rows("Total", at_least=version) == [{"sum": sum(range(12_000))}]


def test_look_ups_and_removals_by_other_columns_get_indexes(tmp_path):
    with opened(tmp_path, "create relation R(a as xs:integer, b as xs:string, c as xs:string);") as app:
        app.change(add={"R": [{"a": n, "b": f"b{n}", "c": f"c{n}"} for n in range(2 * SMALL_ROWS)]})
        assert app.rows("R", where={"b": "b7"}) == [{"a": 7, "b": "b7", "c": "c7"}]
        with app.snapshot(stale=True) as seen:
            assert seen._tables.indexed("R", {1: "b7"}) == {1: "b7"}
        app.change(remove={"R": [{"c": "c7"}]})
        assert app.rows("R", where={"b": "b7"}) == []


def test_a_batch_is_synced_when_it_is_acknowledged(auction, monkeypatch):
    commit, syncs = Database.commit, []
    monkeypatch.setattr(Database, "commit", lambda *args, sync: syncs.append(sync) or commit(*args, sync=sync))
    auction.change(add={"Items": [LAMP]})
    assert syncs[-1] and auction.rows("Items", stale=True) == [LAMP]


def test_a_snapshot_ends_with_an_error_when_it_or_its_application_is_closed(auction):
    auction.change(add={"Items": [LAMP]})
    with auction.snapshot() as closed:
        left_open = auction.snapshot()
    with pytest.raises(demaq.Error, match="closed"):
        closed.rows("Items")
    assert left_open.rows("Items") == [LAMP]
    auction.close()
    for call in (lambda: left_open.rows("Items"), lambda: auction.rows("Items"), auction.snapshot, auction.change):
        with pytest.raises(demaq.Error, match="closed"):
            call()
    left_open.close()


def test_a_read_does_not_wait_for_a_transaction(auction):
    auction.change(add={"Items": [LAMP]})
    auction.rows("Items")
    auction.send("bids", '<bid item="7" amount="2"/>')
    seen = []
    with ThreadPoolExecutor() as pool:  # An observer runs under the runtime's lock.
        auction._client.observe(lambda *_: seen.append(pool.submit(auction.rows, "Items").result(timeout=60)))
        auction.drain()
    assert seen and all(rows == [LAMP] for rows in seen)


def test_threads_read_and_change_at_once(auction):
    is_done = threading.Event()

    def write(id):
        for number in range(20):
            row = {"id": id, "name": f"{id} {number:02}", "price": None}
            auction.change(remove={"Items": [{"id": id}]}, add={"Items": [row]})
            assert auction.rows("Items", where={"id": id}) == [row]

    def read():
        latest = {}
        while not is_done.wait(0.001):
            with auction.snapshot() as seen:
                items = seen.rows("Items")
                assert [{"name": item["name"]} for item in items] == seen.rows("Named")
            assert all(item["name"] >= latest.get(item["id"], "") for item in items)
            latest = {item["id"]: item["name"] for item in items}

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            list(pool.map(write, "abc"))
        finally:
            is_done.set()
        for reader in readers:
            reader.result()
    assert auction.rows("Named") == [{"name": f"{id} 19"} for id in "abc"]
