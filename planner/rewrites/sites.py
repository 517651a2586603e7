"""What all rewrites have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Error, suggestion
from planner.rewrites.forecast import Forecast
from topology.model.application import Application, Queue, Rule


class Refused(Error):
    """A rewrite would change what the application does, or has nothing to work on. The text says why."""


@dataclass(frozen=True)
class Rewrite:
    name: str
    needs: str
    """What a place for it looks like."""
    relaxes: str
    """The guarantee that it gives up, in plain words that hold for each of its sites."""
    places: Callable[[Application], Iterable[tuple[str, str]]]
    """Where it has something to work on, whether or not it may: each place, with a queue of the fragment it is in."""
    apply: Callable[[Application, str, Forecast], ast.Program]
    """Rewrites one place and tells the forecast what that costs, or raises `Refused`."""


class RewriteSite(NamedTuple):
    rewrite: Rewrite
    place: str

    @property
    def name(self) -> str:
        return f"{self.rewrite.name}:{self.place}"


def rule_at(application: Application, name: str) -> Rule:
    if name not in application.rules:
        raise Refused(f"there is no rule {name}{suggestion(name, application.rules)}")
    return application.rules[name]


def queue_at(application: Application, name: str) -> Queue:
    if name not in application.queues:
        raise Refused(f"there is no queue {name}{suggestion(name, application.queues)}")
    return application.queues[name]


def listed(names: Iterable[str]) -> str:
    *others, last = sorted(names)
    return f"{', '.join(others)} and {last}" if others else last
