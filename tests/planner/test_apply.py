"""`planner apply` on a real broker."""

import itertools
import threading
from contextlib import suppress

import pytest

import demaq
from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support import plain_clients
from tests.support.commands import run
from tests.support.waiting import eventually
from topology.formats.deployment import Stage
from topology.kafka import deployment as deployments
from topology.kafka.deployment import find_deployment

BASE = """
create queue events kind incoming mode persistent;
create queue seen kind basic mode persistent;
create queue alarms kind echo mode transient response rings;
create queue rings kind basic mode persistent;
create rule wind for events
  if (/event/@at) then enqueue message . into alarms with at value xs:dateTime(/event/@at) else ();
"""


def grouped_by(key):
    return f"""{BASE} create slicing group queue events value {key};
    create rule see for group enqueue message <seen>{{string-join(qs:slice()/event/@n, " ")}}</seen> into seen;"""


def event(n):
    return f'<event n="{n}" two="{n % 2}" three="{n % 3}"/>'


def texts(app, queue):
    return [message.xml.partition(">")[2].partition("<")[0] for message in app.messages(queue)]


def planner_apply(deployed, *arguments, status=0):
    return run("planner", "apply", deployed.plan_folder, "--bootstrap", deployed.bootstrap, *arguments, status=status)


def topics_of(deployed):
    return {topic for topic in deployed.cluster.partition_counts() if topic.startswith(deployed.name)}


def only_the_present_layout_is_left(deployed):
    found = find_deployment(deployed.cluster, deployed.name)
    lasting = (".in", ".out", ".outbox", ".demaq.deployment", ".demaq.replies", ".demaq.requests")
    return eventually(lambda: {t for t in topics_of(deployed) if not t.endswith(lasting)} == {*found.layout_topics()})


class Killed(BaseException):
    pass


def kill_at(step):
    def report(text):
        if text.startswith(step):
            raise Killed

    return report


def test_a_dry_run_shows_the_difference_and_changes_nothing(deploy):
    deployed = deploy(BASE)
    assert planner_apply(deployed).stdout == f"{deployed.name} is up to date\n"
    before = topics_of(deployed), find_deployment(deployed.cluster, deployed.name)
    replan(deployed, grouped_by("/event/@two"), hosts=2)
    shown = planner_apply(deployed, "--dry-run").stdout
    assert shown.startswith("migrate from layout") and "add slicing group" in shown
    assert (topics_of(deployed), find_deployment(deployed.cluster, deployed.name)) == before


def test_applying_new_rules_says_that_the_workers_have_yet_to_start_with_them(deploy):
    deployed = deploy(BASE)
    replan(deployed, BASE + "create rule more for events enqueue message <seen/> into seen;")
    assert planner_apply(deployed).stdout.endswith("once they have been started with it.\n")


def test_a_rule_that_reads_an_unread_history_rolls_online_and_back(deploy):
    deployed = deploy(BASE)
    old_app, (old_worker,) = deployed.app, deployed.start_workers()
    reading = "create rule count for events enqueue message <seen>{count(qs:queue('events'))}</seen> into seen;"
    old_app.send("events", event(0))
    replan(deployed, BASE + reading)
    changes = changes_of(deployed)
    assert not changes.migrates and f"set cleanup.policy=compact on {deployed.name}.events" in changes.lines()
    apply(changes, deployed.cluster)
    old_app.send("events", event(1))
    old_app.drain()
    old_worker.stop()
    deployed.start_workers()
    old_app.send("events", event(2))
    old_app.drain()
    assert texts(deployed.app, "seen") == ["3"]
    replan(deployed, BASE)
    apply(changes_of(deployed), deployed.cluster)
    assert len(old_app.messages("events")) == 3


def test_the_topic_of_a_transient_history_outlasts_its_readers_until_a_migration(deploy):
    unread = BASE.replace("incoming mode persistent", "incoming mode transient")
    deployed = deploy(unread + "create rule r for events if (qs:queue('events')) then () else ();")
    replan(deployed, unread)
    apply(changes_of(deployed), deployed.cluster)
    assert f"{deployed.name}.events" in topics_of(deployed) and not changes_of(deployed).lines()
    replan(deployed, hosts=2)
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    assert only_the_present_layout_is_left(deployed)


def test_killed_at_each_step_it_still_brings_over_history_backlog_and_input_positions(deploy):
    deployed = deploy(grouped_by("/event/@two"), hosts=2)
    workers = deployed.start_workers()
    deployed.produce("events", [event(0).encode()], partition=1)
    for n in range(1, 4):
        deployed.app.drain()
        deployed.app.send("events", event(n))
    deployed.app.drain()
    for worker in workers:
        worker.kill()
    for n in range(4, 9):
        deployed.app.send("events", event(n))
    plain_clients.produce(deployed.bootstrap, f"{deployed.name}.{deployed.plan.intake}.inbox", [b"<stray/>"])
    replan(deployed, grouped_by("/event/@three"), hosts=3)
    for step in ("stopping", "sealing", "reading", "copying", "switching", "deleting"):
        with pytest.raises(Killed):
            apply(changes_of(deployed), deployed.cluster, 0, kill_at(step))
    planner_apply(deployed)
    assert not changes_of(deployed).lines() and only_the_present_layout_is_left(deployed)
    deployed.start_workers()
    deployed.app.drain()
    assert sorted(texts(deployed.app, "seen")) == ["0", "0 2", "0 3 6", "1", "1 3", "1 4", "1 4 7", "2 5", "2 5 8"]
    assert ["<stray/>" in error.xml for error in deployed.app.messages("errors")] == [True]


