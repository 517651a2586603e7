"""Parses the XPath in the attributes of a rule set, with the parser of XQuery."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Diagnostics, Position, Span, XQueryError, suggestion
from dqlang.limits import MAX_NESTING
from dqlang.schematron.reading.sources import XSL, RuleSetElement, rule_set_error
from dqlang.syntax import namespaces, types
from dqlang.syntax.expressions import ExpressionParser
from dqlang.syntax.parser import Parser, limit_depth
from dqlang.syntax.scanner import SYNTAX, TokenKind

_Parsed = TypeVar("_Parsed", bound=ast.Node)

_PREDECLARED = {
    **{
        prefix: ast.PREDECLARED_NAMESPACES[prefix]
        for prefix in ("xml", "xs", "xsi", "fn", "math", "map", "array", "qs")
    },
    "xsd": ast.XS,  # The ISO skeleton declares it, and published rule sets rely on that.
}
_UNPREFIXED = {namespaces.ELEMENT: "", namespaces.FUNCTION: ast.FN, namespaces.NO_NAMESPACE: "", namespaces.XQUERY: ""}
_STRING_OR_RETURN = re.compile(r"""("[^"]*"|'[^']*')|\r""")
_EXCERPT = 30


def check_nesting(tree: ast.Node) -> None:
    """Holds a tree that is made of many expressions to the limit of one."""
    try:
        limit_depth(tree, MAX_NESTING)
    except XQueryError as error:
        raise rule_set_error(error.description, tree.position) from None


class _XPathParser(ExpressionParser):
    """A parser for which `&` and a carriage return in a string are plain characters. All nodes get one position."""

    def __init__(self, text: str, position: Position) -> None:
        self._span = position.span
        super().__init__(text, position.file)
        self.text = _STRING_OR_RETURN.sub(lambda found: found[1] or " ", text) if "\r" in text else text
        self.extent = "the expression"

    def span(self, start: int, anchor: int | None = None, end: int | None = None) -> Span:
        return self._span

    def unescape(self, text: str, offset: int) -> str:
        return text

    def error(self, problem: str, offset: int | None = None, code: str = SYNTAX) -> XQueryError:
        at = self.offset() if offset is None else offset
        start, end = max(0, at - _EXCERPT), at + _EXCERPT
        excerpt = f"{'…' * (start > 0)}{' '.join(self.text[start:end].split())}{'…' * (end < len(self.text))}"
        return super().error(f"{problem} (in `{excerpt}`)" if excerpt else problem, at, code)


class XPathReader:
    """An XPath reader parses expressions, types and names, and resolves their prefixes.

    The `ns` elements declare the prefixes. An `xmlns` declaration overrides them in XSLT, and adds to them elsewhere.
    """

    def __init__(self, schema: RuleSetElement, diagnostics: Diagnostics) -> None:
        self.declared: dict[str, str] = {}
        self._scopes: dict[tuple[int, bool], dict[str, str]] = {}
        for ns in schema.named("ns"):
            with diagnostics.recovering():
                prefix, uri = ns.required("prefix"), ns.required("uri")
                if self.declared.setdefault(prefix, uri) != uri:
                    raise ns.error(f"the prefix {prefix} is declared twice, for different namespaces")

    def expression(self, text: str, element: RuleSetElement, position: Position) -> ast.Expr:
        return self._parsed(Parser.expression, text, element, position)

    def sequence_type(self, element: RuleSetElement) -> ast.SequenceType | None:
        """The type in the attribute `as`, if there is one."""
        text = element.token("as")
        return self._parsed(types.sequence_type, text, element, element.position) if text else None

    def name(self, element: RuleSetElement, text: str | None = None) -> ast.Name:
        """The name in `text`, or else in the attribute `name`. Without a prefix, it is in no namespace."""
        text = element.required("name") if text is None else text
        return self._parsed(lambda p: p.name(namespaces.NO_NAMESPACE), text, element, element.position)

    def enclosed(self, text: str, element: RuleSetElement) -> tuple[str, str]:
        """Splits text that starts with `{` into the expression in the braces, and the rest."""
        try:
            (parser := _XPathParser(text, element.position)).enclosed()
        except XQueryError as error:
            raise element.error(error.description) from None
        return text[1 : parser.at - 1], text[parser.at :]

    def _parsed(
        self, production: Callable[[Parser], _Parsed], text: str, element: RuleSetElement, position: Position
    ) -> _Parsed:
        try:
            parser = _XPathParser(text, position)
            tree = production(parser)
            if parser.peek().kind is not TokenKind.END:
                raise parser.expected("the end")
            if len(text) > MAX_NESTING:
                limit_depth(tree, MAX_NESTING)
        except XQueryError as error:
            raise rule_set_error(error.description, position) from None
        scope = self._scope(element)
        resolving = ChainMap(scope)
        for name, key, _ in parser.namespaces.take_pending():
            if not namespaces.PendingName(name, key, resolving).resolve():
                advice = suggestion(key, scope.keys() - _UNPREFIXED.keys()) or "; declare it with an `ns` element"
                raise rule_set_error(f"the prefix {key} is not declared{advice}", position)
        return tree

    def _scope(self, element: RuleSetElement) -> dict[str, str]:
        key = id(element.prefixes), element.uri == XSL
        if key not in self._scopes:
            order: list[Mapping[str, str]] = [self.declared, element.prefixes]
            weaker, stronger = order if element.uri == XSL else order[::-1]
            self._scopes[key] = {**_PREDECLARED, **weaker, **stronger, **_UNPREFIXED}
        return self._scopes[key]
