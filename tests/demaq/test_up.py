import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import demaq
from demaq.tools.broker import free_port
from demaq.tools.children import Child
from tests.support.commands import command_line, run
from tests.support.files import files_in
from tests.support.requirements import ROOT
from tests.support.waiting import eventually


def children_of(pid):
    """Their folders in /proc."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in (folder / "status").read_text():
                found.append(folder)
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_up_runs_an_application_and_ctrl_c_leaves_nothing_behind(can_run_kafka, tmp_path):
    kafka_port = free_port()
    options = ["--temporary", "--hosts", 2, "--port", free_port(), "--kafka-port", kafka_port]
    line = command_line("demaq", "up", ROOT / "examples/quickstart/shop.dq", *options)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True) as up:
        try:
            assert "shop is up" in up.stdout.readline()
            with demaq.connect(next(tmp_path.glob("demaq-*/plan")), f"127.0.0.1:{kafka_port}") as app:
                app.send("prices", '<price sku="tea">2</price>')
                app.send("orders", '<order id="1" customer="c"><item sku="tea" quantity="3"/></order>')
                app.drain()
                answers = [message.xml for message in app.messages("answers")]
            children = children_of(up.pid)
        finally:
            os.killpg(up.pid, signal.SIGINT)
    assert answers == ['<confirmed order="1" amount="6" owed="6"/>']
    assert (up.returncode, len(children) >= 3) == (0, True)
    assert [child for child in children if child.exists()] == []
    assert list(tmp_path.glob("demaq-*")) == []


SLICED = """create queue orders kind incoming mode persistent;
create slicing byKey queue orders value /order/@%s;"""


def test_up_keeps_its_data_beside_the_source_and_outlasts_a_migration(can_run_kafka, tmp_path):
    app, log, kafka_port = tmp_path / "shop.dq", tmp_path / "log", free_port()
    app.write_text(SLICED % "old")
    options = ["--port", free_port(), "--kafka-port", kafka_port]
    with log.open("wb") as output:
        up = Child(command_line("demaq", "up", app, *options), output)

    def wait_until_up(times):
        eventually(lambda: log.read_text().count("shop is up") == times or not up.is_running, 200)
        assert up.is_running, log.read_text()

    try:
        wait_until_up(1)
        run("demaq", "send", app, "orders", input='<order old="1" new="2"/>')
        app.write_text(SLICED % "new")
        run("planner", "plan", app, "--hosts", 2, "--out", tmp_path / "next")
        run("planner", "apply", tmp_path / "next", "--bootstrap", f"127.0.0.1:{kafka_port}")
        wait_until_up(2)
        run("demaq", "send", app, "orders", input='<order old="3" new="2"/>')
        eventually(lambda: run("demaq", "history", app, "byKey", "2").stdout.count("<order") == 2)
        assert run("demaq", "up", app, "--hosts", 2, "--dry-run").stdout.endswith("is up to date\n")
    finally:
        up.stop()
    before = files_in(tmp_path / ".demaq")
    app.write_text((SLICED % "new").replace("orders", "sales"))
    assert "discard 2 stored messages of orders" in run("demaq", "up", app, *options, "--dry-run", status=1).stdout
    assert files_in(tmp_path / ".demaq") == before
