"""Mistakes to plant in how callers go ahead."""

from unittest.mock import patch

from topology.analysis.commutation import Commutation
from workers.engine.components.pending import PendingQueue
from workers.engine.fairness.keys import KeyReader


def _without(resource, uses=Commutation._uses):
    return patch.object(Commutation, "_uses", lambda *given: (u for u in uses(*given) if u.resource[0] != resource))


def _restore_backwards(self, *arguments, restore=PendingQueue.__init__):
    restore(self, *arguments)
    self.later.reverse()


BUGS = {"jobs-restored-backwards": patch.object(PendingQueue, "__init__", _restore_backwards)}
COMMUTING_BUGS = {
    "keys-never-equal": patch.object(KeyReader, "value", lambda self, name, message, content: message.id),
    "hops-unchecked": patch.object(Commutation, "_uses_elsewhere", lambda *_: ()),
    "outputs-unchecked": patch.object(Commutation, "_find_outputs", lambda *_: ()),
    **{f"no {resource}": _without(resource) for resource in ("order", "slices", "seen by", "rows", "timers")},
}
"""These show without a fault."""
