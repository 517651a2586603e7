"""Node constructors and string constructors. Inside the direct ones, white space counts and there are no comments."""

import re

from dqlang import ast
from dqlang.syntax.namespaces import ELEMENT, NO_NAMESPACE
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import QNAME, TokenKind
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.characters import NCNAME

_NAMED_KINDS = ("element", "attribute", "processing-instruction", "namespace")
_UNNAMED_KINDS = ("document", "text", "comment")

_START_TAG = re.compile(f"<({QNAME})")
_ATTRIBUTE = re.compile(rf"""[ \t\n]+({QNAME})[ \t\n]*=[ \t\n]*(["'])""")
_UNQUOTED = re.compile(rf"""{QNAME}[ \t\n]*=[ \t\n]*+[^"']""")
_TAG_END = re.compile(r"[ \t\n]*(/?>)?")
_END_TAG = re.compile(rf"</({QNAME})[ \t\n]*>")
_COMMENT = re.compile(r"<!--((?:[^-]|-[^-])*+)-->")
_INSTRUCTION = re.compile(rf"<\?({NCNAME})(?:[ \t\n]+(.*?))?\?>", re.DOTALL)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_TEXT = re.compile(r"(?:[^{}<]|\{\{|\}\})++")
_VALUE_TEXT = {quote: re.compile(rf"(?:[^{{}}<{quote}]|\{{\{{|\}}\}}|{quote}{quote})++") for quote in "\"'"}
_STRING_TEXT = re.compile(r"(.*?)(`\{|\]``)", re.DOTALL)
_SPACES = str.maketrans("\t\n", "  ")

Direct = ast.DirectElement | ast.DirectComment | ast.DirectInstruction


def sees_computed(p: Parser) -> bool:
    word = p.peek().text
    if word in _NAMED_KINDS and p.peek(1).kind is TokenKind.NAME:
        return p.peek(2).text == "{"
    return (word in _NAMED_KINDS or word in _UNNAMED_KINDS) and p.peek(1).text == "{"


def computed(p: Parser) -> ast.ComputedNode:
    start, kind = p.offset(), p.take().text
    name: ast.Name | ast.Expr | None
    if kind in _UNNAMED_KINDS:
        name = None
    elif p.sees("{"):
        name = p.enclosed() if kind == "namespace" else p.operand("{", "}")
    elif kind in ("element", "attribute"):
        name = p.name(ELEMENT if kind == "element" else NO_NAMESPACE)
    else:
        at = p.offset()
        name = ast.Name("", p.ncname(), position=p.span(at))
    return ast.ComputedNode(kind, name, p.enclosed(), position=p.span(start))


def string_constructor(p: Parser) -> ast.StringConstructor:
    start = p.take().start
    parts: list[str | ast.Expr] = []
    while found := p.match(_STRING_TEXT):
        if found[1]:
            parts.append(found[1])
        if found[2] == "]``":
            return ast.StringConstructor(tuple(parts), position=p.span(start))
        p.at -= 1
        parts.append(p.enclosed())
        if not p.text.startswith("`", p.at):
            raise p.error("expected }` at the end of the interpolation", p.at)
        p.at += 1
    raise p.error("this string constructor is never closed", start)


def direct(p: Parser) -> Direct:
    """Parses the direct constructor that starts at the cursor."""
    start = p.at
    if found := p.match(_START_TAG):
        with p.deeper(), p.namespaces.nested():
            return _element(p, found[1], start)
    if found := p.match(_COMMENT):
        return ast.DirectComment(found[1], position=p.span(start))
    if (found := p.match(_INSTRUCTION)) and found[1].lower() != "xml":
        return ast.DirectInstruction(found[1], found[2] or "", position=p.span(start))
    raise p.error("this `<` starts no well-formed element, comment or processing instruction", start)


