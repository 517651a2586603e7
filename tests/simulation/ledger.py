"""The ledger as a workload: transfers, timers and poison records, on layouts that are written out."""

from functools import cache

from dqlang import syntax
from tests.ledger.checker import Outcome, check
from tests.ledger.traffic import LEDGER, Traffic
from tests.simulation.layouts import deployed
from topology.formats.plan import Placement
from topology.model.checking import check as checked

_SLICINGS = {
    "transfers": "recent",
    "credits": "recent",
    "balances": "latest",
    "advices": "advised",
    "batches": "batched",
}
_SHAPES = (
    # the partitions of the accounts and of a second group, that group's queues, and the group that reads input topics
    (1, 0, (), "accounts"),
    (3, 0, (), "accounts"),
    (2, 2, ("clearings", "holds", "receipts"), "accounts"),
    (4, 1, ("clearings", "journal", "errors"), "accounts"),
    (3, 2, ("batches", "holds", "journal"), "office"),
    (8, 3, ("clearings", "holds", "errors"), "accounts"),
)


class Ledger:
    """The ledger workload sends transfers, batches and poison records, and checks the journal."""

    layouts = range(len(_SHAPES))
    sends = 24

    def __init__(self, clients):
        self._clients = clients
        self._traffic = Traffic(clients.random, accounts=clients.random.randint(1, 6), holds=(0, 0, 0, 5, 30))

    @staticmethod
    @cache
    def layout(number):
        accounts, office, office_queues, intake = _SHAPES[number]
        application = checked(syntax.load(LEDGER))
        placements = {}
        for queue in application.queues:
            spread = ("slicing", _SLICINGS[queue]) if queue in _SLICINGS else ("even",)
            placements[queue] = Placement("office" if queue in office_queues else "accounts", *spread)
        return deployed(application, {"accounts": accounts, "office": office}, placements, intake)

    def send(self):
        clients, traffic = self._clients, self._traffic
        kind = clients.random.choice(("direct", "direct", "transfers", "transfers", "batches", "poison"))
        if kind == "direct":
            transfer = traffic.transfer()
            clients.post("transfers", transfer.xml)
            traffic.acknowledge(transfer)
        elif kind == "poison":
            clients.produce(clients.lane("transfers"), traffic.poison())
        else:
            lane = clients.lane(kind)
            clients.produce(lane, traffic.batch(lane) if kind == "batches" else traffic.transfer(lane).xml)

    def tick(self):
        """Nothing of it runs beside the tasks."""

    def follow_up(self):
        return False

    def check(self, clock_skew):
        clients = self._clients
        outcome = Outcome(
            journal=clients.outputs("journal"),
            balances=[message.body for message in clients.history("balances")],
            advices=[message.body for message in clients.history("advices")],
            error_ids=[error.id for _, error in clients.appended("errors")],
            receipts=[(receipt.id, receipt.body) for receipt in clients.outbox("receipts")],
        )
        check(self._traffic, outcome, clock_skew)
