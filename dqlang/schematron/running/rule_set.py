"""A compiled rule set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dqlang.errors import Diagnostic, Finding, XQueryError
from dqlang.runtime.failures import EXHAUSTION, placed
from dqlang.schematron.model import ALL_PATTERNS, DEFAULT_PHASE
from dqlang.schematron.running.dispatch import RuleDispatcher
from dqlang.schematron.running.locations import Locator
from dqlang.schematron.running.validation import Validation
from dqlang.xdm import markup, nodes, trees
from dqlang.xdm.nodes import Document, Element, Node


class CompiledPhase(NamedTuple):
    """A compiled phase has its patterns, and the prefix for each namespace that locations may use."""

    dispatcher: RuleDispatcher
    prefixes: Mapping[str, str]


@dataclass(frozen=True)
class CompiledRuleSet:
    """A compiled rule set implements `RuleSet`. It holds nothing of a document, so threads can share it."""

    compiled_phases: Mapping[str, CompiledPhase]
    phase_errors: Mapping[str, Diagnostic]

    @property
    def phases(self) -> Collection[str]:
        return [name for name in self.compiled_phases if name not in (ALL_PATTERNS, DEFAULT_PHASE)]

    def findings(self, node: Node, phase: str | None, now: int) -> list[Finding]:
        """Returns the findings by pattern, then by the context node in document order, then by assertion."""
        chosen = self.compiled_phases[phase or DEFAULT_PHASE]
        validation, locator = Validation(_own_document(node), now), Locator(chosen.prefixes)
        try:
            chosen.dispatcher.run(validation)
        except (XQueryError, *EXHAUSTION) as cause:
            raise _blamed(placed(cause), validation, locator) from None
        return _in_order(validation, locator)


def _own_document(node: Node) -> Element:
    """The root element of a document that holds just the node. An element that is part of another tree is copied."""
    element = node.element if isinstance(node, Document) else node
    if type(element) is not Element:
        found = "a document without a single root element" if element is None else f"a {nodes.kind(element)} node"
        raise XQueryError("XPTY0004", f"a rule set validates a document or an element, and not {found}")
    if element.getparent() is None and trees.shape(element) == trees.DOCUMENT:
        return element
    return markup.parse_markup(markup.node_markup(element), trees.DOCUMENT)


def _blamed(error: XQueryError, validation: Validation, locator: Locator) -> XQueryError:
    """Names the assertion. The failing expression may be shared, and its own position that of another assertion."""
    if (assertion := validation.assertion) and validation.node is not None:
        name = f"{assertion.keyword} {assertion.id}".strip()
        error.description = f"{error.description} (in the {name} for {locator.location(validation.node)})"
        error.position = assertion.position
    return error


def _in_order(validation: Validation, locator: Locator) -> list[Finding]:
    contexts = validation.index.in_document_order([raw.context for raw in validation.findings])
    ranks = {node: rank for rank, node in enumerate(contexts)}
    findings = []
    for raw in sorted(validation.findings, key=lambda raw: (raw.pattern, ranks[raw.context], raw.assertion.place)):
        validation.count_characters(location := locator.location(raw.subject))
        findings.append(Finding(raw.assertion.id, raw.assertion.flag, raw.assertion.role, location, raw.text))
    return findings
