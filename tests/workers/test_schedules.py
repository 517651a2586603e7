"""Schedules in a data folder, under a clock that the tests set."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta

import pytest
from lxml import etree

import demaq
from demaq.cli.output.operations import report
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.tables.batches import BatchBuilder
from demaq.operations.perform import perform
from demaq.operations.protocol import StatusRequest, TraceRequest
from demaq.tools.scenarios import run_scenario
from planner.planning import write_plan
from tests.support.commands import command_line, run
from tests.support.requirements import ROOT
from topology.migration.losses import WouldLoseMessages
from topology.units import SECOND, wall_clock
from workers.embedded.opening import open_embedded
from workers.engine.components import agenda, timers
from workers.metrics.tasks import backlog_gauges

QUEUES = """
    create queue ticks kind basic mode persistent;
    create queue others kind basic mode persistent;
    create queue log kind basic mode persistent;
    create rule note for ticks enqueue message . into log;
"""


def source(cron, clauses="into ticks"):
    return f'{QUEUES} create schedule job cron "{cron}" {clauses};'


class Folder:
    """A data folder, and a clock that stands still."""

    def __init__(self, folder):
        self.file, self.data, self.plan = folder / "app.dq", folder / "data", folder / "plan"
        self.now = 0

    def set(self, time):
        """Without a year, the time is in January 2030 and in UTC."""
        self.now = int(datetime.fromisoformat(time if "-" in time else f"2030-01-{time}Z").timestamp()) * SECOND

    @contextmanager
    def opened(self, time, text, hosts=None, **options):
        self.set(time)
        self.file.write_text(text)
        if hosts:
            write_plan(self.file, self.plan, hosts=hosts)
        plan = self.plan if hosts else None
        with closing(open_embedded(self.file, self.data, plan=plan, clock=lambda: self.now, **options)) as runtime:
            yield runtime

    def run(self, time, text, queue="ticks", **options):
        """Starts the application, and gives all ticks in the queue once it is idle."""
        with self.opened(time, text, **options) as runtime:
            runtime.drain()
            return days_and_times(runtime, queue)


def dues(runtime, queue="ticks"):
    return [etree.fromstring(message.body).get("due") for message in runtime.messages(queue)]


def days_and_times(runtime, queue="ticks"):
    return [due[8:16] for due in dues(runtime, queue)]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_a_tick_comes_when_it_is_due_and_starts_a_chain_of_its_own(folder):
    with folder.opened("04T12:00", source("0 18 * * 1-5", 'zone "Europe/Berlin" into ticks')) as runtime:
        for time, count in (("04T16:59:59", 0), ("04T17:00", 1), ("06T23:00", 1), ("07T17:00", 2)):
            folder.set(time)
            runtime.drain()
            assert len(runtime.messages("log")) == count
        first, second = runtime.messages("ticks")
        assert first.body == b'<tick schedule="job" due="2030-01-04T18:00:00+01:00"/>'
        assert first.id == first.correlation == runtime.messages("log")[0].correlation != second.correlation
        steps = perform(EmbeddedClient(runtime), TraceRequest(runtime.messages("log")[1].id))
        assert [(step.queue, step.rule) for step in steps] == [("ticks", None), ("log", "note")]


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "outage"])
@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2030-03-31T00:00+01:00", ["03:00:00+02:00"]),
        ("0,30 * * * *", "2030-03-31T01:00+01:00", ["01:30:00+01:00", *(f"{t}:00+02:00" for t in ("03:00", "03:30"))]),
        ("30 2 * * *", "2030-10-27T00:00+02:00", ["02:30:00+02:00"]),
        ("30 * * * *", "2030-10-27T01:00+02:00", ["01:30:00+02:00", "02:30:00+02:00", "03:30:00+01:00"]),
    ],
)
def test_a_clock_change_neither_drops_nor_repeats_a_tick(folder, cron, start, expected, is_running):
    day = start[:10]
    end = datetime.fromisoformat(f"{day}T03:45{'+02:00' if '-03-' in day else '+01:00'}")
    with folder.opened(start, source(cron, 'zone "Europe/Berlin" into ticks')) as runtime:
        while folder.now < end.timestamp() * SECOND:
            folder.now += 900 * SECOND
            if is_running:
                runtime.drain()
        runtime.drain()
        assert dues(runtime) == [f"{day}T{time}" for time in expected]


@pytest.mark.parametrize("hosts", [None, 3])
def test_the_ticks_of_an_outage_come_in_order_and_in_portions(folder, monkeypatch, hosts):
    monkeypatch.setattr(agenda, "_TICKS_AT_ONCE", 5)
    text = source("0 * * * *") + 'create schedule other cron "30 */12 * * *" into others;'
    assert folder.run("01T00:00", text, hosts=hosts) == []
    with folder.opened("01T23:59", text, hosts=hosts) as runtime:
        while runtime.step():
            assert runtime.backlog <= 11
        assert days_and_times(runtime) == days_and_times(runtime, "log") == [f"01T{n:02}:00" for n in range(1, 24)]
        assert days_and_times(runtime, "others") == ["01T00:30", "01T12:30"]


@pytest.mark.parametrize(("ticks_at_once", "timer_bytes"), [(1000, 1_000_000), (2, 1_000_000), (1000, 0), (1, 0)])
def test_the_timers_and_ticks_of_an_outage_come_in_the_order_of_their_times(
    folder, monkeypatch, ticks_at_once, timer_bytes
):
    monkeypatch.setattr(agenda, "_TICKS_AT_ONCE", ticks_at_once)
    monkeypatch.setattr(timers, "PUNCTUATION_BYTES", timer_bytes)
    clauses = """into ticks; create queue later kind echo mode transient response ticks;
        create queue plans kind incoming mode transient;
        create rule wait for plans enqueue message . into later with at value xs:dateTime(/*/@due)"""
    with folder.opened("01T00:00", source("0 * * * *", clauses)) as runtime:
        bodies = (f'<timer due="2030-01-01T{time}:00Z"/>' for time in ("00:30", "02:00", "02:10", "02:20", "05:30"))
        runtime.submit([runtime.context.validator.receive("plans", body.encode(), folder.now) for body in bodies])
        runtime.drain()
        folder.set("01T05:45")
        runtime.drain()
        found = (etree.fromstring(message.body) for message in runtime.messages("ticks"))
        assert [f"{each.get('due')[11:16]} {each.tag}" for each in found] == [
            *("00:30 timer", "01:00 tick", "02:00 timer", "02:00 tick", "02:10 timer", "02:20 timer"),
            *("03:00 tick", "04:00 tick", "05:00 tick", "05:30 timer"),
        ]


@pytest.mark.parametrize("steps", range(4))
def test_a_migration_at_any_step_keeps_the_position(folder, monkeypatch, steps):
    monkeypatch.setattr(agenda, "_TICKS_AT_ONCE", 2)
    monkeypatch.setattr("workers.embedded.runtime.TRANSACTION_BYTES", 1)
    text = source("0 12 * * *")
    keyed = text + "create slicing byDay queue ticks value /tick/@due;"
    folder.run("01T00:00", text)
    with folder.opened("04T00:00", text) as runtime:
        for _ in range(steps):
            runtime.step()
    assert sorted(folder.run("05T00:00", keyed, "log", hosts=3)) == [f"0{n}T12:00" for n in range(1, 5)]
    with folder.opened("06T00:00", keyed, hosts=2) as runtime:
        runtime.drain()
        assert sorted(days_and_times(runtime, "log")) == [f"0{n}T12:00" for n in range(1, 6)]
        assert len(runtime.slice("byDay", "2030-01-05T12:00:00+00:00")) == 1


@pytest.mark.parametrize("migrates", [False, True])
@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (source("0 6 * * *"), ["03T06:00", "04T06:00"]),
        (source("0 12 * * *", 'zone "Asia/Tokyo" into ticks'), ["03T12:00", "04T12:00"]),
        (source("0 12 * * *", "into others"), []),
        (QUEUES, []),
    ],
    ids=["pattern", "zone", "queue", "removed"],
)
def test_a_change_holds_from_its_time_on_and_leaves_the_due_ticks(folder, changed, expected, migrates):
    changed += "create queue new kind basic mode transient;" * migrates
    folder.run("01T00:00", source("0 12 * * *"))
    assert folder.run("02T18:00", changed) == ["01T12:00", "02T12:00"]
    assert folder.run("04T08:00", changed)[2:] == expected
    assert folder.run("04T08:00", changed, "others") == ["03T12:00"] * ("into others" in changed)


def test_a_schedule_owes_nothing_for_the_time_in_which_it_was_absent(folder):
    daily = source("0 12 * * *")
    for time, text in (("01T18:00", QUEUES), ("03T00:00", daily), ("04T00:00", QUEUES), ("08T00:00", daily)):
        with folder.opened(time, text):
            pass
    assert folder.run("09T00:00", daily) == ["03T12:00", "08T12:00"]


@pytest.mark.parametrize("between", [source("0 12 * * *"), source("0 12,13 * * *"), QUEUES])
def test_a_clock_that_jumps_back_repeats_nothing(folder, between):
    daily = source("0 12 * * *")
    for time, text in (("01T00:00", daily), ("03T00:00", daily), ("01T06:00", between), ("01T07:00", daily)):
        folder.run(time, text)
    assert folder.run("04T00:00", daily) == ["01T12:00", "02T12:00", "03T12:00"]


def test_removing_the_queue_of_due_ticks_takes_consent_and_renaming_it_does_not(folder):
    text = 'create queue old kind basic mode persistent; create schedule job cron "@daily" into old;'
    renamed = text.replace("queue old", "queue ticks formerly old").replace("into old", "into ticks")
    folder.run("01T06:00", text, "old")
    with pytest.raises(WouldLoseMessages, match="2 due ticks of old"):
        folder.run("03T06:00", source("@daily"))
    assert folder.run("03T06:00", renamed) == ["02T00:00", "03T00:00"]
    assert folder.run("05T06:00", text.replace("old", "new"), "new", drop=["ticks"]) == []
    assert folder.run("06T06:00", text.replace("old", "new"), "new") == ["06T00:00"]


def test_a_schedule_changes_no_layout_and_takes_variables(folder):
    with folder.opened("01T00:00", QUEUES) as runtime:
        epoch = runtime.catalog.epoch
    text = f"declare variable $when external; {QUEUES} create schedule job cron $when into ticks;"
    with pytest.raises(demaq.Error, match=r"\$when"):
        folder.run("01T00:00", text)
    folder.run("01T00:00", text, variables={"when": "0 9 * * *"})
    with folder.opened("02T00:00", text, variables={"when": "0 9 * * *"}) as runtime:
        runtime.drain()
        assert (runtime.catalog.epoch, days_and_times(runtime)) == (epoch, ["01T09:00"])


@pytest.mark.parametrize(
    ("key", "code"), [("xs:integer(/tick/@due)", "FORG0001"), ("/tick/@day", "DQMS0007")], ids=["refused", "unseen"]
)
def test_a_tick_that_its_queue_cannot_take_is_an_error_and_blocks_nothing(folder, key, code):
    text = f"""create queue ticks kind basic mode transient; create schedule job cron "@daily" into ticks;
        create slicing s queue ticks value {key}; create rule r for s ();"""
    folder.run("01T06:00", text, "errors")
    with folder.opened("03T06:00", text) as runtime:
        runtime.drain()
        assert [etree.fromstring(error.body).get("code") for error in runtime.messages("errors")] == [code] * 2


@pytest.mark.parametrize("hosts", [None, 3])
def test_the_manual_s_schedule_keeps_today_s_date_in_a_relation(folder, hosts):
    page = (ROOT / "docs" / "views.md").read_text(encoding="utf-8")
    text = page.partition("### Today's date")[2].split("```")[1].removeprefix("xquery")
    text += "create queue late kind basic mode persistent changes of Overdue;"
    with folder.opened("01T06:00", text, hosts=hosts) as runtime:
        batch = BatchBuilder(runtime.context.application)
        batch.add("Due", [{"id": f"r{day}", "date": date(2030, 1, day)} for day in (1, 2, 3)])
        runtime.submit([batch.build()])
        folder.set("02T23:00")
        runtime.drain()
        changes = [etree.fromstring(message.body) for message in runtime.messages("late")]
        assert [(change.tag, change.get("id")) for change in changes] == [("added", "r1"), ("added", "r2")]


def test_status_and_the_overdue_metric_show_a_schedule(folder, capsys):
    def shown():
        report(*perform(EmbeddedClient(runtime), StatusRequest()), as_json=False)
        progress = {task: found for task, (found, _) in runtime.progress().items()}
        gauges = {gauge.name: gauge for gauge in backlog_gauges(progress, {}, folder.now, folder.data)}
        [line] = (line for line in capsys.readouterr().out.splitlines() if line.startswith("job"))
        return line.split()[-2:], gauges["demaq_timer_overdue_seconds"].samples[0].value

    with folder.opened("01T00:00", source("0 18 * * *", 'zone "Europe/Berlin" into ticks')) as runtime:
        folder.set("01T17:05")
        assert shown() == (["-", "2030-01-01T18:00:00+01:00"], 300)
        runtime.drain()
        assert shown() == (["2030-01-01T18:00:00+01:00", "2030-01-02T18:00:00+01:00"], 0)


def test_a_scenario_fires_a_schedule_by_advancing(tmp_path):
    (tmp_path / "app.dq").write_text(source("@daily") + "create rule seen for log enqueue message <seen/> into others;")
    (tmp_path / "s.xml").write_text(
        '<scenario app="app.dq"><advance seconds="172800"/><expect queue="others"><seen/><seen/></expect></scenario>'
    )
    assert run_scenario(tmp_path / "s.xml") == []


def test_each_tick_comes_once_across_kill_9(tmp_path):
    """The first process is killed while it catches up with an outage, and the last does not wait for the future."""
    (file := tmp_path / "app.dq").write_text(source("0 * * * * *"))
    data, start = tmp_path / ".demaq" / "app", wall_clock() - 3 * 86_400 * SECOND
    open_embedded(file, data, clock=lambda: start).close()
    with subprocess.Popen(command_line("demaq", "run", file, "--print", "log"), stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"<tick")
        os.kill(process.pid, signal.SIGKILL)  # It cannot finish first, since the pipe is too small.
    assert "<tick" in run("demaq", "run", file, "--exit-when-idle", "--print", "log").stdout
    with closing(open_embedded(file, data)) as runtime:
        times = [datetime.fromisoformat(due) for due in dues(runtime, "log")]
    assert 0 < times[0].timestamp() - start / SECOND <= 60 and len(times) >= 3 * 1440
    assert times == [times[0] + timedelta(minutes=n) for n in range(len(times))]


def test_run_keeps_the_data_of_an_application_with_a_schedule(tmp_path):
    (file := tmp_path / "app.dq").write_text(source("@yearly"))
    run("demaq", "run", file, "--exit-when-idle")
    with closing(
        open_embedded(file, tmp_path / ".demaq" / "app", clock=lambda: wall_clock() + 1000 * 86_400 * SECOND)
    ) as runtime:
        runtime.drain()
        assert len(runtime.messages("ticks")) >= 2
