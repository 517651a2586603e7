"""The compiled forms of the files that expressions name, as functions see them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dqlang.errors import Diagnostic, Finding
from dqlang.files.stylesheets import Stylesheet
from dqlang.xdm.nodes import Node


class RuleSet(Protocol):
    """A rule set is a compiled Schematron schema. Several threads may use one at a time."""

    @property
    def phases(self) -> Collection[str]:
        """The ids of the phases that it declares, and that can run."""

    @property
    def phase_errors(self) -> Mapping[str, Diagnostic]:
        """The reason why a phase cannot run, by its id or as `#ALL`."""

    def findings(self, node: Node, phase: str | None, now: int) -> Sequence[Finding]:
        """Validates the node. It runs inside `entered`, and so within the caller's time limit. Raises `XQueryError`.

        The phase is one of `phases`, `#ALL`, or `#DEFAULT` like `None`. `now` is in microseconds since 1970.
        """


@dataclass(frozen=True)
class LoadedFiles:
    """The loaded files of one source file, each by the literal that names it."""

    rule_sets: dict[str, RuleSet] = field(default_factory=dict)
    stylesheets: dict[str, Stylesheet] = field(default_factory=dict)
