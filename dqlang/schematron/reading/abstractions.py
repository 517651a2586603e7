"""Instantiates abstract rules and abstract patterns."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from dqlang.errors import Diagnostics, Position, suggestion
from dqlang.schematron.reading.size_limit import SizeLimit, check_chain
from dqlang.schematron.reading.sources import WHITE_SPACE, RuleSetElement

_EXPRESSIONS = ("context", "test", "select", "path", "value", "subject")
_REFERENCE = re.compile(r"\$(\w(?:[\w.:-]*\w)?)")


def concrete_patterns(schema: RuleSetElement, diagnostics: Diagnostics) -> list[RuleSetElement]:
    """The patterns that are not abstract, with no `is-a`, no `extends` and no abstract rule left in them."""
    expander, patterns = _Expander(schema, diagnostics), []
    for pattern in schema.named("pattern"):
        if not pattern.is_abstract:
            concrete = replace(pattern, content=())  # Phases still know a pattern that is in error.
            with diagnostics.recovering():
                concrete = expander.pattern(pattern)
            patterns.append(concrete)
    return patterns


class _Expander:
    def __init__(self, schema: RuleSetElement, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._limit = SizeLimit()
        self._patterns = _abstract(schema, "pattern")
        self._rules = {
            name: rule
            for parent in schema.named("pattern", "rules")
            for name, rule in _abstract(parent, "rule").items()
        }
        self._variables = {one.token("name") or "" for one in schema.walk() if one.is_a("let")}

    def pattern(self, pattern: RuleSetElement) -> RuleSetElement:
        if "is-a" not in pattern.attributes:
            return replace(pattern, content=tuple(self._content(pattern)))
        if rules := pattern.named("rule"):
            raise rules[0].error("a pattern with `is-a` takes its rules from the abstract pattern, and has none itself")
        content = self._content(_named(self._patterns, pattern, "is-a", "pattern"))
        parameters = _Parameters(pattern.named("param"), self._variables, self._limit)
        return replace(pattern, content=(*pattern.named("let"), *map(parameters.applied, content)))

    def _content(self, pattern: RuleSetElement) -> Iterator[RuleSetElement]:
        rules = self._rules | own if (own := _abstract(pattern, "rule")) else self._rules
        for child in pattern.named("let", "rule"):
            self._limit.count_element(child)
            if not child.is_abstract:
                yield replace(child, content=tuple(self._extended((child,), rules))) if child.is_a("rule") else child

    def _extended(self, chain: tuple[RuleSetElement, ...], rules: Mapping[str, RuleSetElement]) -> list[RuleSetElement]:
        """The content of the last rule of a chain in which each rule extends the next."""
        content = []
        for child in chain[-1].children:
            for element in child.walk():
                self._limit.count_element(element)
            if not child.is_a("extends"):
                content.append(child)
                continue
            with self._diagnostics.recovering():
                rule = _named(rules, child, "rule", "rule")
                check_chain(chain, rule, child, child.required("rule"))
                content += self._extended((*chain, rule), rules)
        return content


class _Parameters:
    """The parameters of one instance of an abstract pattern, which are replaced as text.

    As in SchXslt, the longest name that follows a `$` wins, and a value may use the parameters with shorter names.
    """

    def __init__(self, parameters: list[RuleSetElement], variables: Collection[str], limit: SizeLimit) -> None:
        self._variables = variables
        self._limit = limit
        self._values: dict[str, str] = {}
        self._positions: dict[str, Position] = {}
        self._longest = 0
        longest_first = sorted(parameters, key=lambda one: -len(one.required("name")))
        for parameter in reversed(longest_first):
            name, value = parameter.required("name"), parameter.attributes.get("value", "")
            self._values[name] = self._in_expression(value, parameter.position)
            self._positions[f"${name}"] = parameter.position
            self._longest = len(name)

    def applied(self, element: RuleSetElement) -> RuleSetElement:
        attributes, origins = dict(element.attributes), {}
        for name, text in element.attributes.items():
            if name in _EXPRESSIONS:
                attributes[name] = self._in_expression(text, element.position)
                origins[name] = self._positions.get(text.strip(WHITE_SPACE), element.position)
        content = [
            self._in_message(part, element.position) if isinstance(part, str) else self.applied(part)
            for part in element.content
        ]
        return replace(element, attributes=attributes, content=tuple(content), origins=origins)

    def _in_expression(self, text: str, position: Position) -> str:
        def replacement(reference: re.Match[str]) -> str:
            name = reference[1]
            if name in self._values or name not in self._variables:
                for length in range(min(len(name), self._longest), 0, -1):
                    if name[:length] in self._values:
                        return self._counted(self._values[name[:length]], position) + name[length:]
            return reference[0]

        return _REFERENCE.sub(replacement, text)

    def _in_message(self, text: str, position: Position) -> str:
        return _REFERENCE.sub(lambda found: self._counted(self._values.get(found[1], found[0]), position), text)

    def _counted(self, text: str, position: Position) -> str:
        self._limit.count_text(len(text), position)
        return text


def _abstract(parent: RuleSetElement, kind: str) -> dict[str, RuleSetElement]:
    return {name: child for child in parent.named(kind) if child.is_abstract and (name := child.token("id"))}


def _named(known: Mapping[str, RuleSetElement], reference: RuleSetElement, attribute: str, kind: str) -> RuleSetElement:
    name = reference.required(attribute)
    if name not in known:
        raise reference.error(f"there is no abstract {kind} {name}{suggestion(name, known)}")
    return known[name]
