"""Mistakes to plant in the code that the market's parts use. Most show only after a crash."""

from dataclasses import replace as replaced
from unittest.mock import patch

from msgspec.structs import replace

from tests.simulation.bugs import in_a_second_transaction, is_hop
from topology.formats.codec import ANY_LAYOUT
from topology.formats.commands import DestroyQueue, Enqueue, ForgetRetries, LeaveSlices, MirrorBatch, command_in
from topology.formats.state import StateKind
from topology.messages import copies
from workers.engine.components.mirrors import MirrorPublisher
from workers.engine.components.pending import PendingQueue
from workers.engine.task import Task
from workers.kafka.changelog_reader import ChangelogReader
from workers.store.history import History
from workers.store.retry_view import RetryView


def _changed_effects(change, take=Task.take_effects):
    return patch.object(Task, "take_effects", lambda self: change(take(self)))


def _kept_off_the_log(kind):
    """Rows of this kind reach the task's store, but not its state topic."""

    def change(effects):
        return replaced(effects, state={key: value for key, value in effects.state.items() if not key.startswith(kind)})

    return _changed_effects(change)


def _apart(kind):
    """Hops with this kind of command follow the rest of their transaction."""
    return in_a_second_transaction(
        lambda task, record: is_hop(task, record) and isinstance(ANY_LAYOUT.command(record.value), kind)
    )


def _news_last(effects):
    return replaced(effects, hops=sorted(effects.hops, key=lambda hop: isinstance(command_in(hop[1]), MirrorBatch)))


def _nothing_told_yet(self, context, address, progress, start=MirrorPublisher.__init__):
    start(self, context, address, progress)
    self._published_up_to = 0


def _copy_with_its_own_time(message, queue, copy=copies.copy_for):
    return replace(copy(message, queue), time=0)


def _restore_into_all_slices(self, message, put=History.put):
    put(self, replace(message, cut_from=()))


def _save_without_slices(self, effects, flush=PendingQueue.flush):
    for entry in self._unsaved.values():
        if isinstance(entry.command, Enqueue):
            entry.command = replace(entry.command, package=None)
    flush(self, effects)


def _restore_no_removal(self, record, apply=ChangelogReader._apply):
    if record.value is not None or record.topic == self._worker.state_topic:
        apply(self, record)


def _unlogged_removals(effects):
    return replaced(effects, history=[(message, value) for message, value in effects.history if value is not None])


BUGS = {
    "broadcasts": {
        "mirrors-last": _changed_effects(_news_last),
        "mirrors-told-again": patch.object(MirrorPublisher, "__init__", _nothing_told_yet),
    },
    "copies": {
        "departures-apart": _apart(LeaveSlices),
        "copy-with-its-own-time": patch.object(copies, "copy_for", _copy_with_its_own_time),
        "restore-into-all-slices": patch.object(History, "put", _restore_into_all_slices),
    },
    "packages": {
        "saved-without-slices": patch.object(PendingQueue, "flush", _save_without_slices),
        "parts-apart": _apart(Enqueue),
        "unlogged-removals": _changed_effects(_unlogged_removals),
    },
    "dynamic-queues": {
        "unlogged-queues": _kept_off_the_log(StateKind.DYNAMIC_QUEUE),
        "destructions-apart": _apart(DestroyQueue),
        "restore-no-removal": patch.object(ChangelogReader, "_apply", _restore_no_removal),
    },
    "retries": {
        "unlogged-retry-marks": _kept_off_the_log(StateKind.RETRIED),
        "unmarking-apart": _apart(ForgetRetries),
        "retry-sees-today": patch.object(RetryView, "slice", lambda self, *slice: self._history.slice(*slice)),
        "no-redelivery": _changed_effects(lambda effects: replaced(effects, redelivered=[])),
    },
}
"""By the part whose checker must find them."""
