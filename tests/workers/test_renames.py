"""`formerly` carries all that a data folder holds over to the new name."""

import re
import shutil
from collections import Counter
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest
from typer.testing import CliRunner

import demaq
from demaq.cli import demaq_command
from demaq.operations.protocol import HistoryRequest, RetryRequest, StatusRequest, TraceRequest
from planner.planning import write_plan
from tests.fixtures import busy
from tests.support.applications import InFolder
from tests.support.renames import renamed
from topology.formats.profile import Edge, Profile, QueueUsage
from topology.formats.versions import FORMAT_VERSION
from topology.units import wall_clock
from workers.embedded import outbox_renames, runtime
from workers.embedded.data_folder import open_folder
from workers.embedded.manifest import read_manifest, task_stores
from workers.embedded.opening import open_embedded, set_up
from workers.store.database import Database

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEPT = attrgetter("id", "time", "keys", "cut_from")
ORDERS = "create queue orders kind incoming mode persistent;"


def opened(folder, source, **options):
    (folder / "app.dq").write_text(source)
    return demaq.open(folder / "app.dq", folder / "data", **options)


def dry_run(folder, source):
    (folder / "app.dq").write_text(source)
    done = CliRunner().invoke(
        demaq_command(), ["run", str(folder / "app.dq"), "--data", str(folder / "data"), "--dry-run"]
    )
    assert done.exit_code == 0, done.output
    return done.stdout


def all_renamed(source):
    """Gives every queue and class a name that ends in `-new`. Folders keep theirs."""
    names = {name: f"{name}-new" for name in re.findall(r"create (?:queue|class) (\w+)", source)}
    return re.sub(r'folder(?:-new)? "(\w+)-new"', r'folder "\1"', renamed(source, names))


def contents(app):
    """The histories and outboxes after all work is done, by their names before the rename."""
    app.drain()
    app.advance(7200)
    app.drain()
    queues = [name for name, queue in app.context.application.queues.items() if not queue.original]
    lists = {queue: app.messages(queue) for queue in queues}
    lists |= {f"outbox {queue}": [message for _, message in app.outbox(queue)] for queue in queues}
    return {name.removesuffix("-new"): messages for name, messages in lists.items()}


def names_in(message):
    lineage = message.lineage
    names = {message.queue, lineage.source, *lineage.visited_queues}
    return names | (names_in(message.failed) if message.failed else set())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_format_goes_on_as_if_nothing_were_renamed(tmp_path, version):
    found, now = [], wall_clock()
    for name, change in (("same", str), ("renamed", all_renamed)):
        stored = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / name)
        (stored / "archive.dq").write_text(change((stored / "archive.dq").read_text()))
        with closing(open_embedded(stored / "archive.dq", stored / "embedded", clock=lambda: now)) as app:
            found.append(contents(app))
    same, new = found
    assert all(same[name] for name in ("payments", "rates", "errors", "reminders", "demaq.dynamic", "outbox letters"))
    for name, messages in same.items():
        assert [*map(KEPT, new[name])] == [*map(KEPT, messages)]
    names = set().union(*(names_in(message) for messages in new.values() for message in messages))
    assert {name for name in names if not name.endswith("-new")} == {"", "errors", "demaq.dynamic"}


def test_waiting_commands_of_every_kind_go_over_together_with_a_new_plan(tmp_path):
    found = []
    for name, change in (("same", str), ("renamed", all_renamed)):
        stored = shutil.copytree(FIXTURES / f"format-{FORMAT_VERSION}", tmp_path / name)
        (stored / "busy.dq").write_text(change((stored / "busy.dq").read_text()))
        rewrites = busy.REWRITES if change is str else re.sub("rates|lines", r"\g<0>-new", busy.REWRITES)
        write_plan(stored / "busy.dq", stored / "busy-plan", hosts=3, rewrites=rewrites)
        with closing(open_embedded(stored / "busy.dq", stored / "busy", plan=stored / "busy-plan")) as app:
            found.append({name: Counter(m.id for m in messages) for name, messages in contents(app).items()})
    assert found[0] == found[1] and len(found[0]["latest"]) == 3 * busy.ORDERS


