"""The commands for the person on call, as typed, on a data folder and on a running `demaq run`."""

import json
import subprocess
from contextlib import contextmanager
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

import demaq
from demaq.cli import demaq_command
from demaq.tools.broker import free_port
from demaq.tools.children import Child
from planner.planning import write_plan
from tests.deploy.containers import fetch
from tests.support.commands import command_line, run
from tests.support.files import files_in
from tests.support.waiting import eventually

APP = """
    create queue orders kind incoming mode persistent;
    create queue bills kind basic mode transient;
    create slicing byShop queue orders value /order/@shop;
    create rule bill for orders enqueue message <bill sum="{xs:integer(/order/@sum)}"/> into bills;
"""


@pytest.fixture
def place(tmp_path):
    """The folder's path is longer than a socket's address can be."""
    (tmp_path / "app.dq").write_text(APP)
    return [tmp_path / "app.dq", "--data", tmp_path / ("deep" * 30)]


def typed(*words, status=0, input=None):
    result = CliRunner().invoke(demaq_command(), list(map(str, words)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def ask(command, place, *arguments, input=None):
    return [json.loads(line) for line in typed(command, *place, *arguments, "--json", input=input).stdout.splitlines()]


@contextmanager
def running(place):
    metrics_port = free_port()
    child = Child(command_line("demaq", "run", *place, "--port", free_port(), "--metrics-port", metrics_port))
    try:
        eventually(lambda: fetch(f"http://127.0.0.1:{metrics_port}/readyz")[0] == 200 or not child.is_running)
        yield f"http://127.0.0.1:{metrics_port}/metrics"
    finally:
        child.kill()


def test_a_failure_is_found_and_retried_in_a_data_folder(place):
    typed("run", *place, "--exit-when-idle")
    (sent,) = ask("send", place, "orders", input='<order shop="é" sum="1.5"/>')
    typed("run", *place, "--exit-when-idle")
    order, error = ask("history", place, "byShop", "é")
    assert (order["id"], order["xml"], order["error"]) == (sent["id"], '<order shop="é" sum="1.5"/>', None)
    assert (error["error"]["rule"], error["error"]["keys"]) == ("bill", {"byShop": "é"})
    place[0].write_text(APP.replace("xs:integer", "xs:decimal"))
    assert [result["outcome"] for result in ask("retry", place, "--all")] == ["enqueued"]
    typed("run", *place, "--exit-when-idle")
    assert typed("status", *place).stdout.endswith("no open errors\n")


def test_a_running_application_answers_and_a_killed_one_blocks_nothing(place):
    with running(place) as metrics:
        line = command_line("demaq", "tail", *place, "bills", "--count", "1")
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tail:
            assert tail.stderr.readline() == "following bills\n"
            ask("send", place, "orders", input='<order sum="2"/>')
            assert tail.communicate(timeout=60)[0].endswith('bills\n  <bill sum="2"/>\n')
        with pytest.raises(demaq.Error, match="did you mean orders"):
            typed("history", *place, "order")
        counted = b'demaq_messages_total{application="app",queue="bills"} 1.0'
        eventually(lambda: counted in fetch(metrics)[1])
    (state,) = ask("status", place)
    assert state["groups"][0]["workers"] == 0 and state["groups"][0]["tasks"][0]["last_message"]


def test_a_refused_file_ends_with_status_1_and_the_others_are_sent(place, tmp_path):
    (tmp_path / "1.xml").write_text("<order")
    (tmp_path / "2.xml").write_text('<order sum="1">&#x9b;é</order>', encoding="utf-16")
    typed("run", *place, "--exit-when-idle")
    done = typed("send", *place, "orders", tmp_path / "*.xml", status=1)
    assert "1.xml: the message is not well-formed" in done.stderr and len(done.stdout.split()) == 1
    assert "its next `demaq run` processes" in done.stderr
    typed("run", *place, "--exit-when-idle")
    assert '<order sum="1">\ufffdé</order>' in typed("history", *place, "orders").stdout


def test_a_wrong_place_is_named_and_no_folder_is_made(place):
    assert "is no data folder" in run("demaq", "status", *place, status=1).stderr
    with pytest.raises(demaq.Error, match="name either a plan's folder"):
        typed("status", place[0])
    with pytest.raises(demaq.Error, match="is no data folder"):
        typed("send", *place, "orders", input="<order/>")
    assert list(place[0].parent.iterdir()) == [place[0]]


def test_a_folder_without_a_store_is_not_taken_for_an_idle_application(place):
    app, _, data = place
    data.mkdir()
    with pytest.raises(demaq.Error, match="is no data folder of `demaq run`"):
        typed("status", *place)
    write_plan(app, data / "plan")
    for words in (["status", *place], ["send", *place, "orders"]):
        with pytest.raises(demaq.Error, match=r"belongs to `demaq up`; name .*plan instead"):
            typed(*words, input="<order/>")
    assert [entry.name for entry in data.iterdir()] == ["plan"]


SHAPED = """
    declare variable $keep as xs:integer external := 1;
    declare variable $period external;
    create queue orders kind incoming mode persistent retain $period;
    create queue bills kind basic mode persistent;
    create slicing byShop queue orders value /order/@shop require count(qs:history()) eq $keep;
    create rule bill for orders enqueue message <bill sum="{xs:integer(/order/@sum)}"/> into bills;
"""
SETTINGS = ["--set", "keep=5", "--set", "period=P1Y"]


@pytest.fixture
def filled(place):
    """Three orders of one shop, the last of which has failed. Gives their ids."""
    place[0].write_text(SHAPED)
    with demaq.open(place[0], place[2], {"keep": 5, "period": "P1Y"}) as app:
        ids = [app.send("orders", f'<order shop="s" sum="{sum}"/>') for sum in ("1", "2", "x")]
        app.advance(86_400)
    return ids


@pytest.mark.parametrize(
    "source",
    [SHAPED, SHAPED.replace("orders", "sales").replace("retain $period", 'retain "PT1S"'), "typo"],
    ids=["no-variables", "renamed", "broken"],
)
def test_looking_reads_the_folder_as_it_was_stored_and_changes_no_file(place, filled, source):
    place[0].write_text(source)
    before = files_in(place[2])
    assert [message["id"] for message in ask("history", place, "orders")] == filled
    assert [message["queue"] for message in ask("history", place, "byShop", "s")] == ["orders"] * 3 + ["errors"]
    assert [step["queue"] for step in ask("trace", place, filled[0])] == ["orders", "bills"]
    assert [(kind["rule"], kind["count"]) for kind in ask("status", place)[0]["errors"]] == [("bill", 1)]
    with pytest.raises(demaq.Error, match="nothing to follow"):
        typed("tail", *place, "orders")
    assert files_in(place[2]) == before


def test_looking_finds_what_a_plan_has_stored_while_the_folder_is_in_use(place, tmp_path):
    write_plan(place[0], tmp_path / "plan", hosts=3)
    with demaq.open(place[0], place[2], plan=tmp_path / "plan") as app:
        ids = [app.send("orders", f'<order shop="{shop}" sum="1"/>') for shop in range(9)]
        app.drain()
        assert sorted(message["id"] for message in ask("history", place, "orders")) == sorted(ids)
        assert sum(len(group["tasks"]) for group in ask("status", place)[0]["groups"]) > 1


def test_sending_and_retrying_refuse_another_layout_and_a_dry_run_only_looks(place, filled):
    before = files_in(place[2])
    assert [found["outcome"] for found in ask("retry", place, "--all", "--dry-run", *SETTINGS[2:])] == ["would-enqueue"]
    for words in (["send", *place, "orders"], ["retry", *place, "--all"]):
        with pytest.raises(demaq.Error, match="has another layout"):
            typed(*words, *SETTINGS[2:], input="<order/>")
    assert files_in(place[2]) == before
    assert ask("status", place)[0]["groups"][0]["tasks"][0]["lag"] == 0
    ask("send", place, "orders", "--set", "keep=05", "--set", "period=PT1S", input='<order shop="s" sum="4"/>')
    typed("run", *place, "--exit-when-idle", *SETTINGS)
    assert len(ask("history", place, "byShop", "s")) == 5


FILES = """create queue orders kind incoming mode persistent interface "file" folder "in";"""


@pytest.mark.parametrize(
    ("source", "flags", "is_kept"), [(FILES, [], True), (FILES, ["--temporary"], False), (APP, [], False)]
)
def test_a_run_that_meets_the_outside_keeps_its_data_beside_the_source(tmp_path, source, flags, is_kept):
    (app := tmp_path / "app.dq").write_text(source)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.xml").write_text("<order/>")
    run("demaq", "run", app, "--exit-when-idle", *flags, cwd="/")
    assert (tmp_path / ".demaq" / "app").is_dir() == is_kept
    if is_kept:
        assert [message["xml"] for message in ask("history", [app], "orders")] == ["<order/>"]
        assert (tmp_path / ".demaq" / ".gitignore").read_text() == "*\n"
        assert (tmp_path / ".demaq").stat().st_mode & 0o077 == 0


def test_a_run_goes_on_with_the_folder_beside_the_source_although_it_meets_nothing_outside(tmp_path):
    (app := tmp_path / "app.dq").write_text(FILES)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.xml").write_text("<order/>")
    run("demaq", "run", app, "--exit-when-idle")
    app.write_text("create queue sales kind incoming mode persistent;")
    assert "discard 1 stored message of orders" in run("demaq", "run", app, "--dry-run", status=1).stdout
    app.write_text("create queue orders kind incoming mode persistent;")
    run("demaq", "run", app, "--exit-when-idle")
    ask("send", [app], "orders", input="<next/>")
    assert run("demaq", "run", app, "--exit-when-idle", "--print", "orders").stdout == "<next/>\n"


def test_a_key_starts_no_line_of_a_history(tmp_path):
    (app := tmp_path / "app.dq").write_text(
        "create queue orders kind incoming mode persistent; create slicing byId queue orders value /order/@id;"
    )
    with demaq.open(app, tmp_path / "data") as opened:
        opened.send("orders", '<order id="1&#10;forged"/>')
        opened.drain()
    lines = typed("history", app, "orders", "--data", tmp_path / "data").stdout.splitlines()
    assert lines[1:] == ["  forged", '  <order id="1&#10;forged"/>']


def test_no_control_character_reaches_the_terminal(place, tmp_path):
    place[0].write_text(APP.replace("/order/@sum", "trace(string(/order))"))
    (tmp_path / "\x1b[2J.xml").write_text("<order")
    (tmp_path / "order.xml").write_text("<order>&#x9b;2J&#10;2030-01-01 ERROR forged</order>")
    line = ["--send", f"orders={tmp_path}", "--print", "orders", "--exit-when-idle"]
    done = run("demaq", "run", *place, *line, status=1)
    assert done.stdout == "<order>&#x9B;2J\n2030-01-01 ERROR forged</order>\n"
    assert "\ufffd[2J.xml" in done.stderr and "\x9b" not in done.stderr and "\n2030" not in done.stderr
    as_json = typed("history", *place, "orders", "--json").stdout
    assert "\x9b" not in as_json and "\x9b2J" in json.loads(as_json)["xml"]


def test_the_version_is_that_of_the_package():
    assert typed("--version").stdout == f"demaq {version('demaq')}\n"