def test_a_client_that_never_notices_is_refused_and_has_lost_nothing(deploy, monkeypatch, tmp_path):
    deployed = deploy(grouped_by("/event/@n"))
    monkeypatch.setattr(deployments, "NOTICE_SECONDS", 1e9)
    with open(tmp_path / "log", "wb") as log:
        worker = deployed.start_worker(output=log)
    old_app, acknowledged, refusals = deployed.app, [], []

    def keep_sending():
        with suppress(demaq.Error):
            for n in itertools.count():
                acknowledged.append(old_app.send("events", event(n)))
        refusals.append(n)

    sender = threading.Thread(target=keep_sending, daemon=True)
    sender.start()
    eventually(lambda: len(acknowledged) > 50)
    eventually(lambda: old_app.messages("seen"))  # The worker has to run before the migration begins.
    replan(deployed, hosts=2)
    apply(changes_of(deployed), deployed.cluster, drain_seconds=1)
    sender.join(60)
    assert refusals and worker.process.wait(60) == 1 and "migrated" in (tmp_path / "log").read_text()
    monkeypatch.undo()
    with pytest.raises(demaq.Error, match="has been migrated"):
        old_app.send("events", event(0))
    deployed.start_workers()
    deployed.app.drain()
    assert sorted(message.id for message in deployed.app.messages("events")) == sorted(acknowledged)
    assert sorted(map(int, texts(deployed.app, "seen"))) == list(range(len(acknowledged)))


def test_a_client_that_has_met_the_seal_learns_at_once_that_the_migration_is_over(deploy, monkeypatch):
    deployed = deploy(BASE)
    monkeypatch.setattr(deployments, "NOTICE_SECONDS", 1e9)
    old_app = deployed.app
    old_app.send("events", event(0))
    replan(deployed, hosts=2)
    with pytest.raises(Killed):
        apply(changes_of(deployed), deployed.cluster, 0, kill_at("reading"))
    with pytest.raises(demaq.Error, match="is being migrated"):
        old_app.send("events", event(1))
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    with pytest.raises(demaq.Error, match="has been migrated"):
        old_app.send("events", event(1))


def test_the_old_plan_calls_an_interrupted_migration_off(deploy):
    deployed = deploy(BASE)
    old_app, old_folder, old_topics = deployed.app, deployed.plan_folder, topics_of(deployed)
    replan(deployed, hosts=2)
    with pytest.raises(Killed):
        apply(changes_of(deployed), deployed.cluster, 0, kill_at("switching"))
    with pytest.raises(demaq.Error, match=r"is being migrated.*run it again"):
        old_app.send("events", event(0))
    deployed.plan_folder = old_folder
    assert planner_apply(deployed).stdout.startswith("call off")
    assert eventually(lambda: topics_of(deployed) == old_topics)
    with demaq.connect(old_folder, deployed.bootstrap) as app:
        app.send("events", event(0))


def test_dropping_a_queue_takes_the_flag_for_stored_and_for_unprocessed_messages(deploy):
    deployed = deploy(BASE + "create queue notes kind incoming mode persistent;")
    old_folder = deployed.plan_folder
    deployed.app.send("notes", "<note/>")
    replan(deployed, BASE)
    new_folder = deployed.plan_folder
    assert "1 unprocessed message of notes" in planner_apply(deployed, "--drain-seconds=0", status=1).stderr
    deployed.plan_folder = old_folder
    assert not changes_of(deployed).lines()
    deployed.start_workers()
    deployed.app.drain()
    deployed.plan_folder = new_folder
    refused = planner_apply(deployed, status=1)
    assert "discard 1 stored message of notes" in refused.stdout and "--drop notes" in refused.stderr
    assert "stopping" not in refused.stdout
    assert find_deployment(deployed.cluster, deployed.name).stage is Stage.RUNNING
    planner_apply(deployed, "--drop", "notes")
    assert only_the_present_layout_is_left(deployed)


def test_of_two_at_once_the_later_wins(deploy):
    deployed = deploy(BASE)
    deployed.app.send("events", event(0))
    replan(deployed, hosts=2)

    def overtake(step):
        if step.startswith("switching"):
            apply(changes_of(deployed), deployed.cluster, 0)

    with pytest.raises(demaq.Error, match="taken over"):
        apply(changes_of(deployed), deployed.cluster, 0, overtake)
    assert not changes_of(deployed).lines() and only_the_present_layout_is_left(deployed)
