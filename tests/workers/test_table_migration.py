"""Client rows survive every migration of a data folder, and what a change would lose of them needs consent."""

from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import pytest

import demaq
from planner.planning import write_plan
from tests.support.commands import run
from topology.formats.commands import ChangeRows
from topology.formats.rows import RowKind
from topology.migration.losses import WouldLoseMessages
from topology.units import wall_clock
from workers.embedded import data_folder, generations
from workers.embedded.manifest import read_manifest, task_stores
from workers.embedded.opening import open_embedded, set_up
from workers.store.database import Database

ITEMS = "create relation Items(id as xs:string, price as xs:decimal, note as xs:string?);"
SHOP = """
create queue sales kind incoming mode persistent;
create slicing byItem queue sales value /sale/@item;
create relation Sales(item as xs:string := /sale/@item, n as xs:integer := /sale/@n) from sales;
create view Revenue($id, total := sum($n * $price)) :- Items(id: $id, price: $price), Sales($id, $n);
create queue told kind basic mode persistent changes of Revenue;
"""
ROWS = [("a", Decimal("1.5"), None), ("b", Decimal(2), "new"), ("b", Decimal(2), "old")]


class Folder:
    """A data folder whose application changes."""

    def __init__(self, folder):
        self.file, self.data, self.plan = folder / "shop.dq", folder / "data", folder / "plan"

    def open(self, source, drop=(), **planning):
        self.file.write_text(source)
        if planning:
            write_plan(self.file, self.plan, **planning)
        return demaq.open(self.file, self.data, plan=self.plan if planning else None, drop=drop)

    def migrate(self, source, drop=()):
        self.file.write_text(source)
        data_folder.migrate_folder(set_up(self.file), self.data, wall_clock(), drop)

    def fill(self, source=ITEMS):
        with self.open(source) as app:
            return app.change({"Items": [dict(zip(("id", "price", "note"), row, strict=True)) for row in ROWS]})

    def rows(self, source, name="Items", drop=()):
        with self.open(source, drop) as app:
            return tuples(app.rows(name))

    def leave_waiting(self, *batches):
        with closing(open_embedded(self.file, self.data)) as runtime:
            runtime.submit(batches)

    def stored_tables(self):
        with closing(Database(self.data, read_only=True)) as database:
            stores = task_stores(database, read_manifest(database, "shop")).values()
            return {key.split(b"\0")[0].decode() for store in stores for key, _ in store.scan(RowKind.TABLE)}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def tuples(rows):
    return [tuple(row.values()) for row in rows]


def told(app):
    app.drain()
    return [message.xml for message in app.messages("told")]


def test_the_origins_of_a_history_relation_are_not_copied(folder):
    with folder.open(ITEMS + SHOP) as app:
        app.send("sales", '<sale item="a" n="2"/>')
        app.drain()
    before = folder.stored_tables()
    folder.migrate(ITEMS + SHOP.replace("value /sale/@item", "value /sale/@n"))
    (left_behind,) = before - folder.stored_tables()
    assert left_behind.endswith("/origins") and folder.rows(folder.file.read_text(), "Sales") == [("a", 2)]


def test_rows_views_and_versions_survive_every_change_of_the_layout(folder):
    first = folder.fill(ITEMS + SHOP)
    rekeyed = SHOP.replace("value /sale/@item", "value /sale/@n")
    layouts = [(SHOP, {"hosts": 2}), (SHOP, {"hosts": 2, "partitions_per_host": 2}), (rekeyed, {}), (SHOP, {})]
    for sold, (source, planning) in enumerate(layouts):
        with patch.object(generations, "TRANSACTION_BYTES", 2000), folder.open(ITEMS + source, **planning) as app:
            assert tuples(app.rows("Items", at_least=first))[:3] == ROWS
            app.drain()
            assert tuples(app.rows("Revenue")) == [("a", 3 * sold)] * bool(sold)
            app.change({"Items": [{"id": "z", "price": sold}]})
            app.send("sales", '<sale item="a" n="2"/>')  # It waits in an inbox during the next migration.
    with folder.open(ITEMS + SHOP) as app:
        steps = [f'<{kind} id="a" total="{3 * n}"/>' for n in range(1, 5) for kind in ("added", "removed")]
        assert told(app) == steps[:-1]
        app.change(remove={"Items": [{"id": "b"}, {"id": "z"}]}, observed=first)
        assert [row["id"] for row in app.rows("Items")] == ["a", *"zzzz"]


