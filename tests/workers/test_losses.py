"""A change that would remove or strand something is counted, and refused until `--drop` names it."""

import uuid
from contextlib import closing

import msgspec
import pytest

import demaq
from tests.support import plain_clients
from tests.support.commands import run
from tests.support.files import files_in
from topology.files.claims import new_claim
from topology.formats.rows import RowKind
from topology.messages.validator import Checked, from_outside
from workers.embedded.manifest import read_manifest
from workers.embedded.opening import open_embedded
from workers.store.database import Database

EVENTS = "create queue events kind incoming mode persistent;"
BY_N = "create slicing byN queue events value /event/@n;"
BOXES = """create class boxes mode persistent; create class bags mode persistent;
create rule file for events (
  create queue {"box" || /event/@two} class boxes, enqueue message . into {"box" || /event/@two},
  create queue {"bag" || 0} class bags, enqueue message . into {"bag" || 0}
);"""


def latest(key, count="1"):
    return f"create slicing latest queue events value {key} require count(qs:history()) eq {count};"


def retained(period):
    return f"create queue events kind incoming mode persistent retain {period};"


class Stored:
    """Six events in a data folder, the newest an hour old and each a day older than the next."""

    def __init__(self, folder, source, variables=None):
        self.file, self.data = folder / "app.dq", folder / "data"
        with self.open(source, variables) as app:
            for n in range(6):
                app.send("events", f'<event n="{n}" two="{n % 2}"/>')
                app.advance(86_400 if n < 5 else 3600)

    def open(self, source, variables=None, drop=()):
        self.file.write_text(source)
        return demaq.open(self.file, self.data, variables, drop=drop)

    def numbers(self, source, variables=None, drop=(), queue="events"):
        with self.open(source, variables, drop) as app:
            app.drain()
            return [int(message.xml.split('"')[1]) for message in app.messages(queue)]


KEEP = "declare variable $keep as xs:integer external := 1;" + EVENTS + latest("/event/@two", "$keep")
PERIOD = 'declare variable $period external := "P1D";' + retained("$period")
LATEST = latest("/event/@two")
CHANGES = {
    "a new require": (EVENTS, None, EVENTS + LATEST, 4, [4, 5]),
    "a tighter require": (EVENTS + latest("/event/@two", 3), None, EVENTS + latest("/event/@two", 2), 2, [2, 3, 4, 5]),
    "a coarser key": (EVENTS + latest("/event/@n"), None, EVENTS + LATEST, 4, [4, 5]),
    "a forgotten variable": (KEEP, {"keep": 100}, KEEP, 4, [4, 5]),
    "a removed slicing": (EVENTS + BY_N + LATEST, None, EVENTS + LATEST, 4, [4, 5]),
    "a cut of slices alone": (EVENTS + BY_N + latest("/event/@two", 9), None, EVENTS + BY_N + LATEST, 4, [*range(6)]),
    "a new retain": (EVENTS, None, retained('"P2D"'), 4, [4, 5]),
    "a shorter retain": (retained('"P1M"'), None, retained('"PT1M"'), 6, []),
    "a retain by a forgotten variable": (PERIOD, {"period": "P1Y"}, PERIOD, 5, [5]),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_cut_is_counted_and_takes_the_name_of_its_queue(tmp_path, name):
    old, variables, new, counted, left = CHANGES[name]
    stored = Stored(tmp_path, old, variables)
    with pytest.raises(demaq.Error, match=f"discard {counted} stored messages of events.*--drop events"):
        stored.open(new, drop=["errors"])
    assert stored.numbers(old, variables) == [*range(6)]
    assert stored.numbers(new, drop=["events"]) == left
    assert stored.numbers(new) == left


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (retained('"P1Y"'), retained('"P1M"')),
        (EVENTS + BY_N, EVENTS + BY_N + latest("/event/@two")),
        (EVENTS + BY_N + latest("/event/@two"), EVENTS + BY_N),
        (EVENTS + BY_N + latest("/event/@two"), EVENTS + BY_N + latest("/event/@n")),
        (EVENTS + "create class spare mode persistent;" + BOXES, EVENTS + BOXES),
    ],
    ids=["retain", "new-slicing", "removed-slicing", "finer-key", "empty-class"],
)
def test_a_change_that_loses_nothing_and_the_change_back_take_no_word(tmp_path, old, new):
    stored = Stored(tmp_path, old)
    assert stored.numbers(new) == stored.numbers(old) == [*range(6)]


def test_messages_that_ran_out_while_nothing_ran_are_no_loss_of_a_shorter_retain(tmp_path):
    file = tmp_path / "app.dq"
    file.write_text(retained('"PT0.002S"'))
    with closing(open_embedded(file, tmp_path / "data", clock=lambda: 1)) as app:
        app.submit([app.context.validator.receive("events", b"<event/>", 1)])
        app.drain()
        assert len(app.messages("events")) == 1
    file.write_text(retained('"PT0.001S"'))
    with demaq.open(file, tmp_path / "data") as app:
        assert app.messages("events") == []


