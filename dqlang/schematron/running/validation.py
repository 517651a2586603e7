"""The state of one validation."""

from typing import Any, NamedTuple

from dqlang.context import Evaluation
from dqlang.errors import Position, XQueryError
from dqlang.limits import check_characters
from dqlang.limits.time_limit import WATCHDOG
from dqlang.xdm.index import TreeIndex
from dqlang.xdm.items import Item, is_node, type_name
from dqlang.xdm.nodes import Element, Node

MAX_FINDINGS = 100_000
"""More are an error, since a list that is cut short could hide a fatal finding behind warnings."""


class CompiledAssertion(NamedTuple):
    """A compiled assertion holds what its findings and its errors say of it."""

    place: int
    """Among those of its rule."""
    keyword: str
    id: str
    flag: str
    role: str
    position: Position


class RawFinding(NamedTuple):
    """A raw finding has nodes in the place of a location."""

    pattern: int
    context: Node
    subject: Node
    assertion: CompiledAssertion
    text: str


class Validation(Evaluation):
    """A validation is the evaluation of one rule set on one document. The document is its `qs:message()`."""

    assertion: CompiledAssertion | None = None
    """The one that is being evaluated."""
    node: Node | None = None
    """The node that a rule is being tried on."""
    pattern = 0
    """The place of the running pattern in its phase."""

    def __init__(self, root: Element, now: int) -> None:
        super().__init__(None, None, now, root)
        self.budget = WATCHDOG.local.thread.budget or self.budget
        self.index = TreeIndex(root)
        self.children = self.index.children
        self.shared: dict[object, object] = {}
        """The values of shared expressions: by number, or by number and node."""
        self.guarded: dict[object, list[Any]] = {}
        """The guarded assertions that the document's features let run, by rule."""
        self.findings: list[RawFinding] = []
        self._characters = 0

    def report(self, text: str, subject: Item | None = None) -> None:
        """Adds a finding of the running assertion."""
        assert self.assertion
        assert self.node is not None
        if len(self.findings) == MAX_FINDINGS:
            raise XQueryError("DQLM0003", f"the document has more than {MAX_FINDINGS:,} findings")
        if subject is None:
            subject = self.node
        if not is_node(subject):
            raise XQueryError("XPTY0004", f"the subject must be a node, and is of type {type_name(subject)}")
        self.count_characters(text)
        self.findings.append(RawFinding(self.pattern, self.node, subject, self.assertion, text))

    def count_characters(self, text: str) -> None:
        """Holds the texts and locations of all findings together to the limit of one string."""
        self._characters += len(text)
        check_characters(self._characters)
