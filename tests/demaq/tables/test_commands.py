"""`demaq rows` and `demaq change` on each kind of target."""

import subprocess

import pytest
from typer.testing import CliRunner

import demaq
from demaq.cli import demaq_command
from demaq.operations import control
from demaq.tools.children import Child
from tests.support.commands import command_line
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from workers.tables import index_set

ITEMS = "\ufeffID;Name;Price\r\n7;=Lamp\x9b;\r\n;;\r\n8;Desk;-12345678901234567890,25\r\n"


def call(*arguments, input=None):
    """Runs the command in this process, and gives its output."""
    done = CliRunner().invoke(
        demaq_command(["rows", "change"]), list(map(str, arguments)), input, catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return done.stdout_bytes.decode()


@pytest.fixture
def stopped(auction_file, tmp_path):
    demaq.open(auction_file, tmp_path / "data").close()
    return [auction_file, "--data", tmp_path / "data"]


@pytest.fixture
def running(stopped):
    child = Child(command_line("demaq", "run", *stopped))
    try:
        eventually(lambda: control.connect(stopped[-1])).close()
        yield stopped
    finally:
        child.stop()


@pytest.fixture
def on_kafka(auction_file, tmp_path_factory, bootstrap):
    with Deployed(auction_file, tmp_path_factory.mktemp("deployed"), bootstrap) as deployed:
        deployed.start_workers()
        deployed.app.drain()
        yield [deployed.plan_folder, "--bootstrap", bootstrap]


@pytest.mark.parametrize("kind", ["stopped", "running", "on_kafka"])
def test_rows_are_changed_by_files_and_printed_in_each_format(request, kind, tmp_path):
    target = request.getfixturevalue(kind)
    (file := tmp_path / "items.csv").write_text(ITEMS, encoding="utf-8", newline="")
    version = call("change", *target, "--add", f"Items={file}").strip()
    assert call("rows", *target, "Items", "--stale", "--at-least", version).splitlines() == [
        "id  name                          price",
        "7   =Lamp\\x9b",
        "8   Desk       -12345678901234567890.25",
    ]
    as_csv = call("rows", *target, "Items", "--format", "csv")
    assert as_csv == "id,name,price\r\n7,'=Lamp\x9b,\r\n8,Desk,-12345678901234567890.25\r\n"
    as_json = call("rows", *target, "Items", "--format", "json", "--where", "name=Desk")
    assert as_json == '{"id":"8","name":"Desk","price":-12345678901234567890.25}\n'
    with pytest.raises(demaq.Error, match="standard input, line 3, column price"):
        call("change", *target, "--remove", f"Items={file}", "--add", "Items=-", input="id,name,price\n1,a,1\n2,b,x")
    call("change", *target, "--remove", "Items=-", "--observed", version, input=as_json)
    assert call("rows", *target, "Named", "--format", "json") == '{"name":"=Lamp\\u009b"}\n'


def test_an_empty_condition_selects_the_rows_without_a_value(stopped):
    call("change", *stopped, "--add", "Items=-", input=ITEMS)
    assert call("rows", *stopped, "Items", "--where", "price=", "--format", "csv").splitlines()[1:] == ["7,'=Lamp\x9b,"]


def test_a_dry_run_changes_nothing(stopped):
    call("change", *stopped, "--add", "Items=-", input="id,name\n1,Lamp")
    assert call("change", *stopped, "--add", "Items=-", "--dry-run", input=ITEMS).endswith("add 2\n")
    assert call("rows", *stopped, "Named") == "name\nLamp\n"


def test_a_batch_on_a_stopped_folder_runs_no_rule_and_leaves_messages_in_order(auction_file, stopped):
    with demaq.open(auction_file, stopped[-1]) as app:
        app.send("bids", '<bid item="7" amount="1"/>')
        app.drain()
        app.send("bids", '<bid item="7" amount="2"/>')
    call("change", *stopped, "--add", "Items=-", input=ITEMS)
    call("change", *stopped, "--remove", "Items=-", input="id\n8")
    assert call("rows", *stopped, "Highest", "--format", "csv") == "item,amount\r\n7,1\r\n"
    with demaq.open(auction_file, stopped[-1]) as app:
        assert (len(app.messages("receipts")), app.messages("leads")) == (1, [])
        app.drain()
        assert [lead.xml for lead in app.messages("leads")] == [
            '<added item="7" amount="1"/>',
            '<removed item="7" amount="1"/>',
            '<added item="7" amount="2"/>',
        ]


def test_removals_examine_each_of_their_rows_once(auction_file, stopped, monkeypatch):
    with demaq.open(auction_file, stopped[-1]) as app:
        unseen = app.change()
        app.change(add={"Items": [{"id": str(n), "name": "Lamp", "price": n} for n in range(500)]})
    examined, matcher = [], index_set.matcher
    monkeypatch.setattr(index_set, "matcher", lambda where: lambda row: examined.append(row) or matcher(where)(row))
    call("change", *stopped, "--remove", "Items=-", input="price\n" + "\n".join(map(str, range(1, 500))))
    call("change", *stopped, "--remove", "Items=-", "--observed", unseen, input="id\n0\n0\n0")
    assert len(examined) == 500
    assert call("rows", *stopped, "Items", "--format", "csv") == "id,name,price\r\n0,Lamp,0\r\n"


def test_a_stopped_folder_is_not_changed_under_other_definitions(stopped, caplog):
    call("change", *stopped, "--add", "Items=-", input=ITEMS)
    with pytest.raises(demaq.Error, match="another definition of Highest"):
        call("change", *stopped, "--set", "least=5", "--remove", "Items=-", input=ITEMS)
    call("rows", *stopped, "Highest", "--set", "least=5")
    assert "another definition of Highest" in caplog.text
    with pytest.raises(demaq.Error, match="no `demaq run` uses"):
        call("rows", *stopped, "Items", "--watch")


def test_a_large_result_comes_in_portions_under_one_heading(running):
    rows = "id,name,price\r\n" + "".join(f"{number:04},x,\r\n" for number in range(2500))
    call("change", *running, "--add", "Items=-", input=rows)
    assert call("rows", *running, "Items", "--format", "csv") == rows


def test_a_watch_prints_the_rows_and_then_each_change(running):
    call("change", *running, "--add", "Items=-", input="id,name\n1,Lamp")
    line = command_line("demaq", "rows", *running, "Named", "--watch", "--format", "json")
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline() == '{"added":{"name":"Lamp"}}\n'
            call("change", *running, "--add", "Items=-", input="id,name\n2,Desk\n3,Lamp")
            assert watch.stdout.readline() == '{"added":{"name":"Desk"}}\n'
            call("change", *running, "--remove", "Items=-", input="name\nLamp")
            assert watch.stdout.readline() == '{"removed":{"name":"Lamp"}}\n'
        finally:
            watch.kill()
