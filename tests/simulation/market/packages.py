"""A package's rule sees the trigger and the slices that were packed, and a shipped rule runs once on whole answers."""

from collections import defaultdict

from tests.ledger.checker import Violation
from tests.simulation.market.part import Part, expect, expect_each_once, expect_last, ids

_SKUS = 4


class Packages(Part):
    """Sends baskets that travel with the slices that they read, and checks what they have seen."""

    def __init__(self, clients):
        super().__init__(clients)
        self._levels = defaultdict(lambda: [""])
        """By sku: the ids of its stock in order, after the empty slice."""
        self._baskets = {}
        """By id: its skus, each with the number of the level that was acknowledged before it."""

    def send(self):
        self.random.choice((self._lend, self._lend, self._restock, self._shop))()

    def check(self):
        sent, seen = self.log("sentLog"), self.log("parcelLog")
        expect_each_once("sentLog", sent, self.sent["loan"])
        expect_each_once("parcelLog", seen, self.sent["loan"])
        identities = [{entry.get("id"): entry.get("are") for entry in entries} for entries in (seen, sent)]
        expect("package", "the ids and times in the packages", *identities)
        kept = expect_last(3, sorted(seen, key=lambda entry: ids(sent).index(entry.get("id"))), "reader")
        expect("package", "the loans in the history", sorted(self.held("loans")), sorted(kept))
        self._check_baskets(self.log("basketLog"))

    def _check_baskets(self, valued):
        expect_each_once("basketLog", valued, self.sent["basket"])
        for basket in valued:
            lines = self._baskets[id := basket.get("id")]
            expect("package", f"the lines of {id}", [line.get("sku") for line in basket], list(lines))
            for sku, saw in ((line.get("sku"), line.get("saw")) for line in basket):
                if saw not in (possible := self._levels[sku][lines[sku] :]):
                    raise Violation("package", f"{id} saw {saw!r} for {sku}, and none of {possible}")
        expect("package", "the parts that wait for a merge", len(self.clients.history("value-parts")), 0)

    def _lend(self):
        self.clients.send("loans", self.element("loan", reader=self.pick("r", 3), book=self.pick("book", 5)))

    def _restock(self):
        self.clients.post("stock", self.element("stock", sku=(sku := self.pick("sku", _SKUS))))
        self._levels[sku].append(self.sent["stock"][-1])

    def _shop(self):
        skus = [f"sku{number}" for number in self.random.sample(range(_SKUS), self.random.randint(0, _SKUS))]
        self.clients.send("baskets", self.element("basket", "".join(f'<line sku="{sku}"/>' for sku in skus)))
        self._baskets[self.sent["basket"][-1]] = {sku: len(self._levels[sku]) - 1 for sku in skus}