def test_the_queues_of_a_class_that_has_gone_take_the_name_of_the_class(tmp_path):
    stored, bags = Stored(tmp_path, EVENTS + BOXES), EVENTS + "create class bags mode persistent;"
    for new in (bags, EVENTS + BOXES.replace("boxes", "crates")):
        with pytest.raises(
            demaq.Error, match=r"6 stored messages of boxes, 2 dynamic queues of boxes;.*--drop boxes \("
        ):
            stored.open(new)
    with pytest.raises(demaq.Error, match="--drop bags --drop boxes"):
        stored.open(EVENTS)
    assert stored.numbers(EVENTS + BOXES, queue="box1") == [1, 3, 5]
    assert stored.numbers(bags, drop=["boxes"], queue="box1") == []
    assert stored.numbers(EVENTS + BOXES, queue="bag0") == [*range(6)]


@pytest.mark.parametrize(
    "changed", ['orders interface "file" folder "in"', 'files interface "file" folder "new"', "files"]
)
def test_claimed_files_block_a_change_and_come_out_of_hiding_when_dropped(tmp_path, changed):
    def source(queue):
        name, _, interface = queue.partition(" ")
        return f"{EVENTS} create queue {name} kind incoming mode transient {interface};"

    stored = Stored(tmp_path, source('files interface "file" folder "in"'))
    (tmp_path / "in").mkdir()
    (new_claim(tmp_path / "in", "files") / "1.xml").write_text("<order/>")
    with pytest.raises(demaq.Error, match=r"1 claimed file of files.*--drop files"):
        stored.open(source(changed))
    stored.open(source(changed), drop=["files"]).close()
    assert [file.read_text() for file in tmp_path.glob("in/dropped/*/1.xml")] == ["<order/>"]


def test_a_message_that_waits_for_a_topic_blocks_a_change_that_closes_the_topic(tmp_path):
    source = "create queue bills kind %s mode transient;"
    (file := tmp_path / "app.dq").write_text(source % "outgoing")
    with closing(open_embedded(file, tmp_path / "data")) as app:
        app.submit([Checked(from_outside("bills", b"<bill/>", app.now()), None)])
    file.write_text(source % "basic")
    with pytest.raises(demaq.Error, match="1 unprocessed message of bills"):
        demaq.open(file, tmp_path / "data")


def test_the_errors_in_a_queue_that_ceases_to_take_errors_can_still_be_retried(tmp_path):
    source = f"""{EVENTS} create queue failures kind basic mode persistent; create queue out kind basic mode persistent;
    create rule copy for events %s enqueue message /event[1 idiv %d] into out;"""
    stored, mended = Stored(tmp_path, source % ("errorqueue failures", 0)), source % ("", 1)
    assert stored.numbers(mended, queue="out") == []
    run("demaq", "retry", stored.file, "--data", stored.data, "--all")
    assert stored.numbers(mended, queue="out") == [*range(6)]


def test_an_error_is_found_by_the_new_key_of_the_message_that_failed(tmp_path):
    failing = EVENTS + BY_N + "create rule fail for events error();"
    stored = Stored(tmp_path, failing)
    stored.open(failing.replace("/event/@n", "('k' || /event/@two)")).close()
    line = ["demaq", "retry", stored.file, "--data", stored.data, "--dry-run", "--key", "k1"]
    assert run(*line).stdout.count("would retry") == 3


def test_the_dry_run_counts_a_loss_and_changes_no_file(tmp_path):
    stored = Stored(tmp_path, KEEP, {"keep": 100})
    before, line = files_in(stored.data), ["demaq", "run", stored.file, "--data", stored.data, "--dry-run"]
    refused = run(*line, status=1)
    assert "discard 4 stored messages of events" in refused.stdout and "--drop events" in refused.stderr
    assert run(*line, "--drop", "events").stdout == refused.stdout
    assert run(*line, "--set", "keep=100").stdout == f"{stored.data} is up to date\n"
    assert files_in(stored.data) == before


