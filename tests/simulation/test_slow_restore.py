"""A deleted message does not come back, although its tombstone goes while a restore reads."""

from contextlib import closing
from random import Random

import pytest

from tests.simulation.kafka import Client, Kafka
from topology.formats.deployment import TombstoneLife
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.records import Record, history_key
from topology.formats.rows import RowKind
from topology.formats.state import unordered
from topology.kafka.connection import ClusterError
from topology.kafka.deployment import Deployment
from topology.kafka.tombstones import replay
from topology.model.checking import load_application
from topology.plans.plan import single_task_plan
from topology.units import DAY
from workers.engine.context import TaskContext
from workers.kafka.changelog_reader import ChangelogReader
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.worker_context import WorkerContext
from workers.store.database import Database

APP = """
create queue in kind incoming mode persistent;
create rule clear for in if (/clear) then delete message qs:queue("in") else ();
"""
TASK, HISTORY = Address("main", 0), ("app.in", 0)
KEPT = list(range(2, 200))


class Scene:
    """A history whose first message is deleted at its end. Kafka drops both when the `slow_pass` has read the first."""

    def __init__(self, folder, database, life, slow_pass):
        (folder / "app.dq").write_text(APP)
        application = load_application(folder / "app.dq")
        context = TaskContext(application, single_task_plan(application), None)
        self.now, self._passes_left = DAY, slow_pass
        self.kafka = Kafka(lambda: self.now, {})
        self.client = Client(self.kafka, "reader", Random(1), lambda _: None)
        messages = [Message(f"{n:x}", "in", b"<m/>", {"correlation": ""}, {}, "", 0, seqno=n) for n in (1, *KEPT)]
        for message in messages:
            self.kafka.append(Record(*HISTORY, history_key(message), context.codec.encode(message)))
        self.kafka.append(Record(*HISTORY, history_key(messages[0]), None))
        deployment = Deployment(2, context.plan, "", "incarnation")
        self.worker = WorkerContext(
            deployment, "main", context, context, database, clock=lambda: self.now, tombstones=lambda: life
        )

        self.ends, self.positions = self.client.ends, self.client.positions

    def between(self, starts, ends):
        self._passes_left -= 1
        for number, batch in enumerate(self.client.between(dict.fromkeys(ends, 0) | starts, ends)):
            yield batch
            for _ in range(2) if number == self._passes_left == 0 else ():
                self.kafka.logs[HISTORY].compact(self.now)
                self.now += 8 * DAY

    def restore(self):
        ends = self.ends(self.worker.changelog(TASK))
        store = CheckpointedStore(self.worker, TASK, ends)
        list(ChangelogReader(self.worker, store, self, 0).read_to(ends))
        return [unordered(key) for key, _ in store.rows.scan(RowKind.MESSAGE)]


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "data")) as opened:
        yield opened


@pytest.mark.parametrize("slow_pass", [1, 2])
def test_with_short_lived_tombstones_a_restore_and_a_replay_may_take_any_time(tmp_path, database, slow_pass):
    life = TombstoneLife(15)
    assert Scene(tmp_path, database, life, slow_pass).restore() == KEPT
    scene = Scene(tmp_path, database, life, slow_pass)
    held = {record.key: record for record in replay(scene, scene, [HISTORY], life)}
    assert [record.offset + 1 for record in held.values() if record.value] == KEPT


def test_any_other_restore_that_outlasts_them_starts_over(tmp_path, database):
    scene = Scene(tmp_path, database, TombstoneLife(), slow_pass=1)
    with pytest.raises(ClusterError, match="too far behind"):
        scene.restore()
    assert scene.restore() == KEPT
