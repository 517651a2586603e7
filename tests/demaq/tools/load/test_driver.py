import json
import signal
import subprocess
import time

import pytest

import demaq
from demaq.client.embedded.client import EmbeddedClient
from demaq.tools.load.driver import LoadTest, Pace
from demaq.tools.load.report import RequestCounter
from demaq.tools.load.workload import read_workload
from dqlang.errors import Error
from tests.support.commands import command_line, run
from tests.support.files import live_files_holding
from tests.support.requirements import ROOT
from tests.support.waiting import eventually
from workers.embedded.opening import open_embedded

BOOKSHOP = ROOT / "examples" / "bookshop"
APP = """
    create queue asks kind incoming mode transient response answers;
    create queue jobs kind incoming mode transient;
    create queue notes kind incoming mode persistent;
    create queue answers kind basic mode transient;
    create queue done kind outgoing mode transient;
    create rule answer for asks enqueue message (<a/>, <again/>) into answers;
    create rule work for jobs enqueue message /job[1 idiv xs:integer(@n)] into done;
"""
EVERY_ENDING = """
    <setup queue="notes"><seeded/></setup>
    <mix queue="asks"><ask/></mix>
    <mix queue="notes"><note/></mix>
    <mix queue="jobs" name="finishes" until="done"><job n="1"/></mix>
    <mix queue="jobs" name="fails" until="done"><job n="0"/></mix>
    <mix queue="jobs" name="vanishes" until="done"><job n="2"/></mix>
"""


def write_workload(folder, content):
    (folder / "app.dq").write_text(APP)
    (folder / "workload.xml").write_text(f'<workload app="app.dq">{content}</workload>')
    return folder / "workload.xml"


def load(folder, content, pace, client_type=EmbeddedClient):
    workload = read_workload(write_workload(folder, content))
    with client_type(open_embedded(workload.app_file, folder / "data")) as client:
        test = LoadTest(workload, client)
        test.run(pace, seed=1)
        return test.report()


def assert_every_ending(report, count):
    endings = {"asks": "answered", "notes": "answered", "finishes": "answered"}
    for name, ending in (endings | {"fails": "failed", "vanishes": "unanswered"}).items():
        figures = report["kinds"][name]
        assert figures[ending] == figures["sent"] > 0, name
        assert (figures["p50_ms"] is None) == (ending != "answered")
    assert (report["setup_messages"], report["total"]["sent"]) == (1, count)
    assert report["errors"] == report["total"]["failed"]
    assert report["throughput"] == pytest.approx(count / report["seconds"], rel=0.05)


def test_requests_end_answered_failed_or_unanswered_and_the_last_do_not_clog_the_window(tmp_path):
    workload = write_workload(tmp_path, EVERY_ENDING)
    assert_every_ending(
        json.loads(run("demaq", "load", workload, "--count=100", "--in-flight=8", "--json").stdout), 100
    )


def test_on_kafka_every_kind_of_queue_can_end_a_request(tmp_path, deploy):
    deployed = deploy(APP)
    deployed.start_workers()
    workload = write_workload(tmp_path, EVERY_ENDING)
    (tmp_path / "app.dq").unlink()
    arguments = ["--plan", deployed.plan_folder, "--bootstrap", deployed.bootstrap, "--json"]
    assert_every_ending(json.loads(run("demaq", "load", workload, *arguments, "--rate=200", "--count=100").stdout), 100)

    write_workload(tmp_path, '<mix queue="jobs"><job n="1"/></mix>')
    assert "set `until`" in run("demaq", "load", workload, *arguments, status=1).stderr


def test_without_workers_it_gives_up(tmp_path, deploy):
    deployed = deploy(APP)
    arguments = ["--plan", deployed.plan_folder, "--bootstrap", deployed.bootstrap, "--timeout=1"]
    done = run("demaq", "load", write_workload(tmp_path, EVERY_ENDING), *arguments, status=1)
    assert "is a worker running" in done.stderr


def test_kinds_of_one_name_share_a_row_but_end_in_their_own_queues(tmp_path):
    mix = '<mix queue="asks" name="both"><ask/></mix><mix queue="notes" name="both"><note/></mix>'
    report = load(tmp_path, mix, Pace(count=20))
    assert {name: figures.answered for name, figures in report.kinds.items()} == {"both": 20}


def test_a_fixed_rate_sends_nothing_early(tmp_path):
    report = load(tmp_path, '<mix queue="asks"><ask/></mix>', Pace(seconds=0.5, rate=100))
    assert report.total.answered == 50
    assert report.seconds >= 0.49


def test_a_stall_counts_against_every_request_that_it_holds_up(tmp_path):
    class Stalling(EmbeddedClient):
        stall = 1.0

        def step(self):
            time.sleep(self.stall)
            self.stall = 0
            return super().step()

    report = load(tmp_path, '<mix queue="asks"><ask/></mix>', Pace(count=100, rate=1000), Stalling)
    assert report.total.p50_ms > 900


def test_flat_out_keeps_to_its_window_and_its_time(tmp_path):
    backlogs = []

    class Watched(EmbeddedClient):
        def step(self):
            backlogs.append(self.heartbeat().backlog)
            return super().step()

    report = load(tmp_path, '<mix queue="notes"><note/></mix>', Pace(seconds=0.3, in_flight=7), Watched)
    assert max(backlogs) == 7
    assert report.total.answered == report.total.sent
    assert report.seconds >= 0.3


def test_percentiles_are_right_to_a_quarter_of_a_percent():
    halves = RequestCounter(), RequestCounter()
    for milliseconds in range(1, 1001):
        halves[milliseconds % 2].answer(milliseconds / 1000)
    figures = (halves[0] + halves[1]).statistics()
    assert (figures.p50_ms, figures.p99_ms, figures.max_ms) == pytest.approx((500, 990, 1000), rel=0.0026)


@pytest.mark.parametrize(
    ("mix", "problem"),
    [
        ('queue="aks"', "did you mean asks"),
        ('queue="asks" until="dome"', "did you mean done"),
        ('queue="done"', "only incoming queues"),
    ],
)
def test_a_wrong_queue_is_named_with_its_line(tmp_path, mix, problem):
    with pytest.raises(Error, match=rf"workload\.xml:1: .*{problem}"):
        load(tmp_path, f"<mix {mix}><m/></mix>", Pace(count=1))


def test_an_endless_test_reports_when_it_is_told_to_stop(tmp_path):
    workload = write_workload(tmp_path, '<mix queue="notes"><marker-of-a-request/></mix>')
    line = command_line("demaq", "load", workload, "--seconds=inf", "--rate=50", "--data", tmp_path / "data", "--json")
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            eventually(lambda: live_files_holding(tmp_path, "data/**/*.log", b"marker-of-a"))
        finally:
            process.send_signal(signal.SIGTERM)
        assert json.load(process.stdout)["total"]["sent"] > 0
    assert process.returncode == 0


def test_the_bookshop_is_seeded_once_and_then_loaded_again(tmp_path):
    arguments = [BOOKSHOP / "workload.xml", "--scale=0.001", "--data", tmp_path]
    first = run("demaq", "load", *arguments, "--count=30").stdout
    assert "Set-up: 244 messages" in first and "createOrder" in first and "Throughput" in first
    assert "Set-up" not in run("demaq", "load", *arguments, "--count=30", "--no-setup").stdout
    with demaq.open(BOOKSHOP / "bookshop.dq", tmp_path) as app:
        replies = [reply.xml for reply in app.messages("replies")]
    assert len(replies) == 60
    assert not [reply for reply in replies if reply.startswith("<refused")]
