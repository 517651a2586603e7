"""Each fault strikes the ledger under load, makes sure that it has hit, and leaves the processes running again."""

import resource
import shutil
import subprocess
import sys
import time

from confluent_kafka import Producer, TopicCollection

from planner.topics.admin import configure_topics
from topology.kafka.reading import Reader

_EAGER = {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}
_DELETE = """
import sys
from confluent_kafka.admin import AdminClient
admin = AdminClient({"bootstrap.servers": sys.argv[1], "log_level": 0})
error = admin.delete_consumer_groups([sys.argv[2]])[sys.argv[2]].exception()
sys.exit(error is not None and "NOT_FOUND" not in error.args[0].name())
"""
"""In a process of its own, which librdkafka aborts if the connection to the group's coordinator has just dropped."""


def kill_a_worker(ledger):
    """Its peer takes over."""
    worker = _busy_worker(ledger)
    ledger.time_takeover("kill -9", worker.kill)
    worker.start()


def kill_and_restart_a_worker(ledger):
    """Of any group, whatever it is doing. It is back before its group has missed it."""
    worker = ledger.random.choice([process for process in ledger.fleet.processes if process.data and process.is_wanted])
    worker.kill()
    worker.start()


def kill_the_gateway(ledger):
    delivered = len(ledger.partner.receipts)
    ledger.until(lambda: len(ledger.partner.receipts) > delivered)
    ledger.fleet.gateway.kill()
    ledger.fleet.gateway.start()


def pause_a_worker(ledger):
    """Past its group's timeout, so that it wakes up as a zombie."""
    worker = _busy_worker(ledger)
    ledger.time_takeover("SIGSTOP", worker.pause)
    worker.resume()


def kill_the_home(ledger):
    """Its disk is lost too, so the relations and views come back from their topic."""
    worker = ledger.home_worker()
    worker.kill()
    worker.wipe()
    worker.start()
    ledger.home_worker()


def pause_the_home(ledger):
    """Until a peer has taken it over, so that it wakes up as a zombie."""
    group = ledger.deployed.plan.home.group
    if len(ledger.fleet.workers[group]) == 1:
        ledger.fleet.add_worker(group)
    worker = ledger.home_worker()
    worker.pause()
    ledger.home_worker(besides=worker)
    worker.resume()


def let_a_worker_leave_and_join(ledger):
    worker = _busy_worker(ledger)
    ledger.time_takeover("SIGTERM", worker.stop)
    assert worker.child.process.returncode == 0, worker.output
    worker.start()


def delete_a_data_folder(ledger):
    worker = _busy_worker(ledger)
    worker.stop()
    worker.wipe()
    worker.start()


def put_back_a_stale_data_folder(ledger):
    worker = _busy_worker(ledger)
    worker.pause()
    backup = shutil.copytree(worker.data, worker.data.with_name("backup"))
    worker.resume()
    ledger.await_recovery()
    worker.stop()
    worker.wipe()
    backup.rename(worker.data)
    worker.start()


def rebalance_during_a_restore(ledger):
    """A stranger's open transaction keeps the restores from ending until the tasks have been moved."""
    leaver = _busy_worker(ledger)
    stayer = next(worker for worker in ledger.workers if worker is not leaver)
    stranger = Producer({"bootstrap.servers": ledger.cluster.bootstrap, "transactional.id": ledger.deployed.name})
    stranger.init_transactions(60)
    stranger.begin_transaction()
    for number in range(ledger.accounts.partitions):
        stranger.produce(ledger.topics.state(ledger.accounts.name), b"aborted", b"stranger", number)
    stranger.flush()
    leaver.stop()
    seen = len(stayer.output)
    ledger.until(lambda: "is restoring" in stayer.output[seen:] or stayer.output.rstrip().endswith("is restoring"))
    leaver.start()
    ledger.until(lambda: "is restoring" in leaver.output)
    stranger.abort_transaction(60)


def restore_after_compaction(ledger):
    balances = ledger.topics.history("balances")
    topics = [
        balances,
        ledger.topics.rows,
        ledger.topics.state(ledger.accounts.name),
        *map(ledger.topics.history, ("advices", "transfers")),
    ]
    worker, partition = _busy_worker(ledger), (balances, 0)
    end = ledger.cluster.stable_ends([partition])[partition]
    with Reader(ledger.cluster, "chaos") as reader:

        def newest_records():
            return sum(map(len, reader.between({partition: max(0, end - 5000)}, {partition: end})))

        settings = {
            topic: {name: usual[name] for name in _EAGER}
            for topic, usual in ledger.cluster.topic_settings(topics).items()
        }
        before = newest_records()
        configure_topics(ledger.cluster, dict.fromkeys(topics, _EAGER))
        ledger.until(lambda: newest_records() < before)
        configure_topics(ledger.cluster, settings)
    worker.stop()
    worker.wipe()
    worker.start()


def lose_the_group_offsets(ledger):
    workers, group = ledger.workers, ledger.topics.consumer_group(ledger.accounts.name)
    ledger.await_balance()
    for worker in workers:
        worker.stop()

    ledger.until(
        lambda: subprocess.run([sys.executable, "-c", _DELETE, ledger.cluster.bootstrap, group]).returncode == 0
    )
    for worker in workers:
        worker.start()


def fill_a_disk(ledger):
    """No file of the worker can grow beyond a size that only its log stays below."""
    worker = _busy_worker(ledger)
    worker.is_wanted, size = False, worker.log.stat().st_size + 20_000
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (size, size))
    ledger.until(lambda: not worker.child.is_running)
    assert "cannot write to the data folder" in worker.output and "Traceback" not in worker.output, worker.output
    worker.kill()
    worker.start()


def send_poison(ledger):
    for _ in range(12):
        ledger.load.poison()
    ledger.traffic.poisons += 1
    ledger.load.write((ledger.topics.inbox(ledger.accounts.name), 0), b"<written-by-a-stranger/>")


def kill_the_leader(ledger):
    """Of an inbox partition. That broker leads a third of all else too, and coordinates some transactions."""
    inbox = ledger.topics.inbox(ledger.accounts.name)

    def partitions():
        with ledger.cluster.explaining("find the leaders"):
            answer = ledger.cluster.admin.describe_topics(TopicCollection([inbox]), request_timeout=5)[inbox]
            return answer.result().partitions

    ledger.await_balance()
    leader = ledger.random.choice(ledger.until(partitions)).leader.id
    broker = next(broker for broker in ledger.brokers if broker.settings["node.id"] == leader)
    ledger.time_takeover("kill -9 of a broker", broker.kill)
    broker.start()
    ledger.until(lambda: all(len(partition.isr) == len(ledger.brokers) for partition in partitions()))


def _busy_worker(ledger):
    ledger.await_balance()
    time.sleep(ledger.random.random() / 2)
    return ledger.random.choice(ledger.workers)


FAULTS = (
    kill_a_worker,
    kill_and_restart_a_worker,
    kill_the_gateway,
    kill_the_home,
    pause_the_home,
    pause_a_worker,
    let_a_worker_leave_and_join,
    delete_a_data_folder,
    put_back_a_stale_data_folder,
    rebalance_during_a_restore,
    restore_after_compaction,
    lose_the_group_offsets,
    fill_a_disk,
    send_poison,
    kill_the_leader,
)
