"""A task drives its components through one interface, and stops at a command that it does not know."""

import time

import pytest

from topology.formats.rows import RowKind
from topology.formats.state import ordered
from topology.formats.versions import LaterFormat
from topology.units import SECOND
from workers.engine.components.base import Component
from workers.engine.task import TRANSACTION_BYTES

SOURCE = """
    create queue in kind incoming mode transient;
    create queue out kind basic mode persistent;
    create rule pass for in enqueue message . into out;
"""


class Alarm(Component):
    """Writes one row when it is due, and notes what each transaction has appended."""

    def __init__(self, state, due):
        self.next_due = due
        self.appended = []
        self._state = state

    def punctuate(self, now):
        self._state.set(b"z", b"rang")
        self.next_due = None

    def flush(self, effects):
        self.appended.append([message.body for message, _ in effects.history])


def only_task(place):
    (embedded,) = place.runtime._tasks.values()
    return embedded


def with_alarm(place, due):
    task = only_task(place).task
    alarm = Alarm(task._state, due)
    task._components = (alarm, *task._components)
    return task, alarm


def test_a_further_component_is_punctuated_when_it_is_due_and_its_writes_are_effects(in_folder):
    place = in_folder(SOURCE)
    due = place.runtime.now() + 3600 * SECOND
    task, _ = with_alarm(place, due)
    task.punctuate()
    assert (task.next_due, task.has_effects) == (due, False)
    place.runtime.advance(3600)
    task.punctuate()
    assert (task.next_due, task.has_effects) == (None, True)
    assert list(task.take_effects().state) == [b"z", b"p"]


def test_it_is_flushed_once_a_transaction_with_the_changes_to_the_history(in_folder):
    place = in_folder(SOURCE)
    task, alarm = with_alarm(place, None)
    for body in (b"<a/>", b"<b/>"):
        task.enqueue(place.client.validate("in", body), task.address)
    assert task.work(time.perf_counter() + 60, TRANSACTION_BYTES)
    task.take_effects()
    assert alarm.appended == [[b"<a/>", b"<b/>"]]


def test_an_unknown_command_stops_the_task_and_stays_in_the_inbox(in_folder):
    place = in_folder(SOURCE)
    runtime = place.runtime
    runtime.submit([place.client.validate("in", b"<a/>")])
    unknown = runtime.context.codec.encode([99, "operand"])
    only_task(place).store.overlay[RowKind.INBOX + ordered(1)] = unknown
    runtime.submit([])
    place.change(SOURCE)
    with pytest.raises(LaterFormat, match="unknown command"):
        place.runtime.drain()
    assert place.runtime.backlog == 2 and place.xml("out") == []
    assert only_task(place).store.get(RowKind.INBOX + ordered(1)) == unknown