def _element(p: Parser, tag: str, start: int) -> ast.DirectElement:
    name = p.qualified_name(tag, start + 1, ELEMENT)
    namespaces, attributes = [], []
    while found := p.match(_ATTRIBUTE):
        parts = _attribute_value(p, found[2])
        if found[1].partition(":")[0] == "xmlns":
            namespaces.append(_namespace(p, found[1].partition(":")[2], parts, found.start(1)))
        else:
            attribute = p.qualified_name(found[1], found.start(1), NO_NAMESPACE)
            attributes.append(ast.DirectAttribute(attribute, parts, position=p.span(found.start(1))))
    end = p.match(_TAG_END)
    if not (end and end[1]):
        if _UNQUOTED.match(p.text, p.at):
            raise p.error('an attribute\'s value stands in quotes, as in a="1" or a="{…}"', p.at)
        raise p.error(f'expected an attribute such as a="b", or the end of the tag <{tag}>', p.at)
    content = () if end[1] == "/>" else _content(p, tag, start)
    return ast.DirectElement(name, tuple(namespaces), tuple(attributes), content, position=p.span(start))


def _namespace(p: Parser, prefix: str, parts: tuple[str | ast.Expr, ...], start: int) -> ast.NamespaceAttribute:
    if any(isinstance(part, ast.Expr) for part in parts):
        raise p.error("a namespace declaration cannot be computed", start, "XQST0022")
    uri = collapse_whitespace("".join(map(str, parts)))
    p.namespaces.bind(prefix, uri, p.position(start), "XQST0071")
    if prefix and not uri:
        raise p.error(f"the prefix {prefix} cannot be undeclared", start, "XQST0085")
    return ast.NamespaceAttribute(prefix, uri, position=p.span(start))


def _attribute_value(p: Parser, quote: str) -> tuple[str | ast.Expr, ...]:
    start = p.at - 1
    parts: list[str | ast.Expr] = []
    while True:
        if found := p.match(_VALUE_TEXT[quote]):
            parts.append(_literal_text(p, found[0].replace(quote * 2, quote).translate(_SPACES), found.start()))
        elif p.text.startswith("{", p.at):
            parts.append(p.enclosed())
        elif p.text.startswith(quote, p.at):
            p.at += 1
            return tuple(parts)
        elif p.text.startswith("}", p.at):
            raise p.error("write `}}` for a brace in an attribute", p.at)
        else:
            raise p.error("this attribute's value is never closed, or holds `<` where `&lt;` is meant", start)


def _content(p: Parser, tag: str, start: int) -> tuple[str | ast.Enclosed | Direct, ...]:
    parts: list[str | ast.Enclosed | Direct] = []
    while True:
        if text := _content_text(p):
            parts.append(text)
        if found := p.match(_END_TAG):
            if found[1] != tag:
                problem = f"</{found[1]}> does not close <{tag}> of line {p.position(start).line}"
                raise p.error(problem, found.start(), "XQST0118")
            return tuple(parts)
        if p.text.startswith("{", p.at):
            brace = p.at
            parts.append(ast.Enclosed(p.enclosed(), position=p.span(brace)))
        elif p.text.startswith("<", p.at):
            parts.append(direct(p))
        elif p.text.startswith("}", p.at):
            raise p.error("write `}}` for a brace in an element's text", p.at)
        else:
            raise p.error(f"<{tag}> is never closed", start)


def _content_text(p: Parser) -> str:
    """The text up to the next tag or brace, unless it is boundary space."""
    start, pieces = p.at, []
    while True:
        if found := p.match(_TEXT):
            pieces.append(_literal_text(p, found[0], found.start()))
        elif found := p.match(_CDATA):
            pieces.append(found[1])
        else:
            return "".join(pieces) if p.keeps_boundary_space or p.text[start : p.at].strip(" \t\n") else ""


def _literal_text(p: Parser, written: str, offset: int) -> str:
    return p.unescape(written.replace("{{", "{").replace("}}", "}"), offset)
