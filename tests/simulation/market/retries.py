"""An error is retried once, however often that is asked for, and the retried rule sees no later booking.
Its retry mark stays as long as it does.

All input for a reference goes straight to its task's inbox, so the result of each input is known when it is sent.
"""

from collections import Counter, defaultdict

from lxml import etree

from tests.simulation.market.part import Part, expect, expect_each_once, grouped, ids
from topology.formats.state import StateKind
from topology.messages.deliveries import UNDELIVERED, undelivered
from topology.messages.retries import failed_message, retry_of
from topology.units import SECOND
from workers.engine.components.deduplication import REMEMBER_RETRIES

_REFERENCES = 5
_KEPT = 3


class Retries(Part):
    """Makes rules and deliveries fail, retries the errors, and checks that each is made up for once."""

    def __init__(self, clients):
        super().__init__(clients)
        self._bookings = defaultdict(list)
        self._cleared = set()
        self._booked = defaultdict(list)
        """By reference: what each run of the rule that succeeds must see."""
        self._failures = Counter()
        """By booking: the errors of its rule and of its delivery."""
        self._deliveries = Counter()
        self._retried = set()
        self._refused = set()
        self._dismissed = set()
        self._has_waited = False

    def send(self):
        acts = {self._book: 4, self._clear: 1, self._retry: 3, self._refuse_a_delivery: 1, self._dismiss: 1}
        self.random.choices(list(acts), list(acts.values()))[0]()

    def follow_up(self):
        """Mends all, and retries each error, also those that have been. Then lets the time of the retry marks pass."""
        errors = self._errors()
        if all(error.id in self._retried for error in errors):
            had_waited, self._has_waited = self._has_waited, True
            if not had_waited:
                self.clients.wait(REMEMBER_RETRIES + 60 * SECOND)
            return not had_waited
        for reference in sorted(self._bookings.keys() - self._cleared):
            self._clear(reference)
        for error in errors:
            self._retry(error)
        self._dismiss()
        return True

    def check(self):
        expect_each_once("arrivalLog", self.log("arrivalLog"), self.sent["booking"])
        booked = grouped(self.log("bookingLog"), "reference")
        found = {reference: [entry.get("saw").split() for entry in entries] for reference, entries in booked.items()}
        expect("retry", "what the booked saw", found, dict(self._booked))
        expect_each_once("bookingLog", self.log("bookingLog"), self.sent["booking"])
        expect("retry", "the errors", Counter(ids(self.log("errorLog"))), self._failures)
        remaining = sorted(self._retried - self._dismissed)
        expect(
            "retry", "the errors left", sorted(error.id for error in self.clients.history("bookingErrors")), remaining
        )
        expect("retry", "the retry marks", sorted(self.clients.state_keys(StateKind.RETRIED)), remaining)
        deliveries = Counter(ids(map(_booking, self.clients.outbox("confirmations"))))
        expect("retry", "the deliveries", deliveries, self._deliveries)
        kept = [id for bookings in self._bookings.values() for id in bookings[-_KEPT:]]
        expect("retry", "the bookings in the history", sorted(self.held("bookings")), sorted(kept))

    def _book(self):
        reference = self.pick("ref", _REFERENCES)
        self.clients.post("bookings", self.element("booking", reference=reference))
        self._bookings[reference].append(id := self.sent["booking"][-1])
        self._foresee(reference, id)

    def _clear(self, reference=None):
        reference = reference or self.pick("ref", _REFERENCES)
        self.clients.post("clearances", self.element("clearance", reference=reference))
        self._cleared.add(reference)

    def _retry(self, error=None):
        """As an operator does who may not know that the error has been retried."""
        if not (errors := [error] if error else self._errors()):
            return
        error, context = self.random.choice(errors), self.clients.context
        self.clients.submit(retry_of(error, context.compiled, context.validator, self.clients.now))
        if error.id not in self._retried:
            self._retried.add(error.id)
            booking = _booking(failed_message(error))
            if etree.fromstring(error.body).get("code") == UNDELIVERED:
                self._deliveries[booking.get("id")] += 1
            else:
                self._foresee(booking.get("reference"), booking.get("id"))

    def _dismiss(self):
        """Deletes an error that has been retried."""
        if retried := sorted(self._retried - self._dismissed):
            self._dismissed.add(id := self.random.choice(retried))
            self.clients.send("dismissals", self.element("dismissal", error=id))

    def _errors(self):
        return [error for error in self.clients.history("bookingErrors") if error.id not in self._dismissed]

    def _refuse_a_delivery(self):
        """As a gateway does when a partner refuses a message for good."""
        if delivered := [m for m in self.clients.outbox("confirmations") if (m.id, m.retry) not in self._refused]:
            message = self.random.choice(delivered)
            self._refused.add((message.id, message.retry))
            self._failures[_booking(message).get("id")] += 1
            for error in undelivered(self.clients.context, message, "the partner refuses it"):
                self.clients.submit(error)

    def _foresee(self, reference, id):
        """Notes the result of a run of the rule for this booking."""
        if reference not in self._cleared:
            self._failures[id] += 1
            return
        bookings = self._bookings[reference]
        earlier = [other for other in bookings[: bookings.index(id)] if other in bookings[-_KEPT:]]
        self._booked[reference].append([*earlier, id])
        self._deliveries += Counter([] if earlier else [id])


def _booking(message):
    return etree.fromstring(message.body)
