"""Each fault strikes a site under load, makes sure that it has hit, and leaves the processes running again."""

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


def kill_a_worker(site):
    """Its peer takes over."""
    worker = _busy_worker(site)
    site.time_takeover("kill -9", worker.kill)
    worker.start()


def kill_and_restart_a_worker(site):
    """Of any group, whatever it is doing. It is back before its group has missed it."""
    worker = site.random.choice([process for process in site.fleet.processes if process.data and process.is_wanted])
    worker.kill()
    worker.start()


def kill_the_gateway(site):
    delivered = len(site.partner.receipts)
    site.until(lambda: len(site.partner.receipts) > delivered)
    site.fleet.gateway.kill()
    site.fleet.gateway.start()


def pause_a_worker(site):
    """Past its group's timeout, so that it wakes up as a zombie."""
    worker = _busy_worker(site)
    site.time_takeover("SIGSTOP", worker.pause)
    worker.resume()


def let_a_worker_leave_and_join(site):
    worker = _busy_worker(site)
    site.time_takeover("SIGTERM", worker.stop)
    assert worker.child.process.returncode == 0, worker.output
    worker.start()


def delete_a_data_folder(site):
    worker = _busy_worker(site)
    worker.stop()
    worker.wipe()
    worker.start()


def put_back_a_stale_data_folder(site):
    worker = _busy_worker(site)
    worker.pause()
    backup = shutil.copytree(worker.data, worker.data.with_name("backup"))
    worker.resume()
    site.await_recovery()
    worker.stop()
    worker.wipe()
    backup.rename(worker.data)
    worker.start()


def rebalance_during_a_restore(site):
    """A stranger's open transaction keeps the restores from ending until the tasks have been moved."""
    leaver = _busy_worker(site)
    stayer = next(worker for worker in site.workers if worker is not leaver)
    stranger = Producer({"bootstrap.servers": site.cluster.bootstrap, "transactional.id": site.deployed.name})
    stranger.init_transactions(60)
    stranger.begin_transaction()
    for number in range(site.accounts.partitions):
        stranger.produce(site.topics.state(site.accounts.name), b"aborted", b"stranger", number)
    stranger.flush()
    leaver.stop()
    seen = len(stayer.output)
    site.until(lambda: "is restoring" in stayer.output[seen:] or stayer.output.rstrip().endswith("is restoring"))
    leaver.start()
    site.until(lambda: "is restoring" in leaver.output)
    stranger.abort_transaction(60)


def restore_after_compaction(site):
    balances = site.topics.history("balances")
    topics = [balances, site.topics.state(site.accounts.name), *map(site.topics.history, ("advices", "transfers"))]
    worker, partition = _busy_worker(site), (balances, 0)
    end = site.cluster.stable_ends([partition])[partition]
    with Reader(site.cluster, "chaos") as reader:

        def newest_records():
            return sum(map(len, reader.between({partition: max(0, end - 5000)}, {partition: end})))

        settings = {
            topic: {name: usual[name] for name in _EAGER}
            for topic, usual in site.cluster.topic_settings(topics).items()
        }
        before = newest_records()
        configure_topics(site.cluster, dict.fromkeys(topics, _EAGER))
        site.until(lambda: newest_records() < before)
        configure_topics(site.cluster, settings)
    worker.stop()
    worker.wipe()
    worker.start()


def lose_the_group_offsets(site):
    workers, group = site.workers, site.topics.consumer_group(site.accounts.name)
    site.await_balance()
    for worker in workers:
        worker.stop()

    site.until(lambda: subprocess.run([sys.executable, "-c", _DELETE, site.cluster.bootstrap, group]).returncode == 0)
    for worker in workers:
        worker.start()


def fill_a_disk(site):
    """No file of the worker can grow beyond a size that only its log stays below."""
    worker = _busy_worker(site)
    worker.is_wanted, size = False, worker.log.stat().st_size + 20_000
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (size, size))
    site.until(lambda: not worker.child.is_running)
    assert "cannot write to the data folder" in worker.output and "Traceback" not in worker.output, worker.output
    worker.kill()
    worker.start()


def send_poison(site):
    for _ in range(12):
        site.load.poison()
    site.traffic.poisons += 1
    site.load.write((site.topics.inbox(site.accounts.name), 0), b"<written-by-a-stranger/>")


def kill_the_leader(site):
    """Of an inbox partition. That broker leads a third of all else too, and coordinates some transactions."""
    inbox = site.topics.inbox(site.accounts.name)

    def partitions():
        with site.cluster.explaining("find the leaders"):
            answer = site.cluster.admin.describe_topics(TopicCollection([inbox]), request_timeout=5)[inbox]
            return answer.result().partitions

    site.await_balance()
    leader = site.random.choice(site.until(partitions)).leader.id
    broker = next(broker for broker in site.brokers if broker.settings["node.id"] == leader)
    site.time_takeover("kill -9 of a broker", broker.kill)
    broker.start()
    site.until(lambda: all(len(partition.isr) == len(site.brokers) for partition in partitions()))


def _busy_worker(site):
    site.await_balance()
    time.sleep(site.random.random() / 2)
    return site.random.choice(site.workers)


FAULTS = (
    kill_a_worker,
    kill_and_restart_a_worker,
    kill_the_gateway,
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
