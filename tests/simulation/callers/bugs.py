"""Mistakes to plant in the check of whether a caller may go ahead."""

from unittest.mock import patch

from topology.analysis.commutation import Commutation
from topology.keys.slices import SliceKeys
from workers.engine.components import pending
from workers.engine.fairness.keys import KeyReader


def _without(resource, uses=Commutation._uses):
    return patch.object(Commutation, "_uses", lambda *given: (u for u in uses(*given) if u.resource[0] != resource))


def _restore_backwards(self, *arguments, restore=pending.PendingQueue.__init__):
    restore(self, *arguments)
    self.later.reverse()


BUGS = {
    "keys-never-equal": patch.object(KeyReader, "value", lambda self, name, message, content: message.id),
    "keys-always-kept": patch.object(SliceKeys, "kept", lambda self, rule, queue, to: {n: n for n in self.of(to)}),
    "hops-unchecked": patch.object(Commutation, "_uses_elsewhere", lambda *_: ()),
    "outputs-unchecked": patch.object(Commutation, "_find_outputs", lambda *_: ()),
    "deliveries-unordered": _without("order"),
    "wide-reads-unseen": _without("seen by"),
    "jobs-restored-backwards": patch.object(pending.PendingQueue, "__init__", _restore_backwards),
}
