"""Runs the `demaq` command in a process that kills itself: `dying.py WHERE ARGUMENT...`.

| WHERE | It dies |
| `rule` | when a rule enqueues `<poison/>` |
| `memory` | there too, but by a `MemoryError` |
| `commit` | when it commits that message |
"""

import os
import signal
import sys

from demaq.cli import main
from workers.engine.rules.runner import RuleRunner
from workers.engine.task import Task

WHERE = sys.argv.pop(1)
POISON = b"<poison/>"


def die():
    if WHERE == "memory":
        raise MemoryError
    os.kill(os.getpid(), signal.SIGKILL)


def enqueued(self, update, *rest, original=RuleRunner._enqueue):
    if update.body == POISON and WHERE != "commit":
        die()
    return original(self, update, *rest)


def take_effects(self, original=Task.take_effects):
    effects = original(self)
    if WHERE == "commit" and any(POISON in message.body for message in effects.admitted):
        die()
    return effects


RuleRunner._enqueue, Task.take_effects = enqueued, take_effects
main()
