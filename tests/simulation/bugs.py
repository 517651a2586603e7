"""Mistakes to plant in the production code. A checker that misses one of them proves too little."""

from unittest.mock import patch

from tests.simulation import machines
from tests.simulation.kafka import Entry
from workers.engine.components.forwarder import Forwarder
from workers.engine.components.pending import PendingQueue
from workers.kafka import checkpointed_store
from workers.kafka.changelogged_task import ChangeloggedTask
from workers.kafka.partition_group import PartitionGroup
from workers.store.history import History


def in_a_second_transaction(is_late, commit=ChangeloggedTask.commit):
    """The records for which `is_late(task, record)` holds follow the rest of their transaction."""

    def commit_apart(self):
        whole = self._producer.commit

        def apart(records, tracked):
            ends = {}
            for late in (False, True):
                if part := [record for record in records if is_late(self, record) == late]:
                    ends |= whole(part, tracked)
            return ends

        with patch.object(self._producer, "commit", apart):
            return commit(self)

    return patch.object(ChangeloggedTask, "commit", commit_apart)


def is_hop(task, record):
    return record.topic in task._inboxes.values()


def _store_before_log(self, effects, records=ChangeloggedTask._records):
    self._store.save(None)
    return records(self, effects)


def _fence_after_restoring(worker, address, metadata, producer, source, restore=machines.restore):
    fence, producer.fence = producer.fence, lambda: None
    task = yield from restore(worker, address, metadata, producer, source)
    fence()
    return task


def _round_without_the_inbox(self, begin=PartitionGroup._begin_round):
    begin(self)
    del self._round[self._inbox]


def _last_hop_first(self, effects, flush=Forwarder.flush):
    effects.hops.reverse()
    flush(self, effects)


def _restore_only_the_messages(self, message, put=History.put):
    put(self, message) if message.queue != "credits" else self._write(message)


BUGS = {
    "store-before-log": patch.object(ChangeloggedTask, "_records", _store_before_log),
    "state-apart": in_a_second_transaction(lambda task, record: record.topic == task._state_topic),
    "hops-apart": in_a_second_transaction(is_hop),
    "late-fence": patch.object(machines, "restore", _fence_after_restoring),
    "read-uncommitted": patch.object(Entry, "is_committed", True),
    "trust-old-stores": patch.object(checkpointed_store, "is_outdated", lambda *_: False),
    "unsaved-pending-queue": patch.object(PendingQueue, "flush", lambda self, effects: None),
    "no-going-ahead": patch.object(PendingQueue, "prepend", PendingQueue.append),
    "input-overtakes": patch.object(PartitionGroup, "_begin_round", _round_without_the_inbox),
    "reversed-hops": patch.object(Forwarder, "flush", _last_hop_first),
    "unindexed-restore": patch.object(History, "put", _restore_only_the_messages),
}