FAILING = """
declare variable $mended as xs:boolean external := false();
create queue orders kind incoming mode persistent;
create queue passing kind basic mode transient errorqueue failures;
create queue failures kind basic mode persistent;
create queue done kind basic mode persistent;
create rule pass for orders enqueue message . into passing;
create rule finish for passing if ($mended) then enqueue message . into done else error();
"""


def test_errors_are_found_traced_and_retried_under_the_new_names(tmp_path):
    with closing(InFolder(FAILING, tmp_path)) as app:
        [order] = app.send("orders", "<order/>")
        app.change(all_renamed(FAILING.replace("false()", "true()")))
        [status] = app.ask(StatusRequest())
        assert [(errors.queue, errors.count) for errors in status.errors] == [("passing-new", 1)]
        [failed] = app.ask(HistoryRequest("passing-new", failed_only=True))
        assert 'queue="passing-new"' in failed.xml
        assert [step.queue for step in app.ask(TraceRequest(order))] == ["orders-new", "passing-new", "failures-new"]
        assert [result.outcome for result in app.ask(RetryRequest(queue="passing-new"))] == ["enqueued"]
        assert app.xml("done-new") == ["<order/>"]


PACKED = """
create queue orders kind incoming mode persistent;
create queue prices kind incoming mode persistent;
create queue bills kind basic mode persistent;
create slicing byCustomer queue orders value /order/@customer;
create slicing byItem queue prices value /price/@item;
create rule bill for byCustomer
  enqueue message
    <bill>{
      for $each in (., qs:slice(), qs:slice(/order/@item, "byItem")) return qs:property("queue", $each)
    }</bill>
  into bills;
"""


def rows_in(data):
    """The rows of all tasks."""
    with closing(Database(data, read_only=True)) as database:
        stores = task_stores(database, read_manifest(database, "app")).values()
        return [value for store in stores for _, value in store.scan(b"")]


@pytest.mark.parametrize("rewrite", ["pack:bill", "ship:bill"])
def test_packages_under_way_hold_the_new_names(tmp_path, rewrite):
    file, plan = tmp_path / "app.dq", tmp_path / "plan"
    file.write_text(PACKED)
    write_plan(file, plan, hosts=3, rewrites=rewrite)
    with closing(open_embedded(file, tmp_path / "0", plan=plan)) as app, patch.object(runtime, "TRANSACTION_BYTES", 1):
        for queue, body in (("prices", b'<price item="1"/>'), ("orders", b'<order customer="c" item="1"/>')):
            app.drain()
            app.submit([app.context.validator.receive(queue, body, app.now())])
        steps = []
        while app.step() and not any(b"<bill>" in record for record in rows_in(tmp_path / "0")):
            steps.append(shutil.copytree(tmp_path / "0", tmp_path / str(len(steps) + 1)))
    file.write_text(renamed(PACKED, {"orders": "sales", "prices": "tariffs"}))
    write_plan(file, plan, hosts=3, rewrites=rewrite)
    assert steps
    for data in steps:
        with demaq.open(file, data, plan=plan) as app:
            app.drain()
            assert [bill.xml for bill in app.messages("bills")] == ["<bill>sales sales tariffs</bill>"]


