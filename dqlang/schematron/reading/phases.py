"""Gives each phase its patterns and its declarations."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dqlang import ast
from dqlang.errors import MAX_ERRORS, Diagnostics, XQueryError, suggestion
from dqlang.schematron.model import (
    ALL_PATTERNS,
    CURRENT,
    DEFAULT_PHASE,
    PathPattern,
    Pattern,
    SchematronSchema,
    ValidationPhase,
)
from dqlang.schematron.reading.generated import sequence
from dqlang.schematron.reading.sources import RuleSetElement, rule_set_error
from dqlang.semantics.symbols import Definition, SymbolTable


def with_phases(
    schema: RuleSetElement,
    whole: ValidationPhase,
    variables: Mapping[str, Sequence[ast.VariableDecl]],
    diagnostics: Diagnostics,
) -> SchematronSchema:
    """`whole` has all patterns and the common declarations, and `variables` those of each phase that has any.

    Raises all errors that have been reported. Those of a phase count only if it is the default, so that a faulty
    phase does not keep the others from running.
    """
    phases, errors = {ALL_PATTERNS: whole}, defaultdict[str, Diagnostics](Diagnostics)
    default = schema.token("defaultPhase") or ALL_PATTERNS
    errors[default] = diagnostics
    for phase in schema.named("phase"):
        with diagnostics.recovering():
            if (name := phase.required("id")) in phases:
                raise phase.error(f"the phase {name} is declared twice")
            active = _active(phase, whole.patterns, errors[name])
            phases[name] = replace(whole, patterns=tuple(one for one in whole.patterns if one.id in active))
    if default not in phases:
        diagnostics.report(schema.error(f"there is no phase {default}{suggestion(default, phases)}"))
    for name in phases if variables else ():
        phases[name], unknown = _with_variables(name, phases[name], variables.get(name, ()))
        for error in unknown[:MAX_ERRORS]:
            errors[name].report(error)
    diagnostics.raise_errors()
    faulty = {name: found.errors[0] for name, found in errors.items() if found.has_errors}
    sound = {name: phase for name, phase in phases.items() if name not in faulty}
    return SchematronSchema({DEFAULT_PHASE: phases[default], **sound}, faulty)


def _active(phase: RuleSetElement, patterns: Sequence[Pattern], diagnostics: Diagnostics) -> set[str]:
    known, active = {pattern.id for pattern in patterns if pattern.id}, set()
    for element in phase.named("active"):
        with diagnostics.recovering():
            if (name := element.required("pattern")) not in known:
                raise element.error(f"there is no pattern {name}{suggestion(name, known)}")
            active.add(name)
    return active


def _with_variables(
    name: str, phase: ValidationPhase, variables: Sequence[ast.VariableDecl]
) -> tuple[ValidationPhase, list[XQueryError]]:
    """Keeps the declarations that the phase needs. The errors are its uses of the variables of other phases."""
    prolog = replace(phase.prolog, declarations=(*phase.prolog.declarations, *variables))
    body = sequence(_expressions(phase.patterns), None)
    symbols = SymbolTable(ast.Query(prolog, body))
    needed = symbols.definitions(body)
    errors = [
        rule_set_error(f"there is no variable ${node.name} in the phase {name}", node.position)
        for root in (body, *needed)
        for node, symbol in symbols.references(root)
        if symbol is None and isinstance(node, ast.VariableRef) and node.name.expanded != CURRENT.expanded
    ]
    settings = (found for found in prolog.declarations if not isinstance(found, Definition))
    return replace(phase, prolog=replace(prolog, declarations=(*settings, *needed))), errors


def _expressions(patterns: Sequence[Pattern]) -> Iterator[ast.Expr]:
    for rule in (rule for pattern in patterns for rule in pattern.rules):
        for context in rule.context:
            yield from (step.step for step in context.steps) if isinstance(context, PathPattern) else [context.nodes]
        parts = (part for one in rule.assertions for part in (one.test, one.message, one.subject) if part)
        yield ast.Flwor(rule.variables, sequence(parts, None))
