"""Turns the records of steps into errors and warnings.

A program is interpreted twice. With all that the schemas allow, a step that matches nothing is an error. Then the
roots from imported namespaces are left out, and wildcards do not count. A step that matches nothing only then is a
warning if it looks like a mistake, and an error if it is plainly one, as with a forgotten namespace: most schemas for
invoices have both, and would else excuse nearly any path.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from dqlang import ast
from dqlang.errors import Diagnostics, alternatives, codes
from dqlang.paths.advice import Advisor, Confidence, Suggestion
from dqlang.paths.graph import SchemaNode
from dqlang.paths.interpreter import StepRecord
from dqlang.paths.node_tests import WantedName, wanted_name
from dqlang.paths.spelling import PrefixScope

_MAX_HOLDERS = 3


class StepVerdicts:
    """The verdicts on the steps of a program, from its two interpretations."""

    def __init__(self, possible: Mapping[int, StepRecord], likely: Mapping[int, StepRecord]) -> None:
        self._possible = possible
        self._likely = likely

    def report(self, module: ast.Module, diagnostics: Diagnostics) -> None:
        for step, constructors, is_alternative in self._steps(module):
            possible, likely = self._possible[id(step)], self._likely.get(id(step), StepRecord())
            wanted = wanted_name(step)
            if not (wanted and (possible.is_dead or (likely.is_undeclared and wanted.local))):
                continue
            contexts = list(likely.contexts or possible.contexts)
            scope = PrefixScope(module.declarations, constructors)
            advisor = Advisor(step.axis, wanted, scope, {node.graph for node in contexts})
            advice = advisor.advice(contexts)
            if possible.is_dead and advice.is_listing:
                wider = advisor.advice(list(possible.contexts))
                advice = wider if wider.confidence is Confidence.SLIP else advice
            if (possible.is_dead and not is_alternative) or _is_plain_mistake(possible, likely, advice):
                diagnostics.error(codes.DEAD_STEP, _message(step, wanted, contexts, "", advice), step.position)
            elif advice.confidence >= _confidence_to_warn(likely, is_alternative):
                message = _message(step, wanted, contexts, _exception(possible, likely), advice)
                diagnostics.warning(codes.UNLIKELY_STEP, message, step.position)

    def _steps(self, module: ast.Module) -> Iterator[tuple[ast.Step, tuple[ast.NamespaceAttribute, ...], bool]]:
        """Yields each step that was evaluated, the namespaces of the constructors around it, and whether it is part
        of one alternative among others that do match."""
        pending: list[tuple[ast.Node, tuple[ast.NamespaceAttribute, ...], bool]] = [(module, (), False)]
        excused: set[int] = set()
        while pending:
            node, constructors, is_alternative = pending.pop()
            if isinstance(node, ast.DirectElement):
                constructors += node.namespaces
            elif isinstance(node, ast.Step) and id(node) in self._possible:
                yield node, constructors, is_alternative
            unsound = [choice for choice in _choices(node) if not self._is_sound(choice)]
            if len(unsound) < len(_choices(node)):
                excused.update(map(id, unsound))
            for child in reversed(ast.children(node)):
                pending.append((child, constructors, is_alternative or id(child) in excused))

    def _is_sound(self, choice: ast.Expr) -> bool:
        """Whether an alternative has steps, and all of them match. Of alternatives within it, one is enough."""
        has_steps, pending = False, list[ast.Node]([choice])
        while pending:
            if inner := _choices(node := pending.pop()):
                if not any(self._is_sound(one) for one in reversed(inner)):
                    return False
                has_steps = True
                continue
            if isinstance(node, ast.Step) and (record := self._likely.get(id(node))):
                if record.is_dead:
                    return False
                has_steps = True
            pending += ast.children(node)
        return has_steps


def _choices(node: ast.Node) -> Sequence[ast.Expr]:
    """The alternatives of `a | b`, `a or b` and `(a, b)[1]`, with which one rule serves several kinds of document."""
    match node:
        case ast.SetOperation("union", left, right):
            return left, right
        case ast.Logical("or", operands):
            return operands
        case ast.Filter(ast.SequenceExpr(items), ast.Literal(1)):
            return items
        case ast.FunctionCall(ast.Name(ast.FN, "head"), [ast.SequenceExpr(items)]):
            return items
    return ()


def _are_documents(nodes: Iterable[SchemaNode]) -> bool:
    return all(node.kind == "document" for node in nodes)


def _is_plain_mistake(possible: StepRecord, likely: StepRecord, advice: Suggestion) -> bool:
    """A wildcard excuses no slip if it lies under an imported root, and no wrong namespace if it lies elsewhere."""
    is_slip = advice.confidence is Confidence.SLIP and possible.is_undeclared
    return is_slip and (possible.is_dead or likely.is_dead or advice.is_wrong_namespace)


def _confidence_to_warn(likely: StepRecord, is_alternative: bool) -> Confidence:
    """The more usual it is to write such a step on purpose, the surer the suggestion must be."""
    if likely.matches_wildcard:
        return Confidence.LIKELY
    return Confidence.GUESS if is_alternative or _are_documents(likely.contexts) else Confidence.NONE


def _exception(possible: StepRecord, likely: StepRecord) -> str:
    """Says why a step is no error."""
    if possible.is_dead:
        return ", though another alternative does"
    if likely.matches_wildcard:
        return ", except through a wildcard"
    if possible.is_open:
        return ", though an external variable may name another schema"
    return ", except with a root from an imported namespace"


def _message(step: ast.Step, wanted: WantedName, contexts: list[SchemaNode], exception: str, advice: Suggestion) -> str:
    schemas = alternatives(dict.fromkeys(node.graph.name for node in contexts))
    holders = dict.fromkeys(node.local for node in contexts)
    shown, place = str(wanted), "here"
    if step.axis not in ("child", "attribute"):
        shown = f"{step.axis}::{shown}"
    elif _are_documents(contexts):
        place = "as the root"
    elif len(holders) <= _MAX_HOLDERS and all(holders):
        place = f"in {alternatives(holders)}"
    return f"the step {shown} matches nothing that {schemas} allows {place}{exception}: {advice.text}"