def test_a_rename_does_not_evaluate_a_require_again(tmp_path):
    """After the deletion, the condition holds for the last two messages. A changed slicing would cut the first."""
    source = f"""{ORDERS} create queue undo kind incoming mode transient;
        create slicing all queue orders value "all" require string-join(qs:history()/*/name()) eq "bd";
        create rule take for undo delete message qs:queue("orders")[c];"""
    with opened(tmp_path, source) as app:
        for queue, body in (*(("orders", f"<{name}/>") for name in "abcd"), ("undo", "<c/>")):
            app.send(queue, body)
        app.drain()
    with pytest.raises(demaq.Error, match="1 stored message of sales"):
        opened(tmp_path, renamed(source, {"orders": "sales"}).replace(" eq ", " = "))
    with opened(tmp_path, renamed(source, {"orders": "sales"})) as app:
        assert [message.xml for message in app.messages("sales")] == ["<a/>", "<b/>", "<d/>"]


TABLES = """
create queue orders kind incoming mode persistent;
create queue news kind basic mode persistent changes of amounts;
create relation amounts(amount as xs:integer := /order/@amount) from orders;
"""


def test_a_history_relation_reports_no_change_and_no_error_again(tmp_path):
    with opened(tmp_path, TABLES) as app:
        for amount in ("1", "many"):
            app.send("orders", f'<order amount="{amount}"/>')
        app.drain()
    with opened(tmp_path, all_renamed(TABLES)) as app:
        app.send("orders-new", '<order amount="2"/>')
        app.drain()
        assert app.rows("amounts") == [{"amount": 1}, {"amount": 2}]
        assert [message.xml for message in app.messages("news-new")] == ['<added amount="1"/>', '<added amount="2"/>']
        assert ['queue="orders-new"' in error.xml for error in app.messages("errors")] == [True]


def test_changes_of_a_renamed_queue_gets_the_difference_of_a_new_definition(tmp_path):
    with opened(tmp_path, TABLES) as app:
        app.send("orders", '<order amount="1"/>')
        app.drain()
    with opened(tmp_path, all_renamed(TABLES.replace("@amount", "@amount * 2"))) as app:
        app.drain()
        changes = ['<added amount="1"/>', '<removed amount="1"/>', '<added amount="2"/>']
        assert [message.xml for message in app.messages("news-new")] == changes


BOXES = f"""{ORDERS} create queue seen kind basic mode persistent; create class boxes mode persistent;
create rule file for orders (create queue {{"box" || 1}} class boxes, enqueue message . into {{"box" || 1}});
create rule see for boxes enqueue message . into seen;"""


def test_the_dynamic_queues_of_a_renamed_class_trigger_its_rules(tmp_path):
    with opened(tmp_path, BOXES) as app:
        app.send("orders", "<a/>")
        app.drain()
    with opened(tmp_path, renamed(BOXES, {"boxes": "bags"})) as app:
        app.send("orders", "<b/>")
        app.drain()
        assert [[m.xml for m in app.messages(queue)] for queue in ("box1", "seen")] == [["<a/>", "<b/>"]] * 2


def test_a_chain_of_renames_and_a_removed_clause_keep_the_messages(tmp_path):
    with opened(tmp_path, ORDERS.replace("orders", "a formerly never")) as app:
        app.send("a", "<m/>")
        app.drain()
        [first] = app.messages("a")
    assert "carry over queue a, renamed to b" in dry_run(tmp_path, ORDERS.replace("orders", "b formerly a"))
    for head in ("b formerly a", "b formerly a", "c formerly b, a", "a formerly c"):
        with opened(tmp_path, ORDERS.replace("orders", head)) as app:
            [message] = app.messages(head[0])
            assert (message.id, message.timestamp, message.properties["queue"]) == (first.id, first.timestamp, head[0])
    with opened(tmp_path, ORDERS.replace("orders", "a")) as app, pytest.raises(demaq.Error, match="renamed to a"):
        app.messages("b")
    assert "up to date" in dry_run(tmp_path, ORDERS.replace("orders", "a"))


