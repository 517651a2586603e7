"""Gives each phase its patterns and its declarations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dqlang import ast
from dqlang.errors import Diagnostics, XQueryError, suggestion
from dqlang.schematron.model import ALL_PATTERNS, CURRENT, DEFAULT_PHASE, PathPattern, Pattern, ValidationPhase
from dqlang.schematron.reading.generated import sequence
from dqlang.schematron.reading.sources import SourceElement, rule_set_error
from dqlang.semantics.symbols import Definition, SymbolTable


def phases_of(
    schema: SourceElement,
    whole: ValidationPhase,
    variables: Mapping[str, Sequence[ast.VariableDecl]],
    diagnostics: Diagnostics,
) -> dict[str, ValidationPhase]:
    """`whole` has all patterns and the common declarations, and `variables` those of each phase that has any."""
    phases = {ALL_PATTERNS: whole}
    for phase in schema.named("phase"):
        with diagnostics.recovering():
            if (name := phase.required("id")) in phases:
                raise phase.error(f"the phase {name} is declared twice")
            active = _active(phase, whole.patterns, diagnostics)
            phases[name] = replace(whole, patterns=tuple(one for one in whole.patterns if one.id in active))
    default = schema.token("defaultPhase") or ALL_PATTERNS
    if default not in phases:
        diagnostics.report(schema.error(f"there is no phase {default}{suggestion(default, phases)}"))
        return phases
    for name in list(phases) if variables else ():
        phases[name], errors = _with_variables(name, phases[name], variables.get(name, ()))
        if errors and name == ALL_PATTERNS != default:
            del phases[name]
            continue
        for error in errors:
            diagnostics.report(error)
    return {DEFAULT_PHASE: phases[default], **phases}


def _active(phase: SourceElement, patterns: Sequence[Pattern], diagnostics: Diagnostics) -> set[str]:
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
