"""Mistakes to plant in the home, in its changelog and in the replicas, by the check that has to find each."""

from unittest.mock import patch

from msgspec.structs import replace

from tests.simulation.bugs import in_a_second_transaction
from topology.formats.deployment import TombstoneLife
from topology.formats.tables import Version
from workers.engine.views.coordinator import StepCoordinator
from workers.engine.views.feeds import Feeds
from workers.engine.views.home import Home
from workers.kafka.replica import Published, Replica
from workers.tables import snapshot
from workers.tables.store import TableStore


def _publish_each_poll(self, records, position, take=Replica.take):
    take(self, records, position)
    if self.published:
        self._publish(self.published.reached, 0)


def _keep_the_first_horizon(self, look=Replica._look_at_end):
    if self._horizon is None:
        self._horizon = getattr(self, "first_horizon", None)
    end = look(self)
    self.first_horizon = self._horizon
    return end


def _serve_while_loading(self, look=Replica._look_at_end):
    self._horizon = 0 if self.published is None else self._horizon
    return look(self)


def _step_by_portion(self, changes, trigger, send=StepCoordinator._send_step):
    for relation, seqno, portion, rows in changes:
        for number, part in enumerate([None] if rows is None else [[row] for row in rows]):
            send(self, [(relation, seqno, 100 * portion + number, part)], trigger)


def _observe_everything(self, batch, apply=Home.apply_batch):
    apply(self, replace(batch, observed=None))


def _restore_no_deletion_from_a_view(self, key, value, restore=TableStore.restore):
    if value is not None or not key.startswith(b"Breaches/"):
        restore(self, key, value)


def _version_without_steps(stored, decode=snapshot._decode_version):
    return Version(decode(stored).position)


def _lose_the_limits(self, parts, apply=Home.apply_history):
    apply(self, [replace(part, changes=[rows for rows in part.changes if rows[0] != "Limits"]) for part in parts])


def _look_up_without_the_trigger(self, evaluation):
    evaluation.tables = self.home


BUGS = {
    "whole steps": {
        "publish-each-poll": patch.object(Replica, "take", _publish_each_poll),
        "step-by-row": patch.object(StepCoordinator, "_send_step", _step_by_portion),
        "blind-to-compaction": patch.object(Replica, "_is_intact", lambda *_: True),
        "early-horizon": patch.object(Replica, "_look_at_end", _keep_the_first_horizon),
        "rows-apart": in_a_second_transaction(lambda task, record: record.topic == task._rows_topic),
        "never-rebuilt": patch.object(TombstoneLife, "covers", lambda *_: True),
        "unobserved-removal": patch.object(Home, "apply_batch", _observe_everything),
    },
    "time": {"serve-while-loading": patch.object(Replica, "_look_at_end", _serve_while_loading)},
    "fresh read": {"no-inbox-end": patch.object(Published, "is_fresh", Published.has_read)},
    "view": {"undeleted-view-rows": patch.object(TableStore, "restore", _restore_no_deletion_from_a_view)},
    "one order": {"uncounted-steps": patch.object(snapshot, "_decode_version", _version_without_steps)},
    "exactly once": {"lost-steps": patch.object(Home, "apply_history", _lose_the_limits)},
    "changes": {"no-net-difference": patch.object(Feeds, "_holds", lambda *_: True)},
    "look-up": {"trigger-unseen": patch.object(StepCoordinator, "show_step", _look_up_without_the_trigger)},
}