KEYED = """create queue events kind incoming mode persistent;
create slicing byKey queue events value %s;"""
KEY_CHANGES = {
    "the type of a parameter": (
        "declare function local:key($id as %s) { $id };" + KEYED % "local:key(/e/@id)", "xs:string", "xs:integer", "7",
    ),
    "the type of a result": (
        "declare function local:key($id) as %s { $id };" + KEYED % "local:key(/e/@id)", "xs:string", "xs:integer", "7",
    ),
    "the order of parameters": (
        "declare function local:key(%s) { $a || $b };" + KEYED % "local:key(/e/@id, '-')", "$a, $b", "$b, $a", "-007",
    ),
    "swapped namespaces": (
        "%s" + KEYED % "(/e/@a:x || /e/@b:x)",
        'declare namespace a = "urn:1"; declare namespace b = "urn:2";',
        'declare namespace a = "urn:2"; declare namespace b = "urn:1";',
        "21",
    ),
    "a decimal format": (
        'declare default decimal-format zero-digit = "0" minus-sign = "%s";' + KEYED % "format-number(-1, '0')",
        "-", "m", "m1",
    ),
    "a collation": (
        'declare default collation "http://www.w3.org/2005/xpath-functions/collation/%s";' + KEYED % "('a' eq 'A')",
        "codepoint", "html-ascii-case-insensitive", "true",
    ),
    "the type of untyped numbers": (
        'declare option qs:untyped-numbers "%s";' + KEYED % "(/e/@a + /e/@b)", "double", "decimal", "0.3",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", KEY_CHANGES)
def test_every_change_to_a_key_reindexes(tmp_path, name):
    source, old, new, key = KEY_CHANGES[name]
    file, body = tmp_path / "app.dq", '<e xmlns:p="urn:1" xmlns:q="urn:2" id="007" p:x="1" q:x="2" a="0.1" b="0.2"/>'
    file.write_text(source % old)
    with demaq.open(file, tmp_path / "data") as app:
        app.send("events", body)
        app.drain()
    file.write_text(source % new)
    with closing(open_embedded(file, tmp_path / "data")) as app:
        assert len(app.slice("byKey", key)) == 1


@pytest.mark.parametrize("spelling", ["n", "cfg:n", "Q{urn:cfg}n"])
def test_a_key_follows_a_variable_under_any_spelling(tmp_path, spelling):
    source = 'declare namespace cfg = "urn:cfg"; declare variable $cfg:n external;'
    source += KEYED % "substring(/event/@n || 'ab', 2, $cfg:n)"
    stored = Stored(tmp_path, source, {spelling: 1})
    with closing(open_embedded(stored.file, stored.data, {spelling: 2})) as app:
        assert len(app.slice("byKey", "ab")) == 6


def test_keys_that_were_stored_as_doubles_are_rebuilt_and_nothing_is_removed(tmp_path):
    """The folder is as format 1 first had it: without settings, and with a slice for each spelling of a million."""
    (file := tmp_path / "app.dq").write_text(EVENTS + BY_N + latest("/event/@sum * 1"))
    with closing(open_embedded(file, tmp_path / "data")) as app:
        for n, key in enumerate(["1.0E6", "1.0E6", "1000000"]):
            checked = app.context.validator.receive("events", b'<event n="%d" sum="1000000"/>' % n, 0)
            checked.message.keys["latest"] = key
            app.submit([checked])
        app.drain()
    with closing(Database(tmp_path / "data")) as database:
        manifest, own = read_manifest(database, "app"), database.store(None)
        stored = msgspec.to_builtins(manifest) | {"version": 1}
        digests = {"byN": "fbe10e88bf7283de", "latest": "de458105bee365da"}  # As the first release computed them.
        stored["layout"]["outline"] = {"queues": stored["layout"].pop("fingerprint")["queues"], "slicings": digests}
        own.overlay[RowKind.CHECKPOINT] = msgspec.json.encode(stored)
        database.commit([own])
    with closing(open_embedded(file, tmp_path / "data")) as app:
        assert [message.keys["byN"] for message in app.messages("events")] == ["0", "1", "2"]
        assert [message.keys["byN"] for message in app.slice("latest", "1000000")] == ["1", "2"]


def test_a_folder_that_is_connected_to_kafka_strands_neither_input_nor_output(tmp_path, bootstrap):
    file = tmp_path / f"app-{uuid.uuid4().hex[:8]}.dq"
    source = """create queue %s kind incoming mode transient; create queue bills kind outgoing mode transient;
    create rule bill for %s enqueue message . into bills;"""
    line = ["demaq", "run", file, "--data", tmp_path / "data", "--exit-when-idle", "--bootstrap", bootstrap]
    file.write_text(source % ("orders", "orders"))
    run(*line)
    plain_clients.produce(bootstrap, f"{file.stem}.orders.in", [b"<read/>"])
    run(*line)
    plain_clients.produce(bootstrap, f"{file.stem}.orders.in", [b"<unread/>"] * 2)
    file.write_text(source % ("sales", "sales"))
    with demaq.open(file, tmp_path / "data") as app:
        app.send("sales", "<offline/>")
        app.drain()
    assert "2 unread records of orders" in run(*line, status=1).stderr
    run(*line, "--drop", "orders")
    delivered = plain_clients.consume(bootstrap, f"{file.stem}.bills.out")
    assert [record.value() for record in delivered] == [b"<read/>", b"<offline/>"]
