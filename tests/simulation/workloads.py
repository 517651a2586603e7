"""The workloads and the mistakes to plant, by name."""

from tests.simulation import bugs
from tests.simulation.books import bugs as books_bugs
from tests.simulation.books.workload import Bookkeeping
from tests.simulation.callers import bugs as callers_bugs
from tests.simulation.callers.workload import Callers
from tests.simulation.ledger import Ledger
from tests.simulation.market import bugs as market_bugs
from tests.simulation.market.workload import PARTS, Market, only
from tests.simulation.schedules import Schedules

WORKLOADS = {
    "ledger": Ledger,
    "market": Market,
    "books": Bookkeeping,
    "schedules": Schedules,
    "callers": Callers,
    **{name: only(part) for name, part in PARTS.items()},
}
BUGS = {
    name: (WORKLOADS[workload], bug)
    for workload, planted in {"ledger": bugs.BUGS, "callers": callers_bugs.BUGS, **market_bugs.BUGS}.items()
    for name, bug in planted.items()
}
"""Each with the workload whose checker finds it."""
BOOKS_BUGS = {name: (check, bug) for check, planted in books_bugs.BUGS.items() for name, bug in planted.items()}
"""Each with the check of the books that finds it."""
