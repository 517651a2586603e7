"""Schedules as a workload: hours pass, and an operator adds, changes and removes them."""

from collections import defaultdict
from datetime import datetime
from functools import cache
from pathlib import Path

from lxml import etree

from tests.simulation.layouts import deployed
from tests.simulation.market.part import expect
from topology.formats.commands import DefineSchedules
from topology.formats.plan import Placement
from topology.formats.schedules import ScheduleDefinition
from topology.model.checking import load_application
from topology.units import SECOND

_HOUR = 3600 * SECOND
_SOURCE = """
    declare variable $partner external;
    create queue ticks kind basic mode transient;
    create queue log kind outgoing mode transient;
    create rule note for ticks enqueue message . into log;
"""
_SHAPES = (("front", 1), ("front", 3), ("back", 2))
"""The group that runs the schedules, and the partitions of the one that takes the ticks."""


class Schedules:
    """Each schedule occurs on the full hours that a number divides. Changes come on the half hour."""

    layouts = range(len(_SHAPES))
    sends = 12

    def __init__(self, clients):
        self._clients = clients
        self._hours = {}
        self._changed_at = self._sent = 0
        self._expected = defaultdict(list)

    @staticmethod
    @cache
    def layout(number):
        intake, partitions = _SHAPES[number]
        application = load_application(Path("clock.dq"), lambda _: _SOURCE)
        placements = dict.fromkeys(application.queues, Placement("front", "even"))
        return deployed(application, {"front": partitions, "back": intake == "back"}, placements, intake)

    def send(self):
        random = self._clients.random
        self._sent += 1
        self._clients.wait(random.randrange(12) * _HOUR)
        if self._sent == self.sends:
            self._define({})  # So that the ticks have an end.
        elif random.random() < 0.5:
            self._define({name: random.choice((3, 4, 12)) for name in "ab" if random.random() < 0.8})

    def tick(self):
        """Nothing of it runs beside the tasks."""

    def follow_up(self):
        return False

    def check(self, clock_skew):
        found = defaultdict(list)
        for tick in map(etree.fromstring, self._clients.outputs("log")):
            found[tick.get("schedule")].append(int(datetime.fromisoformat(tick.get("due")).timestamp()) // 3600)
        for name in "ab":
            expect("exactly once", f"the hours of the ticks of {name}", found[name], self._expected[name])

    def _define(self, hours):
        clients = self._clients
        clients.wait(-(clients.now + _HOUR // 2) % _HOUR)
        passed = range(self._changed_at // _HOUR + 1, clients.now // _HOUR + 1)
        for name, step in self._hours.items():
            self._expected[name] += (hour for hour in passed if hour % step == 0)
        self._hours, self._changed_at = hours, clients.now
        definitions = {name: ScheduleDefinition(f"0 */{step} * * *", "UTC", "ticks") for name, step in hours.items()}
        clients.command(clients.context.plan.scheduler, DefineSchedules(clients.now, definitions))
