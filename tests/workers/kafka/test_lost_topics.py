"""Kafka loses what a deployment has stored."""

import os
from contextlib import ExitStack, closing

import pytest

import demaq
from demaq.tools.broker import Broker
from planner.deploy.apply import apply
from tests.planner.changing import changes_of
from tests.support.commands import run
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from tests.workers.kafka.topics import configure, delete, drop_below, recreate
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.outboxes import undelivered_counts
from topology.kafka.reading import Reader
from topology.plans.topics import Topics
from workers.store.database import Database

BANK = """
create queue pay kind incoming mode persistent;
create queue sums kind outgoing mode transient;
create queue log kind basic mode persistent;
create queue post kind outgoing mode transient interface "http" url "http://127.0.0.1:1";
create slicing account queue pay value /p/@k;
create rule add for account (
  enqueue message <sum>{sum(qs:slice()/p/@n)}</sum> into sums, enqueue message . into log, enqueue message . into post
);
"""
PAYMENT = b'<p k="a" n="100"/>'


def pay(deployed, working, times=1, replica=0):
    with working(deployed, replica):
        for _ in range(times):
            deployed.app.send("pay", PAYMENT)
            deployed.app.drain()


def copy_of(deployed):
    with closing(Database(deployed.data_folder())) as database:
        return [list(database.store(address).scan(b"")) for address in deployed.plan.addresses()]


def assert_worker_stops(deployed, working, match, replica=0):
    with pytest.raises(TopicsDamaged, match=match), working(deployed, replica) as worker:
        eventually(worker.has_ended)


def accept(deployed, *drop):
    apply(changes_of(deployed, drop=drop), deployed.cluster, drain_seconds=0)
    vars(deployed).pop("app", None)
    assert not changes_of(deployed).lines()


def shorten(cluster, topic):
    configure(cluster, topic, {"cleanup.policy": "compact,delete"})
    drop_below(cluster, topic, 1)


@pytest.mark.parametrize(
    ("harm", "problem", "total"),
    [(delete, "is missing", 100), (recreate, "has been deleted and created again", 100), (shorten, "has lost", 200)],
)
def test_a_lost_history_stops_workers_and_apply_until_the_loss_is_accepted(deploy, working, harm, problem, total):
    deployed = deploy(BANK)
    pay(deployed, working, 2)
    copy = copy_of(deployed)
    harm(deployed.cluster, f"{deployed.name}.pay")
    for replica in (0, 1):
        assert_worker_stops(deployed, working, f"{deployed.name}.pay {problem}.*--drop pay", replica)
    with pytest.raises(TopicsDamaged, match="--drop pay"):
        apply(changes_of(deployed, drop=["log"]), deployed.cluster)
    assert copy_of(deployed) == copy
    accept(deployed, "pay")
    pay(deployed, working)
    assert deployed.outputs("sums") == [b"<sum>%d</sum>" % n for n in (100, 200, total)]
    assert len(deployed.app.messages("log")) == 3


def test_a_running_worker_stops_for_a_history_that_no_rule_reads_and_a_dry_run_tells(deploy, working):
    deployed = deploy(BANK)
    with pytest.raises(TopicsDamaged, match="--drop log"), working(deployed) as worker:
        recreate(deployed.cluster, f"{deployed.name}.log")
        eventually(worker.has_ended)
    shown = run("planner", "apply", deployed.plan_folder, "--bootstrap", deployed.bootstrap, "--dry-run", status=1)
    assert f"accept that the topic {deployed.name}.log has been deleted and created again" in shown.stdout


def test_a_lost_state_topic_is_named_for_drop_and_the_history_stays(deploy, working):
    deployed = deploy(BANK)
    pay(deployed, working)
    state, inbox = (f"{deployed.name}.main.{kind}" for kind in ("state", "inbox"))
    drop_below(deployed.cluster, inbox, 1)
    delete(deployed.cluster, state)
    assert_worker_stops(deployed, working, f"--drop {state}")
    accept(deployed, state)
    pay(deployed, working)
    assert deployed.outputs("sums") == [b"<sum>100</sum>", b"<sum>200</sum>"]