def test_editing_a_view_or_a_history_relation_takes_no_migration(folder):
    folder.fill(ITEMS + SHOP)
    folder.file.write_text(ITEMS + SHOP.replace("total", "sum").replace("xs:integer", "xs:decimal"))
    with closing(Database(folder.data)) as database:
        change = data_folder.FolderChange(database, set_up(folder.file))
        assert not change.reindexes
        assert [line.partition("(")[0] for line in change.lines()] == [
            "change view Revenue",
            "change history relation Sales",
        ]


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("note as xs:string?, price as xs:decimal?, id as xs:string", [row[::-1] for row in ROWS]),
        ("id as xs:string, price as xs:decimal, note as xs:string?, on as xs:date?", [(*row, None) for row in ROWS]),
        ("id as xs:string, price as xs:double, note as xs:string?", [(a, float(b), c) for a, b, c in ROWS]),
        ("id as xs:string, price as xs:string, note as xs:string?", [(a, str(b), c) for a, b, c in ROWS]),
    ],
)
def test_a_change_that_loses_nothing_needs_no_consent(folder, columns, rows):
    folder.fill()
    assert repr(folder.rows(f"create relation Items({columns});")) == repr(rows)


LOSSES = {
    "id as xs:string, price as xs:decimal": (
        "2 values of Items (the column note is removed)",
        [("a", Decimal("1.5")), ("b", 2)],
    ),
    "id as xs:string, price as xs:decimal, note as xs:string": (
        "1 row of Items (without a value for note, which is not optional)",
        ROWS[1:],
    ),
    "id as xs:string, price as xs:decimal, note as xs:string?, on as xs:date": (
        "3 rows of Items (without a value for on, which is not optional)",
        [],
    ),
    "id as xs:string, price as xs:decimal, note as xs:date?": (
        "2 rows of Items (note cannot be cast to xs:date)",
        ROWS[:1],
    ),
    "id as xs:string, price as xs:integer, note as xs:string?": (
        "1 value of Items (the cast of price to xs:integer is not exact)",
        [("a", 1, None), *ROWS[1:]],
    ),
}


@pytest.mark.parametrize("columns", LOSSES)
def test_a_change_that_loses_rows_or_values_is_refused_until_the_relation_is_dropped(folder, columns):
    folder.fill()
    source, (loss, rows) = f"create relation Items({columns});", LOSSES[columns]
    with pytest.raises(WouldLoseMessages) as refusal:
        folder.open(source)
    assert f"would discard {loss};" in str(refusal.value) and "--drop Items" in str(refusal.value)
    assert folder.rows(ITEMS) == ROWS
    assert folder.rows(source, drop=["Items"]) == rows


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("create relation Other(id as xs:string);", "the relation is removed"),
        ("create relation Other(id as xs:string); create view Items($id) :- Other($id);", "clients cannot change it"),
        (
            "create queue q kind incoming mode persistent; create relation Items(id as xs:string := /a) from q;",
            "clients cannot change it",
        ),
    ],
)
def test_a_relation_that_clients_lose_is_refused_and_then_comes_back_empty(folder, source, reason):
    folder.fill()
    with pytest.raises(WouldLoseMessages, match=rf"3 rows of Items \({reason}"):
        folder.open(source)
    folder.migrate(source, drop=["Items"])
    assert folder.rows(ITEMS) == []


def test_the_dry_run_shows_the_change_and_its_losses(folder):
    folder.fill()
    folder.file.write_text("create relation Items(id as xs:string, price as xs:decimal);")
    shown = run("demaq", "run", folder.file, "--data", folder.data, "--dry-run", "--drop", "Items").stdout
    assert shown.splitlines()[1:] == [
        "change relation Items(id as xs:string, price as xs:decimal, note as xs:string?) -> "
        "relation Items(id as xs:string, price as xs:decimal)",
        "discard 2 values of Items (the column note is removed)",
    ]
    assert folder.rows(ITEMS) == ROWS


def test_removing_the_last_table_leaves_nothing_and_old_versions_still_work(folder):
    version = folder.fill()
    folder.open("create queue q kind incoming mode persistent;", drop=["Items"]).close()
    assert folder.stored_tables() == set()
    with folder.open(ITEMS) as app:
        app.change({"Items": [{"id": "new", "price": 1}]})
        app.change(remove={"Items": [{"id": "new"}]}, observed=version)
        assert len(app.rows("Items", at_least=version)) == 1


