"""Translates the sequence constructors of XSLT: the bodies of functions, and the content of variables and messages."""

import re
from collections.abc import Iterator, Sequence

from lxml import etree

from dqlang import ast
from dqlang.errors import Position, alternatives
from dqlang.schematron.reading import xpath1
from dqlang.schematron.reading.expressions import ExpressionTranslator, Variables, nested, with_current
from dqlang.schematron.reading.generated import call, filled, sequence
from dqlang.schematron.reading.lazy_variables import LateBinder
from dqlang.schematron.reading.size_limit import MAX_VARIABLES
from dqlang.schematron.reading.sources import WHITE_SPACE, XSL, RuleSetElement, rule_set_error
from dqlang.semantics.scopes import VariableKey

_INSTRUCTIONS = ("variable", "sequence", "value-of", "copy-of", "text", "choose", "if", "for-each")
_ATTRIBUTES = {
    "function": ("name", "as", "override", "override-extension-function", "visibility", "cache", "new-each-time"),
    "param": ("name", "as", "select", "required"),
    "variable": ("name", "as", "select", "visibility"),
    "key": ("name", "match", "use"),
    "value-of": ("select", "separator", "disable-output-escaping"),
    "text": ("disable-output-escaping",),
    **dict.fromkeys(("sequence", "copy-of", "for-each"), ("select",)),
    **dict.fromkeys(("if", "when"), ("test",)),
    **dict.fromkeys(("choose", "otherwise"), ()),
    **dict.fromkeys(("stylesheet", "transform"), ("id", "version", "exclude-result-prefixes")),
}
_BRACES = re.compile(r"\{\{|\}\}|\{")
_BOOLEAN = ast.Name(ast.XS, "boolean")

_Content = Sequence[str | RuleSetElement]


def check_attributes(element: RuleSetElement) -> None:
    """Refuses an attribute that could change the meaning of an element of XSLT, such as `expand-text`."""
    for name in element.attributes:
        if name not in _ATTRIBUTES[element.local] and not name.startswith("{"):
            raise element.error(f"the attribute {name} of {element} is not supported")


def significant(content: _Content) -> list[str | RuleSetElement]:
    """The content without the texts that are only white space, which XSLT strips."""
    return [part for part in content if not isinstance(part, str) or part.strip(WHITE_SPACE)]


