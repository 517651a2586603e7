"""Describes a rewrite, and the sites in an application at which it can be applied."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import Error, suggestion
from planner.rewrites.forecast import Forecast
from topology.model.application import Application, Queue, Rule


class Refused(Error):
    """A refusal says why a rewrite would change what the application does, or has nothing to work on."""


@dataclass(frozen=True)
class Rewrite:
    """A rewrite turns a program into one that is easier to distribute, and relaxes one guarantee for that."""

    name: str
    needs: str
    """Describes the places that it works on, for users."""
    relaxes: str
    """The guarantee that it gives up, in plain words that hold for each of its sites."""
    places: Callable[[Application], Iterable[tuple[str, str]]]
    """Finds the candidate places, whether or not they are safe, each with a queue of its fragment."""
    apply: Callable[[Application, str, Forecast], ast.Program]
    """Rewrites one place and tells the forecast what that costs, or raises `Refused`."""


class RewriteSite(NamedTuple):
    """A site is one rewrite at one place, such as a rule or a queue."""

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
