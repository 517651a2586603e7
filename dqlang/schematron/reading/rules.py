"""Translates a rule: its context, its variables, and its assertions with their messages."""

from collections.abc import Iterator
from dataclasses import replace

from dqlang import ast
from dqlang.schematron.model import Assertion, ContextRule, MatchPattern
from dqlang.schematron.reading.expressions import ExpressionTranslator, Variables, nested
from dqlang.schematron.reading.generated import call, sequence
from dqlang.schematron.reading.instructions import InstructionTranslator
from dqlang.schematron.reading.match_patterns import match_patterns
from dqlang.schematron.reading.positions import with_positions
from dqlang.schematron.reading.sources import XSL, RuleSetElement
from dqlang.semantics.scopes import VariableKey
from dqlang.xdm.casting import collapse_whitespace


class RuleTranslator:
    """A rule translator reports the errors of a rule, and leaves out the parts that have them."""

    def __init__(self, expressions: ExpressionTranslator) -> None:
        self._expressions = expressions
        self._instructions = InstructionTranslator(expressions)
        self._diagnostics = expressions.diagnostics

    def rule(self, rule: RuleSetElement, variables: Variables) -> ContextRule:
        """All variables of a rule are in scope for all of its assertions, also for those that stand before them."""
        context: tuple[MatchPattern, ...] = ()
        with self._diagnostics.recovering():
            position = rule.position_of("context")
            context = match_patterns(self._expressions.text(rule.required("context"), rule, variables, position))
        lets, own = [], dict[VariableKey, ast.Name]()
        scope = nested(variables, own)
        for let in rule.named("let"):
            with self._diagnostics.recovering():
                name = self._expressions.reader.name(let)
                clause = self._instructions.variable(let, name, scope)
                lets.append(replace(clause, value=with_positions(clause.value)))
                if own.setdefault(name.expanded, name) is not name:
                    raise let.error(f"the variable ${name} is declared twice in this rule")
        assertions = tuple(self._assertion(one, rule, scope) for one in rule.named("assert", "report"))
        return ContextRule(context, tuple(lets), assertions, rule.position)

    def _assertion(self, element: RuleSetElement, rule: RuleSetElement, variables: Variables) -> Assertion:
        located = next((one for one in (element, rule) if one.token("subject")), None)
        return Assertion(
            is_report=element.is_a("report"),
            test=with_positions(self._expressions.attribute(element, "test", variables)),
            message=with_positions(self._message(element, variables)),
            id=element.token("id"),
            flag=element.token("flag") or rule.token("flag"),
            role=element.token("severity") or element.token("role") or rule.token("role"),
            subject=with_positions(self._expressions.attribute(located, "subject", variables)) if located else None,
            position=element.position,
        )

    def _message(self, assertion: RuleSetElement, variables: Variables) -> ast.Expr:
        at, parts = assertion.position, list(self._parts(assertion, variables))
        if all(isinstance(part, str) for part in parts):
            return ast.Literal(collapse_whitespace("".join(map(str, parts))), position=at)
        strings = (ast.Literal(part, position=at) if isinstance(part, str) else part for part in parts)
        return call("normalize-space", call("string-join", sequence(strings, at), at=at), at=at)

    def _parts(self, parent: RuleSetElement, variables: Variables) -> Iterator[str | ast.Expr]:
        """The texts and the computed strings of a message. Markup such as `emph` gives its content."""
        for part in parent.content:
            if isinstance(part, str):
                yield part
            elif part.is_a("name") and not part.token("path"):
                yield call("name", at=part.position)
            elif part.is_a("name", "value-of"):
                attribute = "path" if part.is_a("name") else "select"
                yield self._instructions.text_of(self._expressions.attribute(part, attribute, variables))
            elif part.uri == XSL:
                nodes = self._instructions.content([part], variables, part.position)
                yield call(
                    "string", ast.ComputedNode("document", None, nodes, position=part.position), at=part.position
                )
            else:
                yield from self._parts(part, variables)
