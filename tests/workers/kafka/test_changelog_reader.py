"""A changelog reader on a real broker, beside the worker that runs its task."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from confluent_kafka import Producer

from tests.support import plain_clients
from tests.support.waiting import eventually
from topology.formats.plan import Address
from topology.formats.rows import RowKind
from topology.formats.state import StateKind
from topology.kafka.deployment import require_deployment
from topology.plans.folder import PlanFolder
from topology.units import MEBIBYTE
from workers.engine.context import TaskContext
from workers.kafka.changelog_reader import ChangelogReader
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.clients import RestoreConsumer
from workers.kafka.worker_context import WorkerContext
from workers.store.database import Database

APP = """
create queue ticks kind incoming mode persistent;
create queue latest kind basic mode persistent;
create queue clock kind echo mode transient response counts;
create queue counts kind outgoing mode transient;
create slicing recent queue latest value "all" require count(qs:history()) eq 3;
create rule count for ticks (
  enqueue message <n>{count(qs:queue("ticks"))}/{count(qs:slice("all", "recent"))}</n> into counts,
  enqueue message . into latest,
  enqueue message . into clock with delay value xs:dayTimeDuration("P1D")
);
"""
TASK = Address("main", 0)


class Follower:
    def __init__(self, worker, consumer, max_bytes):
        self.worker, self.consumer = worker, consumer
        store = CheckpointedStore(worker, TASK, consumer.ends(worker.changelog(TASK)))
        self.reader = ChangelogReader(worker, store, consumer, max_bytes)

    def sizes(self):
        """The numbers of messages and of timers on the disk."""
        rows = self.worker.database.store(TASK)
        return tuple(len(list(rows.scan(prefix))) for prefix in (RowKind.MESSAGE, RowKind.STATE + StateKind.TIMER))

    def has_reached(self, timers):
        self.reader.poll(0.05)
        return self.reader.last_transaction is not None and self.reader.last_transaction.timers == timers


@contextmanager
def following(deployed, max_bytes=64 * MEBIBYTE):
    """Reads into the data folder of the second worker."""
    context = TaskContext(PlanFolder(deployed.plan_folder).host_program(TASK.group), deployed.plan, None)
    deployment = require_deployment(deployed.cluster, deployed.plan)
    with (
        closing(Database(deployed.data_folder(replica=1))) as database,
        RestoreConsumer(deployed.cluster, deployment.topics.reader_group, follows=True) as consumer,
    ):
        yield Follower(WorkerContext(deployment, TASK.group, context, context, database), consumer, max_bytes)


def counts(up_to):
    return [b"<n>%d/%d</n>" % (number, min(3, number - 1)) for number in range(1, up_to + 1)]


def test_a_reader_follows_a_live_task_by_whole_transactions_and_never_fences_it(deploy, working):
    deployed, committed, shown = deploy(APP), {0: (0, 0)}, set()
    has_seen_enough = threading.Event()

    def note_commit(_, effects):
        messages, timers = committed[max(committed)]
        messages += sum(1 if value else -1 for _, value in effects.history)
        timers += sum(key.startswith(StateKind.TIMER) for key in effects.state)
        if effects.admitted:
            committed[effects.admitted[-1].seqno] = (messages, timers)

    def send():
        producer, sent = Producer({"bootstrap.servers": deployed.bootstrap, "enable.idempotence": True}), 0
        while not has_seen_enough.wait(0.005):
            producer.produce(f"{deployed.name}.ticks.in", b"<tick/>", partition=0)
            sent += 1
        assert producer.flush(60) == 0
        return sent

    def look():
        follower.reader.poll(0.05)
        last = follower.reader.last_transaction
        shown.add((last.seqno if last else 0, follower.sizes()))
        return len(shown) > 30

    with working(deployed, observers=[note_commit]) as worker, following(deployed) as follower:
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                eventually(look)
            finally:
                has_seen_enough.set()
        eventually(lambda: follower.has_reached(sending.result()))
        assert [thread.restarts for thread in worker.threads.values()] == [0]
    assert shown <= set(committed.items())

    with working(deployed, replica=1) as successor:
        deployed.produce("ticks", [b"<tick/>"])
        deployed.app.drain()
        assert sum(thread.restored_records for thread in successor.threads.values()) < 5
    assert deployed.outputs("counts") == counts(sending.result() + 1)


def test_a_reader_passes_aborted_and_stray_records_and_waits_for_an_open_transaction(deploy, working):
    deployed = deploy(APP)
    history = f"{deployed.name}.ticks"
    stranger = Producer({"bootstrap.servers": deployed.bootstrap, "transactional.id": deployed.name})
    stranger.init_transactions(60)
    with working(deployed), following(deployed) as follower:
        deployed.produce("ticks", [b"<tick/>"] * 5)
        eventually(lambda: follower.has_reached(5))
        (first, *_) = plain_clients.consume(deployed.bootstrap, history)
        stranger.begin_transaction()
        stranger.produce(history, None, first.key(), 0)
        stranger.flush()
        plain_clients.produce(deployed.bootstrap, history, [b"<m/>"], key=b"stranger")
        deployed.produce("ticks", [b"<tick/>"])
        deployed.app.drain()
        assert all(follower.has_reached(5) for _ in range(10)) and follower.sizes() == (5 + 3, 5)
        stranger.abort_transaction(60)
        eventually(lambda: follower.has_reached(6))
        assert follower.sizes() == (6 + 3, 6)


def test_a_large_backlog_is_written_in_parts_that_count_as_no_transaction(deploy, working):
    deployed = deploy(APP)
    with working(deployed):
        deployed.produce("ticks", [b"<tick/>"] * 1500)
        deployed.app.drain()
    with following(deployed, max_bytes=10_000) as follower:
        reader, ends = follower.reader, follower.consumer.ends(follower.worker.changelog(TASK))
        steps = [(reader.last_transaction, follower.sizes()) for step in reader.read_to(ends) if step.records]
        assert len({sizes for _, sizes in steps}) > 1 and not any(last for last, _ in steps)
        assert reader.last_transaction.timers == 1500 and follower.sizes() == (1500 + 3, 1500)
