"""Each original has one copy with its identity, and stays exactly as long as a slice needs it or its copy."""

from tests.simulation.market.part import Part, expect, expect_each_once, expect_last, grouped, ids


class Copies(Part):
    """Sends orders that are copied under a second key, and checks the copies against their originals."""

    def send(self):
        self.clients.send("orders", self.element("order", customer=self.pick("c", 3), item=self.pick("item", 3)))

    def check(self):
        originals, copies = self.log("customerLog"), self.log("itemLog")
        expect_each_once("customerLog", originals, self.sent["order"])
        expect_each_once("itemLog", copies, self.sent["order"])
        identities = [{entry.get("id"): entry.get("is") for entry in entries} for entries in (copies, originals)]
        expect("copy", "the ids and times of the copies", *identities)
        for customer, of_customer in grouped(originals, "customer").items():
            for item, expected in grouped(of_customer, "item").items():
                found = [copy for copy in copies if (copy.get("customer"), copy.get("item")) == (customer, item)]
                expect("order", f"the copies from {customer} for {item}", ids(found), ids(expected))
        by_customer, by_item = expect_last(2, originals, "customer"), expect_last(2, copies, "item")
        expect("copy", "the copies in the history", sorted(self.held("orderCopies")), sorted(by_item))
        expect("copy", "the originals in the history", sorted(self.held("orders")), sorted({*by_customer, *by_item}))
