"""On Kafka too, the dry run counts what a change would lose, and processes keep to the deployment's variables."""

import pytest

import demaq
from demaq.tools.broker import free_port
from planner.deploy.apply import apply
from tests.planner.changing import changes_of, replan
from tests.support.commands import run
from tests.support.waiting import eventually

QUEUES = """
create queue events kind incoming mode persistent retain "P1Y";
create queue hints kind incoming mode transient;
create queue seen kind basic mode persistent;
create class boxes mode persistent;
"""
READ = "create rule count for hints enqueue message <seen>{count(qs:queue('hints'))}</seen> into seen;"
FILE = "create rule file for events (create queue {'box' || 1} class boxes, enqueue message . into {'box' || 1});"
LATEST = "create slicing latest queue events value /event/@%s require count(qs:history()) eq 1;"
SOURCE = QUEUES + READ + FILE + LATEST % "n"


def counted(deployed, source, **options):
    replan(deployed, source)
    return [str(loss) for loss in changes_of(deployed, **options).losses]


def test_each_kind_of_loss_is_counted_and_is_gone_once_dropped(deploy):
    deployed = deploy(SOURCE)
    [worker] = deployed.start_workers()
    for n in range(3):
        deployed.app.send("events", f'<event n="{n}" all="1"/>')
    deployed.produce("hints", [b"<hint/>"] * 2)
    deployed.app.drain()
    worker.stop()
    deployed.produce("events", [b"<event/>"] * 4)
    changes = {
        SOURCE.replace("@n", "@all"): "2 stored messages of events (in no slice after the change to latest)",
        SOURCE.replace("P1Y", "PT0.001S"): "3 stored messages of events (older than the new retain)",
        SOURCE.replace(READ, ""): "2 stored messages of hints",
        SOURCE.replace("boxes", "bags"): "3 stored messages of boxes, 1 dynamic queue of boxes",
        SOURCE.replace('"P1Y"', '"P1Y" interface "http"'): (
            f"4 unread records of events (in the topic {deployed.name}.events.in)"
        ),
        SOURCE.replace("P1Y", "P1M"): "",
    }
    for source, losses in changes.items():
        assert ", ".join(counted(deployed, source)) == losses
        if losses:
            with pytest.raises(demaq.Error, match="--drop"):
                apply(changes_of(deployed), deployed.cluster, 0)
    replan(deployed, SOURCE.replace(READ, "").replace("boxes", "bags"))
    apply(changes_of(deployed, drop=["hints", "boxes"]), deployed.cluster, 0)
    assert counted(deployed, SOURCE) == []
    apply(changes_of(deployed), deployed.cluster, 0)
    assert [len(deployed.app.messages(queue)) for queue in ("hints", "box1", "events")] == [0, 0, 3]


def test_the_dry_run_counts_unprocessed_messages_and_unread_records_of_a_renamed_queue(deploy):
    deployed = deploy("create queue orders kind incoming mode transient;")
    deployed.app.send("orders", "<order/>")
    deployed.produce("orders", [b"<order/>"] * 2)
    replan(deployed, "create queue sales kind incoming mode transient;")
    done = run("planner", "apply", deployed.plan_folder, "--bootstrap", deployed.bootstrap, "--dry-run", status=1)
    assert "discard 1 unprocessed message of orders" in done.stdout
    assert "discard 2 unread records of orders" in done.stdout and "--drop orders" in done.stderr


SHAPED = """
declare variable $digits as xs:integer external := 1;
declare variable $keep as xs:integer external := 1;
declare variable $period external := "PT0.001S";
declare variable $greeting external := "hello";
create queue events kind incoming mode persistent retain $period;
create slicing latest queue events value substring(/event/@n, 1, $digits) require count(qs:history()) eq $keep;
"""
VALUES = {"digits": "2", "keep": "5", "period": "P1Y"}


def test_processes_refuse_variables_that_shape_keys_or_cuts_otherwise(deploy):
    deployed = deploy(SHAPED, variables=VALUES)
    commands = {
        "worker": ["--group", "main", "--data", deployed.data_folder()],
        "gateway": ["--port", free_port()],
    }
    for command, forgotten in [("worker", name) for name in VALUES] + [("gateway", "digits"), ("gateway", "keep")]:
        settings = [f"--set={name}={value}" for name, value in VALUES.items() if name != forgotten]
        line = [command, deployed.plan_folder, "--bootstrap", deployed.bootstrap, *commands[command], *settings]
        assert f"give ${forgotten} the value that `planner apply` had" in run("demaq", *line, status=1).stderr
    deployed.start_worker("main", 0, "--set", "keep=05", "--set", "greeting=hi")
    with demaq.connect(deployed.plan_folder, deployed.bootstrap, {"digits": 2}) as sender:
        sender.send("events", '<event n="123"/>')
    with demaq.connect(deployed.plan_folder, deployed.bootstrap) as onlooker:
        assert len(eventually(lambda: onlooker.messages("events"))) == 1
        with pytest.raises(demaq.Error, match=r"the key of latest is not as it was deployed.*\$digits"):
            onlooker.send("events", '<event n="123"/>')


def test_a_worker_refuses_a_retain_that_has_not_been_applied(deploy):
    deployed = deploy(SOURCE)
    replan(deployed, SOURCE.replace("P1Y", "PT1M"))
    line = [
        deployed.plan_folder,
        "--bootstrap",
        deployed.bootstrap,
        "--group",
        "main",
        "--data",
        deployed.data_folder(),
    ]
    assert "the retain of events is not as it was deployed" in run("demaq", "worker", *line, status=1).stderr
