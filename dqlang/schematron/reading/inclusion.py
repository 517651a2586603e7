"""Replaces `include` and `extends href` by what they name, and refuses elements that cannot stand where they do."""

from dataclasses import replace
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, suggestion
from dqlang.schematron.reading.size_limit import SizeLimit, check_chain
from dqlang.schematron.reading.sources import SCH, XSL, RuleSetElement, SourceFiles

OLD_SCHEMATRON = "http://www.ascc.net/xml/schematron"

_PROSE = ("title", "p")
_INLINE = ("name", "value-of", "emph", "dir", "span")
_CHILDREN = {
    "schema": ("ns", "let", "phase", "pattern", "rules", "diagnostics", "properties", *_PROSE),
    "phase": ("let", "active", *_PROSE),
    "pattern": ("let", "rule", "param", *_PROSE),
    "rules": ("rule", *_PROSE),
    "rule": ("let", "assert", "report", "extends", *_PROSE),
    "assert": _INLINE,
    "report": _INLINE,
    **dict.fromkeys(("emph", "dir", "span"), _INLINE),
    **dict.fromkeys(("ns", "param", "extends", "name", "value-of"), ()),
}
"""The content of any other element is documentation, or the value of a variable."""
_UNSUPPORTED_ATTRIBUTES = {"pattern": ("documents",), "rule": ("visit-each",), "phase": ("when", "from")}


def with_includes(schema: RuleSetElement, files: SourceFiles, diagnostics: Diagnostics) -> RuleSetElement:
    return _Includer(files, diagnostics).expanded(schema, (schema,))


class _Includer:
    def __init__(self, files: SourceFiles, diagnostics: Diagnostics) -> None:
        self._files = files
        self._diagnostics = diagnostics
        self._limit = SizeLimit()
        self._ids: dict[Path, dict[str | None, RuleSetElement]] = {}

    def expanded(self, element: RuleSetElement, chain: tuple[RuleSetElement, ...]) -> RuleSetElement:
        """`chain` holds the included elements that this one lies in."""
        self._limit.count_element(element)
        if element.uri != SCH or element.local not in _CHILDREN:
            return element
        for attribute in _UNSUPPORTED_ATTRIBUTES.get(element.local, ()):
            if attribute in element.attributes:
                self._diagnostics.report(element.error(f"the attribute {attribute} of {element} is not supported"))
        content: list[str | RuleSetElement] = []
        for part in element.content:
            if isinstance(part, str):
                content.append(part)
                continue
            with self._diagnostics.recovering():
                content += self._replacement(part, element, chain)
        return replace(element, content=tuple(content))

    def _replacement(
        self, child: RuleSetElement, parent: RuleSetElement, chain: tuple[RuleSetElement, ...]
    ) -> list[RuleSetElement]:
        if not (child.is_a("include") or (child.is_a("extends") and "href" in child.attributes)):
            _check_place(child, parent)
            return [self.expanded(child, chain)]
        self._limit.count_element(child)
        href = child.required("href")
        target = self._target(href, child)
        check_chain(chain, target, child, href)
        if child.is_a("include"):
            if target.is_a(parent.local) or target.uri not in (SCH, XSL):
                advice = "; `extends` takes its content" if target.uri == SCH else ", which is not ISO Schematron"
                raise child.error(f"{href} holds {target}{advice}")
            return self._replacement(target, parent, (*chain, target))
        if not target.is_a(parent.local):
            raise child.error(f"`extends` in {parent} must name another {parent}, but {href} holds {target}")
        return self.expanded(target, (*chain, target)).children

    def _target(self, href: str, reference: RuleSetElement) -> RuleSetElement:
        location, _, fragment = href.partition("#")
        root = self._files.referenced(location, reference)
        if not fragment:
            return root
        if root.file not in self._ids:
            backwards = [element for element in root.walk() if element.uri == SCH][::-1]
            self._ids[root.file] = {one.token(name): one for name in (f"{{{ast.XML}}}id", "id") for one in backwards}
        if fragment not in self._ids[root.file]:
            raise reference.error(f"{root.file.name} has no element with the id {fragment}")
        return self._ids[root.file][fragment]


def _check_place(child: RuleSetElement, parent: RuleSetElement) -> None:
    """Elements of other vocabularies are annotations, unless they look like a part of the rule set."""
    allowed = _CHILDREN[parent.local]
    if child.uri == SCH and child.local not in allowed:
        raise child.error(f"{child} is not supported in {parent}{suggestion(child.local, allowed)}")
    if child.uri == XSL and allowed is not _INLINE and not parent.is_a("schema"):
        raise child.error(f"{child} is not supported in {parent}")
    if (
        child.uri in ("", OLD_SCHEMATRON)
        and allowed is not _INLINE
        and child.local in {*allowed, "include"} - {*_PROSE}
    ):
        raise child.error(f"{child} must be in the namespace {SCH}")
