"""The market as a workload: broadcasts, copies, packages, dynamic queues and retries, with the planner's keys."""

from functools import cache
from pathlib import Path

from planner.planning import plan_application
from tests.simulation.layouts import deployed
from tests.simulation.market.broadcasts import Broadcasts
from tests.simulation.market.copies import Copies
from tests.simulation.market.dynamic_queues import DynamicQueues
from tests.simulation.market.packages import Packages
from tests.simulation.market.part import expect
from tests.simulation.market.retries import Retries
from topology.analysis.fragments import Fragmentation
from topology.formats.messages import DYNAMIC
from topology.formats.plan import Placement
from topology.model.application import ERRORS
from topology.model.checking import check

PARTS = {
    "broadcasts": Broadcasts,
    "copies": Copies,
    "packages": Packages,
    "dynamic-queues": DynamicQueues,
    "retries": Retries,
}
_SHAPES = (
    # the partitions of two groups, a queue of each fragment of the second, and the group that reads input topics
    (1, 0, (), "front"),
    (3, 0, (), "front"),
    (2, 2, ("orderCopies", "parcels", "stock", DYNAMIC, "bookingErrors"), "front"),
    (4, 1, ("orders", "value-parts", "actions", "bookings", ERRORS), "back"),
    (2, 3, ("prices", "quotes", "loans", "value-packages", "visits", "confirmations"), "front"),
)


class Market:
    """The market workload runs a random choice of its parts in one application."""

    layouts = range(len(_SHAPES))
    sends = 30
    parts = tuple(PARTS.values())

    def __init__(self, clients):
        """Each seed leaves some parts out, so that the others get more messages."""
        self._clients = clients
        chosen = clients.random.sample(self.parts, clients.random.randint(1, len(self.parts)))
        self._parts = [part(clients) for part in chosen]

    @staticmethod
    @cache
    def layout(number):
        front, back, in_back, intake = _SHAPES[number]
        fragmentation = _fragmentation()
        application, placements = fragmentation.application, {}
        for fragment in fragmentation.fragments:
            group, partitions = ("back", back) if set(fragment.queues) & set(in_back) else ("front", front)
            for queue in fragment.queues:
                if not fragment.is_local:
                    placements[queue] = Placement(group, "fixed", partition=partitions - 1)
                elif key := fragment.keys.get(queue):
                    placements[queue] = (
                        Placement(group, "slicing", key.slicing) if key.slicing else Placement(group, "route")
                    )
                else:
                    placements[queue] = Placement(group, "even")
        for rule in application.rules.values():
            for log in (queue for queue in rule.queues_fed if queue.endswith("Log")):
                placements[log] = Placement(placements[rule.queues[0]].group, "even")  # It stays in its writer's task.
        return deployed(application, {"front": front, "back": back}, placements, intake)

    def send(self):
        self._clients.random.choice(self._parts).send()

    def tick(self):
        """Nothing of it runs beside the tasks."""

    def follow_up(self):
        return sum(part.follow_up() for part in self._parts) > 0

    def check(self, clock_skew):
        for part in self._parts:
            part.check()
        errors = len(self._clients.appended(ERRORS))
        expect("exactly once", "the number of errors", errors, sum(part.errors for part in self._parts))


def only(part):
    """The market with one of its parts."""
    return type(part.__name__, (Market,), {"parts": (part,)})


@cache
def _fragmentation():
    rewritten = plan_application(Path(__file__).with_name("market.dq"), rewrites="ship:value").application
    return Fragmentation(check(Fragmentation(rewritten).with_routes(rewritten.queues)))
