"""Waiting callers as a workload. Whatever goes ahead, the result must be that of one message after the other."""

import math
from collections import defaultdict, deque
from functools import cache
from pathlib import Path

from lxml import etree

from tests.simulation.callers.programs import FRONT, INCOMING, Program
from tests.simulation.disk import Disk, Rows
from tests.simulation.layouts import deployed
from tests.simulation.market.part import expect
from topology.formats.plan import Placement
from topology.model.checking import load_application
from workers.engine.task import Task
from workers.requests.ids import AWAITED


@cache
def _program(number):
    return Program(number, is_split=number % 3 == 2)


class Callers:
    """The callers post bursts of requests to a random application, and most of them wait for a reply."""

    layouts = range(60)
    sends = 3

    def __init__(self, clients):
        self._clients = clients
        self._program = _program(clients.layout)
        self._sent = []

    @staticmethod
    @cache
    def layout(number):
        is_split = number % 3 == 2
        application = load_application(Path("callers.dq"), lambda _: _program(number).source)
        groups = {name: "back" if is_split and name not in FRONT else "front" for name in application.queues}
        placements = {name: Placement(group, "fixed") for name, group in groups.items()}
        return deployed(application, {"front": 1, "back": int(is_split)}, placements, "front")

    def send(self):
        clients, random = self._clients, self._clients.random
        clients.produce(clients.lane("noise"), b"<noise/>")
        for _ in range(random.randint(2, 5)):
            xml = f'<m k="{random.randint(1, 4)}" j="{random.randint(1, 4)}" t="{len(self._sent)}"/>'.encode()
            self._sent.append((random.choice(INCOMING), xml))
            clients.post(*self._sent[-1], mark=AWAITED if random.random() < 0.8 else "")

    def tick(self):
        """Nothing of it runs beside the tasks."""

    def follow_up(self):
        return False

    def check(self, clock_skew):
        clients = self._clients
        outputs, histories = _one_after_the_other(clients.context, self._sent, clients.now)
        for queue in self._program.outputs:
            expect("order", f"the messages of {queue}", clients.outputs(queue), outputs[queue])
        found = {queue: clients.history(queue) for queue in histories}
        for queue in histories:
            is_sliced = queue not in INCOMING and clients.context.application.queues[queue].slicings
            arranged = sorted if is_sliced else list
            bodies = (arranged(message.body for message in each[queue]) for each in (found, histories))
            expect("order", f"the history of {queue}", *bodies)
        for name, (key, queues) in self._program.slicings.items():
            expect("order", f"the slices of {name}", *(_slices(each, queues, key) for each in (found, histories)))


def _slices(histories, queues, key):
    slices = defaultdict(list)
    for message in sorted((m for queue in queues for m in histories.get(queue, ())), key=lambda m: m.seqno):
        slices[etree.fromstring(message.body).get(key)].append(message.body)
    return dict(slices)


def _one_after_the_other(context, sent, now):
    """The bodies that each queue admits, and the histories, if every record is processed to the end in its turn."""
    disk, admitted = Disk(Rows(), lambda _: None), defaultdict(list)
    tasks = {
        address: Task(context, address, disk.store(address), context.histories(address.group), lambda: now)
        for address in context.plan.addresses()
    }
    records = deque(context.router.route(context.validator.receive(queue, xml, now)) for queue, xml in sent)
    while records:
        address, record = records.popleft()
        task = tasks[address]
        task.receive(record)
        task.work(math.inf, 10**9)
        task.punctuate()
        effects = task.take_effects()
        records += effects.hops
        for message in effects.admitted:
            admitted[message.queue].append(message.body)
    histories = {queue: list(task.history.queue(queue)) for task in tasks.values() for queue in task.history.stored}
    return admitted, histories
