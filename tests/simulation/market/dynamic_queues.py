"""A user's actions take effect one after the other, each creating before it adds, and adding before it destroys."""

from lxml import etree

from tests.simulation.market.part import Part, expect, expect_each_once, grouped, ids
from topology.formats.messages import DYNAMIC
from topology.model.application import ERRORS

_CHANCES = {"renews": 0.1, "opens": 0.35, "adds": 0.7, "gift": 0.3, "closes": 0.15}


class DynamicQueues(Part):
    """Creates, fills and destroys dynamic queues, and checks what they hold."""

    def send(self):
        user = self.pick("user", 3)
        if self.random.random() < 0.6:
            self.clients.send("actions", self._action(user))
        else:
            actions = b"".join(self._action(user) for _ in range(self.random.randint(2, 5)))
            self.clients.send("visits", b"<visit>%b</visit>" % actions)

    def check(self):
        actions = self.log("actionLog")
        expect_each_once("actionLog", actions, self.sent["action"])
        seen = grouped(self.log("cartLog"), "user")
        held = grouped((etree.fromstring(message.body) for message in self.clients.history(DYNAMIC)), "user")
        missed = []
        for user, of_user in grouped(actions, "user").items():
            cart, sights = None, []
            for action in of_user:
                if action.get("renews") == "yes" or (action.get("opens") == "yes" and cart is None):
                    cart = []
                if action.get("adds") == "yes" and cart is None:
                    missed.append(action.get("id"))
                elif action.get("adds") == "yes":
                    sights.append(cart := [*cart, action.get("id")])
                    if action.get("gift") == "yes" and len(cart) < 4:
                        sights.append(cart := [*cart, f"{action.get('id')}-gift"])
                if action.get("closes") == "yes":
                    cart = None
            found = [entry.get("saw").split() for entry in seen[user]]
            expect("dynamic queue", f"what the cart of {user} held on each addition", found, sights)
            expect("dynamic queue", f"the cart of {user}", ids(held[user]), cart or [])
        errors = (etree.fromstring(error.body) for error in self.clients.history(ERRORS))
        refused = [error.find("message/action") for error in errors if error.get("code") == "DQDY0004"]
        expect("dynamic queue", "the additions that found no cart", sorted(ids(refused)), sorted(missed))
        self.errors = len(missed)

    def _action(self, user):
        flags = {name: "yes" if self.random.random() < chance else "no" for name, chance in _CHANCES.items()}
        return self.element("action", user=user, **flags)