class InstructionTranslator:
    """An instruction translator reports what it cannot translate, and goes on with the next instruction.

    Its methods take `wanted`, the declared type of the result. If that is atomic, no text node is built for it.
    """

    def __init__(self, expressions: ExpressionTranslator, *, has_value_templates: bool = True) -> None:
        self._expressions = expressions
        self._has_value_templates = has_value_templates
        """Whether braces in an attribute enclose an expression. In the content of a `let` they do not."""
        self._helpers = expressions.helpers

    def variable(self, element: RuleSetElement, name: ast.Name, variables: Variables) -> ast.LetClause:
        """Translates a `let`, an `xsl:variable` or an `xsl:param`."""
        at, wanted = element.position, self._expressions.sequence_type(element)
        select, content = "select" if element.uri == XSL else "value", significant(element.content)
        inner = InstructionTranslator(self._expressions, has_value_templates=element.uri == XSL)
        value: ast.Expr
        if select in element.attributes:
            value = self._expressions.attribute(element, select, variables)
            value = with_current(value) if element.uri == XSL else value
        elif wanted:
            value = inner.content(content, variables, at, wanted)
        elif content:
            value = ast.ComputedNode("document", None, inner.content(content, variables, at), position=at)
        else:
            value = ast.Literal("", position=at)
        value = self._helpers.converted(value, name, wanted) if wanted else value
        return ast.LetClause(ast.Variable(name, position=at), value, position=at)

    def content(
        self, content: _Content, variables: Variables, at: Position, wanted: ast.SequenceType | None = None
    ) -> ast.Expr:
        parts: list[ast.Expr | ast.LetClause] = []
        own: dict[VariableKey, ast.Name] = {}
        scope = nested(variables, own)
        for part in significant(content):
            with self._expressions.diagnostics.recovering():
                if isinstance(part, str):
                    parts.append(_text_node(ast.Literal(part, position=at), wanted))
                elif part.is_a("variable", uri=XSL):
                    name = self._expressions.reader.name(part)
                    parts.append(self.variable(part, name, scope))
                    own[name.expanded] = name
                    check_attributes(part)
                else:
                    parts.append(self._instruction(part, scope, wanted))
        if len(own) > MAX_VARIABLES:
            self._expressions.diagnostics.report(
                rule_set_error(f"more than {MAX_VARIABLES} variables are declared here", at)
            )
            return sequence((), at)
        items, binder = list[ast.Expr](), LateBinder()
        for last in reversed(parts):
            items = [binder.bound(last, sequence(items, at))] if isinstance(last, ast.LetClause) else [last, *items]
        return sequence(items, at)

    def text_of(self, value: ast.Expr, separator: ast.Expr | None = None) -> ast.Expr:
        """The string that `value-of` makes of a value."""
        at = value.position
        if self._expressions.is_xpath1 and separator is None:
            return xpath1.as_string(value, self._helpers)
        return self._helpers.call("simple-content", value, separator or ast.Literal(" ", position=at), at=at)

    def _instruction(self, element: RuleSetElement, variables: Variables, wanted: ast.SequenceType | None) -> ast.Expr:
        at = element.position
        if element.is_a("value-of"):
            return _text_node(self.text_of(self._select(element, "select", variables)), wanted)
        if element.uri != XSL:
            return self._literal_element(element, variables)
        if element.local not in _INSTRUCTIONS:
            supported = alternatives(f"xsl:{name}" for name in _INSTRUCTIONS)
            raise element.error(f"{element} is not supported here; write it with {supported}")
        check_attributes(element)
        match element.local:
            case "text":
                if element.children:
                    raise element.error("xsl:text can hold only text")
                return _text_node(ast.Literal("".join(map(str, element.content)), position=at), wanted)
            case "value-of":
                return self._value_of(element, variables, wanted)
            case "if":
                return ast.IfExpr((self._branch(element, variables, wanted),), sequence((), at), position=at)
            case "choose":
                return self._choose(element, variables, wanted)
            case "for-each":
                body = self.content(element.content, variables, at, wanted)
                return ast.SimpleMap(self._select(element, "select", variables), body, position=at)
        return self._select_or_content(element, variables, wanted)

    def _select(self, element: RuleSetElement, attribute: str, variables: Variables) -> ast.Expr:
        return with_current(self._expressions.attribute(element, attribute, variables))

    def _select_or_content(
        self, element: RuleSetElement, variables: Variables, wanted: ast.SequenceType | None = None
    ) -> ast.Expr:
        if "select" not in element.attributes:
            return self.content(element.content, variables, element.position, wanted)
        if significant(element.content):
            raise element.error(f"{element} can have the attribute select or content, but not both")
        return self._select(element, "select", variables)

    def _value_of(self, element: RuleSetElement, variables: Variables, wanted: ast.SequenceType | None) -> ast.Expr:
        value, separator = self._select_or_content(element, variables), None
        if _is_boolean(value) and (name := _atomic_name(wanted)) and name.expanded == _BOOLEAN.expanded:
            return value
        if "separator" in element.attributes or "select" not in element.attributes:
            parts = self._value_template(element.attributes.get("separator", ""), element, variables)
            separator = call("string-join", sequence(parts, element.position), at=element.position)
        return _text_node(self.text_of(value, separator), wanted)

    def _branch(self, element: RuleSetElement, variables: Variables, wanted: ast.SequenceType | None) -> ast.Branch:
        result = self.content(element.content, variables, element.position, wanted)
        return ast.Branch(self._select(element, "test", variables), result, position=element.position)

    def _choose(self, element: RuleSetElement, variables: Variables, wanted: ast.SequenceType | None) -> ast.Expr:
        at, cases, last = element.position, element.named("when", uri=XSL), element.named("otherwise", uri=XSL)[:1]
        if not cases or significant(element.content) != cases + last:
            raise element.error("xsl:choose must hold one or more xsl:when, and then at most one xsl:otherwise")
        for case in cases + last:
            check_attributes(case)
        branches = tuple(self._branch(case, variables, wanted) for case in cases)
        return ast.IfExpr(branches, self.content(last[0].content if last else (), variables, at, wanted), position=at)

    def _literal_element(self, element: RuleSetElement, variables: Variables) -> ast.Expr:
        at, content = element.position, list[ast.Expr]()
        for key, text in element.attributes.items():
            name = etree.QName(key)
            if name.namespace == XSL:
                raise element.error(f"the attribute xsl:{name.localname} is not supported")
            value = call("string-join", sequence(self._value_template(text, element, variables), at), at=at)
            attribute = _written_name(name.namespace or "", name.localname, element)
            content.append(ast.ComputedNode("attribute", attribute, value, position=at))
        content.append(self.content(element.content, variables, at))
        tag = _written_name(element.uri, element.local, element)
        return ast.ComputedNode("element", tag, sequence(content, at), position=at)

    def _value_template(self, text: str, element: RuleSetElement, variables: Variables) -> Iterator[ast.Expr]:
        """The strings that make up an attribute value template."""
        at = element.position
        while self._has_value_templates and (brace := _BRACES.search(text)):
            yield ast.Literal(text[: brace.start()] + brace[0][1:], position=at)
            if brace[0] == "{":
                expression, text = self._expressions.reader.enclosed(text[brace.start() :], element)
                yield self.text_of(with_current(self._expressions.text(expression, element, variables, at)))
            else:
                text = text[brace.end() :]
        yield ast.Literal(text, position=at)


def _written_name(uri: str, local: str, element: RuleSetElement) -> ast.Name:
    prefixes = (prefix for prefix, bound in {"xml": ast.XML, **element.prefixes}.items() if bound == uri)
    return ast.Name(uri, local, next(prefixes, ""), position=element.position)


def _atomic_name(wanted: ast.SequenceType | None) -> ast.Name | None:
    return wanted.item.name if wanted and isinstance(wanted.item, ast.AtomicType) else None


def _is_boolean(value: ast.Expr) -> bool:
    is_general = isinstance(value, ast.Comparison) and value.operator in ("=", "!=", "<", "<=", ">", ">=")
    return is_general or isinstance(value, ast.Logical | ast.Quantified)


def _text_node(text: ast.Expr, wanted: ast.SequenceType | None) -> ast.Expr:
    return filled("xs:untypedAtomic($text)" if _atomic_name(wanted) else "text { $text }", text.position, text=text)
