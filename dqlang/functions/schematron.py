"""`qs:schematron`, which holds a node against a rule set."""

from lxml import etree

from dqlang.context import Evaluation, StaticContext
from dqlang.errors import Finding, Position, XQueryError, codes, suggestion
from dqlang.files.loaded import RuleSet
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.xdm import trees
from dqlang.xdm.nodes import Node

_DEPENDS = Dependency.FILES | Dependency.CLOCK
_BUILT_IN_PHASES = ("#ALL", "#DEFAULT")


@function("qs:schematron", "node()", "xs:string", returns="element()*", static=True, depends=_DEPENDS)
@function("qs:schematron", "node()", "xs:string", "xs:string?", returns="element()*", static=True, depends=_DEPENDS)
def schematron(
    evaluation: Evaluation, static: StaticContext, node: Node, name: str, phase: str | None = None
) -> list[etree._Element]:
    if (rule_set := static.files.rule_sets.get(name)) is None:
        raise XQueryError(codes.UNREADABLE, f"the rule set {name} is not loaded, since no literal here names it")
    if phase is not None:
        check_phase(rule_set, name, phase, None)
    return [_element(finding) for finding in rule_set.findings(node, phase, evaluation.now)]


def check_phase(rule_set: RuleSet, name: str, phase: str, position: Position | None) -> None:
    if error := rule_set.phase_errors.get(phase):
        raise XQueryError(error.code, error.message, error.span)
    known = [*rule_set.phases, *_BUILT_IN_PHASES]
    if phase not in known:
        raise XQueryError(codes.UNKNOWN_NAME, f"{name} has no phase {phase}{suggestion(phase, known)}", position)


def _element(finding: Finding) -> etree._Element:
    element = finding.element()
    trees.label(element, trees.PARENTLESS)
    return element
