"""Mistakes to plant in the production code. A checker that misses one of them proves too little."""

from unittest.mock import patch

from tests.simulation.kafka import Entry
from workers.engine.turns import Turns
from workers.kafka import changelogged_task as replicated
from workers.kafka.changelogged_task import ChangeloggedTask
from workers.kafka.feed import Feed
from workers.store.history import History
from workers.store.state import PendingQueue


def in_a_second_transaction(is_late, commit=ChangeloggedTask.commit):
    """The records for which `is_late(replica, record)` holds follow the rest of their transaction."""

    def commit_apart(self):
        whole = self._log.commit

        def apart(records, tracked):
            ends = {}
            for late in (False, True):
                if part := [record for record in records if is_late(self, record) == late]:
                    ends |= whole(part, tracked)
            return ends

        with patch.object(self._log, "commit", apart):
            return commit(self)

    return patch.object(ChangeloggedTask, "commit", commit_apart)


def is_hop(replica, record):
    return record.topic in replica._inboxes.values()


def _store_before_log(self, effects, records=ChangeloggedTask._records):
    self._write_store()
    return records(self, effects)


def _fence_after_restoring(self, restore=ChangeloggedTask.restore):
    fence, self._log.fence = self._log.fence, lambda: None
    yield from restore(self)
    fence()


def _round_without_the_inbox(self, begin=Feed._begin_round):
    begin(self)
    del self._round[self._inbox]


def _last_hop_first(self, address, message):
    self.output.hops.insert(0, (address, message))


def _restore_only_the_messages(self, message, put=History.put):
    put(self, message) if message.queue != "credits" else self._write(message)


BUGS = {
    "store-before-log": patch.object(ChangeloggedTask, "_records", _store_before_log),
    "state-apart": in_a_second_transaction(lambda replica, record: record.topic == replica._state_topic),
    "hops-apart": in_a_second_transaction(is_hop),
    "late-fence": patch.object(ChangeloggedTask, "restore", _fence_after_restoring),
    "read-uncommitted": patch.object(Entry, "is_committed", True),
    "trust-old-stores": patch.object(replicated, "TOMBSTONE_SECONDS", 10**9),
    "unsaved-line": patch.object(PendingQueue, "save", lambda self: None),
    "no-going-ahead": patch.object(PendingQueue, "jump", PendingQueue.join),
    "foreign-overtakes": patch.object(Feed, "_begin_round", _round_without_the_inbox),
    "reversed-hops": patch.object(Turns, "hop", _last_hop_first),
    "unindexed-restore": patch.object(History, "put", _restore_only_the_messages),
}
