"""Runs tasks in memory with no faults, and compares the results of two runs."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

from lxml import etree

from tests.simulation.callers.programs import INCOMING, REPLIES
from tests.simulation.disk import Disk, Rows
from tests.simulation.market.part import expect
from workers.engine.task import Task
from workers.requests.ids import AWAITED

_NOW = 1_800_000_000_000_000
_UNLIMITED = 10**9


class Result(NamedTuple):
    outputs: dict
    """The bodies of each outgoing queue."""
    histories: dict
    """The messages that are left in each queue."""


class _Inbox(deque):
    def peek(self):
        return self[0] if self else None

    advance = deque.popleft


def requests(random, first, count):
    """Each is a queue, a body and the mark of its id. Most have a waiting caller."""
    for number in range(first, first + count):
        xml = f'<m k="{random.randint(1, 3)}" j="{random.randint(1, 3)}" t="{number}"/>'.encode()
        yield random.choice(INCOMING), xml, AWAITED if random.random() < 0.7 else ""


def run(context, sent, goes_ahead=False):
    """If it `goes_ahead`, callers get as far as they may after each command that a task has applied in its turn."""
    disk, admitted, addresses = Disk(Rows(), lambda _: None), defaultdict(list), list(context.plan.addresses())
    tasks = [Task(context, at, disk.store(at), context.histories(at.group), lambda: _NOW) for at in addresses]
    inboxes = {address: _Inbox() for address in addresses}
    for number, (queue, xml, mark) in enumerate(sent):
        address, record = context.router.route(
            context.validator.receive(queue, xml, _NOW, id=f"{number:028}{mark:f>4}")
        )
        inboxes[address].append(record)
    for task in tasks:  # No hop leads back to an earlier task.
        inbox = inboxes[task.address]
        while inbox or task.is_busy or task.progress.timers:
            if inbox and not task.is_busy:
                task.receive(inbox.popleft())
            task.work(math.inf, 0 if goes_ahead else _UNLIMITED)
            if goes_ahead:
                task.serve_callers(inbox, math.inf, _UNLIMITED)
            task.punctuate()
            effects = task.take_effects()
            for address, record in effects.hops:
                inboxes[address].append(record)
            for message in effects.admitted:
                admitted[message.queue].append(message.body)
    return Result(admitted, {queue: list(task.history.queue(queue)) for task in tasks for queue in task.history.stored})


def compare(program, found, expected):
    """Raises `Violation`. Only replies and a sliced queue that takes no external messages may have another order."""
    for queue in program.outputs:
        arranged = sorted if queue == REPLIES else list
        expect("order", f"the messages of {queue}", *(arranged(each.outputs[queue]) for each in (found, expected)))
    sliced = {queue for _, queues in program.slicings.values() for queue in queues}.difference(INCOMING)
    for queue in expected.histories:
        arranged = sorted if queue in sliced else list
        bodies = (arranged(message.body for message in each.histories[queue]) for each in (found, expected))
        expect("order", f"the history of {queue}", *bodies)
    for name, (key, queues) in program.slicings.items():
        expect("order", f"the slices of {name}", *(_slices(each.histories, queues, key) for each in (found, expected)))


def _slices(histories, queues, key):
    slices = defaultdict(list)
    for message in sorted((m for queue in queues for m in histories.get(queue, ())), key=lambda m: m.seqno):
        slices[etree.fromstring(message.body).get(key)].append(message.body)
    return dict(slices)