@pytest.mark.parametrize(
    ("old", "value", "new", "expected"),
    [
        ("xs:double", 0.1, "xs:decimal", Decimal("0.1")),
        ("xs:string", "007", "xs:integer", 7),
        ("xs:date", date(2030, 1, 31), "xs:dateTime", datetime(2030, 1, 31, tzinfo=UTC)),
        ("xs:dateTime", datetime(2030, 1, 31), "xs:date", date(2030, 1, 31)),
    ],
)
def test_a_cast_that_keeps_the_value_needs_no_consent(folder, old, value, new, expected):
    with folder.open(f"create relation R(a as {old});") as app:
        app.change({"R": [{"a": value}]})
    assert folder.rows(f"create relation R(a as {new});", "R") == [(expected,)]


@pytest.mark.parametrize("spellings", [("01", "1"), ("1", "01")])
def test_rows_that_merge_keep_the_later_position(folder, spellings):
    with folder.open("create relation R(a as xs:string);") as app:
        versions = [app.change({"R": [{"a": text}]}) for text in spellings]
    with folder.open("create relation R(a as xs:integer);") as app:
        for observed, left in zip(versions, ([{"a": 1}], []), strict=True):
            app.change(remove={"R": [{"a": 1}]}, observed=observed)
            assert app.rows("R") == left


def test_views_and_their_queues_follow_a_converted_relation(folder):
    folder.fill(ITEMS + SHOP)
    with folder.open(ITEMS + SHOP) as app:
        for item in "ab":
            app.send("sales", f'<sale item="{item}" n="2"/>')
        before = told(app)
    # The home never sees the first change, and the second gives Revenue its old definition again.
    folder.migrate(ITEMS.replace("xs:decimal", "xs:integer") + SHOP, drop=["Items"])
    with folder.open(ITEMS + SHOP) as app:
        assert told(app) == [*before, '<removed id="a" total="3"/>', '<added id="a" total="2"/>']
        assert tuples(app.rows("Revenue")) == [("a", 2), ("b", 8)]


def test_a_queue_of_a_converted_relation_gets_the_difference_and_the_old_rows_then_go(folder):
    feed = "create queue told kind basic mode persistent changes of Items;"
    folder.fill(ITEMS + feed)
    with folder.open(ITEMS.replace("string?", "string") + feed, drop=["Items"]) as app:
        assert told(app)[len(ROWS) :] == ['<removed id="a" price="1.5"/>']
    assert len([table for table in folder.stored_tables() if table.startswith("Items")]) == 1


def test_waiting_batches_are_converted_and_keep_their_order(folder):
    version = folder.fill()
    folder.leave_waiting(
        ChangeRows({}, {"Items": [("c", "a3", "\x01"), ("d", "a4", "\x01")]}),
        ChangeRows({"Items": [("c", None, None), ("b", "a2", "old")]}, {}),
    )
    with folder.open("create relation Items(price as xs:string, id as xs:string, note as xs:string?);") as app:
        assert tuples(app.rows("Items")) == [("1.5", "a", None), ("2", "b", "new"), ("4", "d", None)]
        app.change(remove={"Items": [{"id": "a"}, {"id": "d"}]}, observed=version)
        assert [row["id"] for row in app.rows("Items")] == ["b", "d"]


def test_a_waiting_removal_never_comes_to_remove_other_rows(folder):
    folder.fill()
    folder.leave_waiting(ChangeRows({"Items": [("a", "a1.5", "\x01"), ("b", "a2", "old")]}, {}))
    source = "create relation Items(id as xs:string, price as xs:decimal);"
    with pytest.raises(WouldLoseMessages, match="1 unprocessed removal of Items"):
        folder.open(source)
    assert folder.rows(source, drop=["Items"]) == [("b", 2)]


def test_waiting_rows_count_as_losses_and_the_rest_of_their_batch_is_applied(folder):
    other = "create relation Other(id as xs:string);"
    folder.open(ITEMS + other).close()
    folder.leave_waiting(ChangeRows({}, {"Items": [("c", "a3", "\x01")], "Other": [("x",)]}))
    with pytest.raises(WouldLoseMessages, match="1 row of Items"):
        folder.open(other)
    assert folder.rows(other, "Other", drop=["Items"]) == [("x",)]
