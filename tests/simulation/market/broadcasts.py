"""A mirror goes through the states of its home in order, and is never behind the change that led to its reader."""

from collections import defaultdict

from tests.ledger.checker import Violation
from tests.simulation.market.part import Part, expect, expect_each_once, grouped, ids

_BUYERS = 6


class Broadcasts(Part):
    """Changes a broadcast queue, and checks what its mirrors have shown."""

    def __init__(self, clients):
        super().__init__(clients)
        self._last_quotes = []

    def send(self):
        name = self.random.choice(("price", "price", "price", "withdrawal", "quote"))
        self.clients.send(f"{name}s", self._message(name, self.pick("buyer", _BUYERS)))

    def follow_up(self):
        """Asks each mirror for its final state."""
        if self._last_quotes:
            return False
        for number in range(_BUYERS):
            self.clients.send("quotes", self._message("quote", f"buyer{number}"))
        self._last_quotes = self.sent["quote"][-_BUYERS:]
        return True

    def check(self):
        changes, quotes = self.log("priceLog"), self.log("quoteLog")
        expect_each_once("priceLog", changes, self.sent["price"] + self.sent["withdrawal"])
        expect_each_once("quoteLog", quotes, self.sent["quote"] + [f"after-{id}" for id in self.sent["price"]])
        states = _states(changes)
        earliest = {f"after-{id}": number for number, id in enumerate(ids(changes), 1)}
        earliest |= dict.fromkeys(self._last_quotes, len(changes))
        for of_buyer in grouped(quotes, "buyer").values():
            reached = 0
            for quote in of_buyer:
                reached = _first_match(quote, states, max(reached, earliest.get(quote.get("id"), 0)))
        tasks = self.clients.context.plan.group(self.clients.context.plan.placements["prices"].group).partitions
        expect("broadcast", "the prices in all tasks", sorted(self.held("prices")), sorted(states[-1]["all"] * tasks))

    def _message(self, name, buyer):
        return self.element(name, sku=self.pick("sku", 3), shelf=self.pick("shelf", 2), buyer=buyer)


def _states(changes):
    """The home's history before the first change and after each: the ids in the queue, and in each slice by key."""
    states = [defaultdict(list)]
    for change in changes:
        state, sku = states[-1].copy(), change.get("sku")
        if change.tag == "price":
            id = change.get("id")
            state |= {"all": [*state["all"], id], sku: [*state[sku][-1:], id], change.get("shelf"): [id]}
        else:
            state |= {key: [id for id in members if id not in state[sku]] for key, members in list(state.items())}
        sliced = {id for key, members in state.items() if key != "all" for id in members}
        state["all"] = [id for id in state["all"] if id in sliced]
        states.append(state)
    return states


def _first_match(quote, states, start):
    saw = [quote.get(name).split() for name in ("all", "ofSku", "onShelf")]
    for number, state in enumerate(states[start:], start):
        if saw == [state["all"], state[quote.get("sku")], state[quote.get("shelf")]]:
            return number
    raise Violation("broadcast", f"{quote.get('id')} saw {saw}, which is no state of the home from change {start} on")