def test_all_that_a_recreated_inbox_holds_is_processed_once_its_loss_is_accepted(deploy, working):
    deployed = deploy(BANK)
    pay(deployed, working, 2)
    inbox = f"{deployed.name}.main.inbox"
    recreate(deployed.cluster, inbox)
    vars(deployed).pop("app")
    for _ in range(3):
        deployed.app.send("pay", PAYMENT)
    assert_worker_stops(deployed, working, f"--drop {inbox}")
    accept(deployed, inbox)
    pay(deployed, working)
    assert deployed.outputs("sums") == [b"<sum>%d00</sum>" % n for n in range(1, 7)]


def test_unprocessed_and_undelivered_records_are_missed(deploy, working):
    deployed = deploy(BANK)
    pay(deployed, working, 2)
    deployed.app.send("pay", PAYMENT)
    topics, cluster = Topics(deployed.name), deployed.cluster
    drop_below(cluster, topics.inbox("main"), 3)
    drop_below(cluster, topics.outbox("post"), 1)
    assert_worker_stops(deployed, working, "has lost the unprocessed records.*has lost the undelivered records")
    accept(deployed, "post", topics.inbox("main"))
    with Reader(cluster, "test") as reader:
        assert undelivered_counts(cluster, reader, topics, ["post"]) == {"post": 1}


def test_a_deployment_made_anew_does_not_take_the_place_of_the_last_copy(deploy, working):
    deployed = deploy(BANK)
    pay(deployed, working)
    copy, record = copy_of(deployed), Topics(deployed.name).deployment
    delete(deployed.cluster, record)
    with pytest.raises(TopicsDamaged, match=f"--drop {record}"):
        changes_of(deployed)
    accept(deployed, record)
    assert_worker_stops(deployed, working, "holds the messages of an earlier deployment")
    assert copy_of(deployed) == copy
    pay(deployed, working, replica=1)
    assert deployed.outputs("sums") == [b"<sum>100</sum>", b"<sum>200</sum>"]


def test_a_broker_loses_the_ends_of_its_logs(can_run_kafka, tmp_path, working):
    """One application loses the end of its history, and the others that of their state, input and rows."""
    with Broker(tmp_path / "broker") as broker, ExitStack() as stack:
        history, state, fed = (stack.enter_context(Deployed(BANK, tmp_path / n, broker.bootstrap)) for n in "abc")
        configure(fed.cluster, f"{fed.name}.pay.in", {"cleanup.policy": "compact"})  # Which no worker can trim.
        paid = "create relation Paid(id as xs:string := qs:id()) from pay;"
        rows, sizes = stack.enter_context(Deployed(BANK + paid, tmp_path / "d", broker.bootstrap)), {}
        for deployed, topic in ((history, "pay"), (state, "main.state"), (fed, "pay.in"), (rows, "demaq.rows")):
            (log,) = (tmp_path / "broker" / "topics" / f"{deployed.name}.{topic}-0").glob("*.log")
            with working(deployed):
                for _ in range(3):
                    deployed.produce("pay", [PAYMENT], key=b"k")
                    deployed.app.drain()
                    sizes.setdefault(log, log.stat().st_size)
        stack.close()
        broker.stop()
        for log, size in sizes.items():
            os.truncate(log, size)
            for file in (*log.parent.glob("*.snapshot"), *log.parent.glob("*index")):
                file.unlink()
        for file in (*log.parent.parent.glob("*-checkpoint"), log.parent.with_name(".kafka_cleanshutdown")):
            file.unlink()
        broker.start()
        problems = ("pay has lost the records from", "state has lost the newest", "rows has lost the records from")
        for deployed, problem in zip((history, state, rows), problems, strict=True):
            assert_worker_stops(deployed, working, problem, replica=1)
            with pytest.raises(TopicsDamaged, match=problem):
                apply(changes_of(deployed), deployed.cluster)
        with demaq.connect(rows.plan_folder, broker.bootstrap) as app, pytest.raises(TopicsDamaged, match=problems[2]):
            app.rows("Paid", stale=True)
        fed.produce("pay", [PAYMENT], key=b"k")
        with working(fed), demaq.connect(fed.plan_folder, broker.bootstrap) as app:
            app.drain()
            assert ["has lost its newest records" in error.xml for error in app.messages("errors")] == [True]
        assert fed.outputs("sums") == [b"<sum>%d00</sum>" % n for n in range(1, 5)]
