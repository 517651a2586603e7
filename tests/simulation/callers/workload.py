"""Waiting callers as a workload. Whatever goes ahead, the result must be that of one message after the other."""

from functools import cache
from pathlib import Path

from tests.simulation.callers.programs import FRONT, Program
from tests.simulation.callers.runs import Result, compare, requests, run
from tests.simulation.layouts import deployed
from topology.formats.plan import Placement
from topology.model.checking import load_application


@cache
def program(number):
    return Program(number, is_split=number % 3 == 2)


class Callers:
    """The callers post bursts of requests to a random application, in one task or in two."""

    layouts = range(12)
    sends = 3

    def __init__(self, clients):
        self._clients = clients
        self._program = program(clients.layout)
        self._sent = []

    @staticmethod
    @cache
    def layout(number):
        is_split = number % 3 == 2
        application = load_application(Path("callers.dq"), lambda _: program(number).source)
        groups = {name: "back" if is_split and name not in FRONT else "front" for name in application.queues}
        placements = {name: Placement(group, "fixed") for name, group in groups.items()}
        return deployed(application, {"front": 1, "back": int(is_split)}, placements, "front")

    def send(self):
        clients = self._clients
        clients.produce(clients.lane("noise"), b"<noise/>")
        for request in requests(clients.random, len(self._sent), clients.random.randint(2, 5)):
            self._sent.append(request)
            clients.post(*request)

    def tick(self):
        """Nothing of it runs beside the tasks."""

    def follow_up(self):
        return False

    def check(self, clock_skew):
        clients = self._clients
        expected = run(clients.context, self._sent)
        outputs = {queue: clients.outputs(queue) for queue in self._program.outputs}
        compare(
            self._program, Result(outputs, {queue: clients.history(queue) for queue in expected.histories}), expected
        )
