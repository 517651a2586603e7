"""How a worker starts, hands over and gives up."""

import pytest
from confluent_kafka import Producer, TopicPartition

import demaq
from tests.support.commands import run
from tests.support.waiting import eventually
from tests.workers.kafka.topics import configure
from topology.plans.topics import Topics
from workers.kafka.watchdog import Stalled
from workers.store.database import StorageError

COUNTER = """
declare option qs:max-rule-seconds "2";
create queue ticks kind incoming mode persistent;
create queue counts kind outgoing mode transient;
create rule count for ticks enqueue message <n>{count(qs:queue("ticks"))}</n> into counts;
"""


def counts(up_to):
    return [b"<n>%d</n>" % number for number in range(1, up_to + 1)]


def inbox_of(deployed):
    return Topics(deployed.name).inbox(deployed.plan.groups[0].name)


def tick(deployed, times):
    deployed.produce("ticks", [b"<tick/>"] * times)
    deployed.app.drain()


def restored_by(worker):
    return sum(thread.restored_records for thread in worker.threads.values())


def test_sigterm_commits_and_hands_over(deploy, working):
    deployed = deploy(COUNTER)
    leaver = deployed.start_worker()
    tick(deployed, 1)
    deployed.produce("ticks", [b"<tick/>"] * 4999)
    leaver.stop()
    assert leaver.process.returncode == 0
    group = Topics(deployed.name).consumer_group(deployed.plan.groups[0].name)
    assert deployed.cluster.admin.describe_consumer_groups([group])[group].result().members == []
    with working(deployed, replica=1):
        deployed.app.drain()
    assert deployed.outputs("counts") == counts(5000)


def test_after_a_crash_only_the_tail_is_replayed(deploy, working):
    deployed = deploy(COUNTER)
    crasher = deployed.start_worker(None, 0, *deployed.short_session)
    tick(deployed, 1000)
    tick(deployed, 1)  # The store is written after the commit, so only now is it sure to hold the thousand.
    crasher.kill()
    with working(deployed, replica=1) as without_disk:
        tick(deployed, 10)
        assert restored_by(without_disk) > 1000
    with working(deployed, replica=0) as with_disk:
        tick(deployed, 1)
        assert 10 < restored_by(with_disk) < 30
    assert deployed.outputs("counts") == counts(1012)


def test_a_second_process_on_a_data_folder_is_told_so(deploy, working):
    deployed = deploy(COUNTER)
    with working(deployed) as first:
        arguments = ("--bootstrap", deployed.bootstrap, "--group", first.group, "--data", deployed.data_folder())
        second = run("demaq", "worker", deployed.plan_folder, *arguments, status=1)
        assert "is in use; each process needs its own" in " ".join(second.stderr.split())
        tick(deployed, 1)
        assert [thread.restarts for thread in first.threads.values()] == [0]


def test_the_folder_of_an_embedded_application_is_left_alone(deploy, working):
    deployed = deploy(COUNTER)
    with demaq.open(deployed.app_file, deployed.data_folder()) as app:
        app.send("ticks", "<only-here/>")
    with pytest.raises(StorageError, match="runs without Kafka"), working(deployed):
        pass
    with demaq.open(deployed.app_file, deployed.data_folder()) as app:
        app.drain()
        assert [message.xml for message in app.messages("ticks")] == ["<only-here/>"]


def test_a_worker_whose_input_is_held_back_says_so_and_ends(deploy, working, caplog):
    deployed = deploy(COUNTER)
    hanging = Producer({"bootstrap.servers": deployed.bootstrap, "transactional.id": deployed.name})
    hanging.init_transactions(60)
    hanging.begin_transaction()
    hanging.produce(inbox_of(deployed), b"never committed")
    hanging.flush()
    with pytest.raises(Stalled, match="no progress"), working(deployed, stall_seconds=1) as worker:
        eventually(worker.has_ended)
    assert "has made no progress" in caplog.text


def test_a_worker_whose_commits_all_fail_says_why_and_ends(deploy, working, caplog):
    deployed = deploy(COUNTER)
    with pytest.raises(Stalled, match="no progress"), working(deployed, stall_seconds=5) as worker:
        configure(deployed.cluster, f"{deployed.name}.ticks", {"max.message.bytes": "1000"})  # It has read its limit.
        deployed.produce("ticks", [b"<tick>%b</tick>" % (b"x" * 2000)])
        eventually(worker.has_ended)
    assert "cannot commit" in caplog.text


def test_an_idle_worker_shows_no_lag_and_trims_its_inbox(deploy, working):
    deployed = deploy(COUNTER)
    inbox, cluster = (inbox_of(deployed), 0), deployed.cluster
    consumer = cluster.consumer(Topics(deployed.name).consumer_group(deployed.plan.groups[0].name))
    with working(deployed):
        deployed.app.send("ticks", "<tick/>")
        eventually(lambda: cluster.starts([inbox]) == {inbox: 1})
        eventually(lambda: consumer.committed([TopicPartition(*inbox)], 30)[0].offset == 1)
    consumer.close()