def test_a_profile_of_the_former_names_gives_the_same_plan(tmp_path):
    (file := tmp_path / "app.dq").write_text(PACKED)
    edges = [Edge("orders", "bills", "bill", 10, 1000)]
    profile = Profile(FORMAT_VERSION, "app", {"orders": QueueUsage(10, 5.0, 1000)}, edges=edges)
    (tmp_path / "profile.json").write_bytes(msgspec.json.encode(profile))
    before = write_plan(file, tmp_path / "before", hosts=4, profiles=[tmp_path / "profile.json"])
    file.write_text(renamed(PACKED, {"orders": "sales"}))
    after = write_plan(file, tmp_path / "after", hosts=4, profiles=[tmp_path / "profile.json"])
    assert after.placements["sales"] == before.placements["orders"]


def test_a_loss_beside_the_rename_is_counted_under_the_new_name(tmp_path):
    with opened(tmp_path, ORDERS) as app:
        app.send("orders", "<m/>")
        app.drain()
    transient = "create queue sales formerly orders kind incoming mode transient;"
    with pytest.raises(demaq.Error, match=r"1 stored message of sales;.*\['sales'\]\)$"):
        opened(tmp_path, transient)
    opened(tmp_path, transient, drop=["sales"]).close()


def test_a_removal_beside_an_addition_suggests_the_clause(tmp_path):
    with opened(tmp_path, BOXES) as app:
        app.send("orders", "<a/>")
        app.drain()
    source = renamed(BOXES, {"orders": "sales", "boxes": "bags"}, keeps_clause=False)
    with pytest.raises(demaq.Error, match=r"`create class bags formerly boxes .*`create queue sales formerly orders "):
        opened(tmp_path, source + "create queue other kind echo mode transient response seen;")


@pytest.mark.parametrize("filled", [["orders"], ["sales"], ["orders", "sales"]])
def test_a_queue_takes_the_name_of_a_stored_one_only_if_one_of_them_is_empty(tmp_path, filled):
    both = ORDERS + ORDERS.replace("orders", "sales")
    with opened(tmp_path, both) as app:
        ids = [app.send(queue, "<m/>") for queue in filled]
        app.drain()
    source = renamed(ORDERS, {"orders": "sales"})
    if len(filled) == 2:
        with pytest.raises(demaq.Error, match="both orders and sales hold stored data"):
            opened(tmp_path, source, drop=["sales"])
        source = both
    with opened(tmp_path, source) as app:
        assert [message.id for message in app.messages("sales")] == ids[-1:]


LETTERS = f"""{ORDERS} create queue letters kind outgoing mode transient interface "file" folder "out";
create rule write for orders enqueue message . into letters;"""


@pytest.mark.parametrize("last", ["post", "mail"])
def test_an_outbox_moves_in_batches_and_a_crash_between_them_loses_nothing(tmp_path, monkeypatch, last):
    file, data, bodies = tmp_path / "app.dq", tmp_path / "data", [b"<a/>", b"<b/>", b"<c/>"]
    with closing(InFolder(LETTERS, tmp_path)) as app:
        app.send("orders", *(body.decode() for body in bodies))
    file.write_text(
        LETTERS.replace("queue letters", "queue post formerly letters").replace("into letters", "into post")
    )
    monkeypatch.setattr(outbox_renames, "TRANSACTION_BYTES", 1)
    batches = iter([outbox_renames._renamed_rows])
    crashing = patch.object(outbox_renames, "_renamed_rows", lambda *given: next(batches)(*given))
    with crashing, pytest.raises(StopIteration):
        open_embedded(file, data)
    with pytest.raises(demaq.Error, match="migrate it first"):
        open_folder(set_up(file), data)
    if last == "mail":
        file.write_text(
            LETTERS.replace("queue letters", "queue mail formerly post").replace("into letters", "into mail")
        )
    assert "discard" not in dry_run(tmp_path, file.read_text())
    with closing(open_embedded(file, data)) as app:
        assert [(letter.queue, letter.body) for _, letter in app.outbox(last)] == [(last, body) for body in bodies]
        with app.reading() as folder:
            assert folder.undelivered() == {last: 3}
