"""The books as a workload: relations and views, with replicas that read them and an edit of their definitions."""

from functools import cache

from dqlang import syntax
from tests.ledger.audit import FEEDS, Audit
from tests.ledger.books import BOOKS, EDITIONS, Books
from tests.ledger.checker import Violation
from tests.simulation.books.replicas import ReplicaReader
from tests.simulation.layouts import deployed
from topology.formats.plan import Address, Placement
from topology.model.application import ERRORS
from topology.model.checking import check

_SLICINGS = {"moves": "moved", "voids": "moved", "limits": "limited"}
_SHAPES = (
    # the partitions of the group with the histories and of a second one, the home, and the group that reads the inputs
    (1, 0, Address("front", 0), "front"),
    (3, 0, Address("front", 1), "front"),
    (2, 1, Address("back", 0), "front"),
    (3, 2, Address("back", 1), "back"),
)


class Bookkeeping:
    """The books workload sends messages and batches, and audits what its replicas show meanwhile and in the end."""

    layouts = range(len(_SHAPES))
    sends = 30

    def __init__(self, clients):
        random = self._random = clients.random
        self._clients = clients
        self._books = Books(random, accounts=random.randint(2, 4))
        self.audit = Audit(self._books)
        self.readers = [ReplicaReader(f"replica {number}", clients, self._books, self.audit) for number in range(2)]
        self._edition = EDITIONS[0]
        self._edits = [random.choice(EDITIONS) for _ in range(random.choice((0, 0, 1, 2)))]
        self._compaction_rate = random.choice((0, 0.02, 0.3))

    @staticmethod
    @cache
    def layout(number, edition=0):
        front, back, home, intake = _SHAPES[number]
        application = _application()
        placements = dict.fromkeys(application.queues, Placement(home.group, "fixed", partition=home.partition))
        placements |= {queue: Placement("front", "slicing", slicing) for queue, slicing in _SLICINGS.items()}
        placements |= {"notices": Placement("front", "even"), "largeChanges": Placement("front", "fixed")}
        return deployed(application, {"front": front, "back": back}, placements, intake, home, EDITIONS[edition])

    def send(self):
        chance = self._random.random()
        # `changes of` starts with a view's first fill, and does not send the rows that this one finds.
        if chance < 0.15 and self._edits and self.audit.sightings:
            self._edition = self._edits.pop()
            self._clients.roll_out(self.layout(self._clients.layout, EDITIONS.index(self._edition))[1])
        elif chance > 0.7:
            number, version = self._clients.change(self._books.batch)
            self._books.versions[number] = version
        else:
            self._clients.send(*self._books.message())

    def tick(self):
        if self._random.random() < self._compaction_rate:
            self._clients.compact_rows()
        self._random.choice(self.readers).step()

    def follow_up(self):
        return False

    def check(self, clock_skew):
        clients, audit = self._clients, self.audit
        limits = [message.body for message in clients.history("limits")]
        for reader in self.readers:
            tables = reader.final_read()
            audit.check_end(tables, self._edition, clients.outputs("notices"), limits)
        audit.check_one_order()
        audit.check_answers(clients.outputs("answers"))
        for queue in FEEDS:
            audit.check_changes(queue, [message.body for message in clients.history(queue)], tables)
        if errors := clients.appended(ERRORS):
            raise Violation("exactly once", f"there is an error message: {errors[0][1].body}")


@cache
def _application():
    return check(syntax.load(BOOKS))
