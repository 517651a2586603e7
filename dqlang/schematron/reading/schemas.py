"""Runs the steps from the files of a rule set to its model, and declares its global variables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, alternatives
from dqlang.files.finder import FileFinder
from dqlang.limits import allow_deep_recursion
from dqlang.schematron.model import Pattern, SchematronSchema, ValidationPhase
from dqlang.schematron.reading.abstractions import concrete_patterns
from dqlang.schematron.reading.expressions import ExpressionTranslator, Variables, nested, with_current
from dqlang.schematron.reading.generated import generated_name
from dqlang.schematron.reading.inclusion import OLD_SCHEMATRON, with_includes
from dqlang.schematron.reading.instructions import InstructionTranslator
from dqlang.schematron.reading.phases import with_phases
from dqlang.schematron.reading.rules import RuleTranslator
from dqlang.schematron.reading.size_limit import RuleSetTooLarge
from dqlang.schematron.reading.sources import SCH, RuleSetElement, SourceFiles, rule_set_error
from dqlang.schematron.reading.stylesheet import XsltDeclarations
from dqlang.schematron.reading.xpath import XPathReader
from dqlang.semantics.scopes import VariableKey, free_variables

_XPATH1_BINDINGS = ("xslt", "xslt1", "xpath")
_BINDINGS = (*_XPATH1_BINDINGS, "xslt2", "xslt3", "xpath2", "xpath3", "xpath31")

_Lets = dict[VariableKey, RuleSetElement]


def read_schema(file: Path, finder: FileFinder) -> SchematronSchema:
    """Raises `Error` if the file cannot be read, and else one `XQueryError` that lists all errors of the rule set."""
    allow_deep_recursion()
    files, diagnostics = SourceFiles(finder), Diagnostics()
    root = files.root(file)
    if root.is_a("schema", uri=OLD_SCHEMATRON):
        raise root.error(f"Schematron 1.5 is not supported; ISO Schematron has the namespace {SCH}")
    if not root.is_a("schema"):
        raise root.error(f"the root of a rule set must be `schema` in the namespace {SCH}")
    binding = (root.token("queryBinding") or "xslt").lower()
    if binding not in _BINDINGS:
        raise root.error(f"the query binding {binding} is not supported; use {alternatives(_BINDINGS)}")
    try:
        schema = with_includes(root, files, diagnostics)
        patterns = concrete_patterns(schema, diagnostics)
    except RuleSetTooLarge as error:
        raise rule_set_error(str(error), error.position) from None
    if not patterns and not diagnostics.has_errors:
        raise root.error("the rule set has no pattern that is not abstract, so it would accept every document")
    reader = XPathReader(schema, diagnostics)
    expressions = ExpressionTranslator(reader, finder, diagnostics, is_xpath1=binding in _XPATH1_BINDINGS)
    return _SchemaTranslator(expressions).schema(schema, patterns, XsltDeclarations(schema, files, expressions))


class _SchemaTranslator:
    """The variables of the schema, of its phases and of its patterns are all global, as in SchXslt.

    A variable of a pattern whose name is also declared elsewhere is renamed, and seen only by that pattern.
    """

    def __init__(self, expressions: ExpressionTranslator) -> None:
        self._expressions = expressions
        self._diagnostics = expressions.diagnostics

    def schema(
        self, schema: RuleSetElement, patterns: Sequence[RuleSetElement], xslt: XsltDeclarations
    ) -> SchematronSchema:
        of_schema = xslt.variables | self._lets(schema, xslt.variables)
        of_phases = {phase.token("id") or "": self._lets(phase, of_schema) for phase in schema.named("phase")}
        of_patterns = [self._lets(pattern, {}) for pattern in patterns]
        shared = {key: ast.Name(*key) for lets in (of_schema, *of_phases.values()) for key in lets}
        counts = Counter([*shared, *(key for lets in of_patterns for key in lets)])
        shared |= {key: ast.Name(*key) for key, count in counts.items() if count == 1}

        declarations: list[ast.Declaration] = [*self._declarations(of_schema, shared)]
        translated = []
        for number, (pattern, lets) in enumerate(zip(patterns, of_patterns, strict=True)):
            scope = nested(shared, {key: generated_name(f"{key[1]}.{number}") for key in lets if counts[key] > 1})
            declarations += self._declarations(lets, scope)
            rules = (RuleTranslator(self._expressions).rule(rule, scope) for rule in pattern.named("rule"))
            translated.append(Pattern(pattern.token("id"), tuple(rules)))
        variables = {name: list(self._declarations(lets, shared)) for name, lets in of_phases.items() if lets}
        declarations += xslt.translated(shared)
        declarations += (*self._expressions.documents.values(), *self._expressions.helpers.declarations.values())

        declared = self._expressions.reader.declared
        prefixes = declared | {prefix: uri for prefix, uri in schema.prefixes.items() if prefix not in declared}
        namespaces = (ast.NamespaceDecl(prefix, uri, position=schema.position) for prefix, uri in prefixes.items())
        whole = ValidationPhase(ast.Module(str(schema.file), (*namespaces, *declarations)), tuple(translated))
        return with_phases(schema, whole, variables, self._diagnostics)

    def _lets(self, parent: RuleSetElement, taken: _Lets) -> _Lets:
        lets: _Lets = {}
        for let in parent.named("let"):
            with self._diagnostics.recovering():
                name = self._expressions.reader.name(let)
                if name.expanded in lets or name.expanded in taken:
                    raise let.error(f"the variable ${name} is declared twice")
                lets[name.expanded] = let
        return lets

    def _declarations(self, lets: _Lets, scope: Variables) -> Iterator[ast.VariableDecl]:
        for key, let in lets.items():
            value = InstructionTranslator(self._expressions).variable(let, scope[key], scope).value
            if scope[key].expanded in free_variables(value):
                self._diagnostics.report(let.error(f"the variable ${key[1]} is defined by itself"))
            yield ast.VariableDecl(scope[key], None, with_current(value), position=let.position)
