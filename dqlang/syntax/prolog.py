"""The declarations of XQuery's prolog."""

import re

from dqlang import ast
from dqlang.syntax import paths, types
from dqlang.syntax.namespaces import ELEMENT, FUNCTION, NO_NAMESPACE, XQUERY
from dqlang.syntax.parser import Parser

PRESERVE_BOUNDARY_SPACE = ast.Setter("boundary-space", ("preserve",))

_MODES = {
    "boundary-space": ("preserve", "strip"),
    "construction": ("preserve", "strip"),
    "ordering": ("ordered", "unordered"),
}
_KEYWORDS = (
    *("namespace", "function", "variable", "updating", "option", "default", "context", "%"),
    *("base-uri", "copy-namespaces", "decimal-format", *_MODES),
)
_FORMAT_PROPERTIES = (
    *("decimal-separator", "grouping-separator", "infinity", "minus-sign", "NaN", "percent", "per-mille"),
    *("zero-digit", "digit", "pattern-separator", "exponent-separator"),
)
_ENCODING = re.compile(r"[A-Za-z][A-Za-z0-9._-]*")


def version(p: Parser) -> bool:
    """Consumes the version declaration, and returns whether there is one."""
    start = p.offset()
    if not (p.sees("xquery", "version") or p.sees("xquery", "encoding")):
        return False
    p.take()
    number = p.string() if p.accept("version") else "3.1"
    encoding = p.string() if p.accept("encoding") else "UTF-8"
    p.expect(";")
    if number not in ("1.0", "3.0", "3.1"):
        raise p.error(f"XQuery {number} is not supported", start, "XQST0031")
    if not _ENCODING.fullmatch(encoding):
        raise p.error(f'"{encoding}" is not the name of an encoding', start, "XQST0087")
    return True


def refuse_schema_import(p: Parser) -> None:
    if p.sees("import", "schema"):
        raise p.error("`import schema` is not supported; give the queue a `schema`", code="XQST0009")


def sees_declaration(p: Parser) -> bool:
    return p.sees("declare") and p.peek(1).text in _KEYWORDS


def declaration(p: Parser) -> ast.Declaration:
    start = p.offset()
    p.expect("declare")
    if p.peek().text in ("%", "variable", "function", "updating"):
        return _annotated(p, start)
    match p.accept_any(*_KEYWORDS):
        case "namespace":
            return ast.NamespaceDecl(*binding(p, start), position=p.span(start))
        case "default":
            return _default(p, start)
        case "option":
            return ast.OptionDecl(p.name(XQUERY), p.string(), position=p.span(start))
        case "context":
            p.expect("item")
            return ast.ContextItemDecl(
                types.item_type(p) if p.accept("as") else None, *_value(p), position=p.span(start)
            )
        case "decimal-format":
            return _decimal_format(p, p.name(NO_NAMESPACE), start)
        case "base-uri":
            return ast.Setter("base-uri", (p.uri(),), position=p.span(start))
        case "copy-namespaces":
            preserve = p.choice("preserve", "no-preserve")
            p.expect(",")
            return ast.Setter("copy-namespaces", (preserve, p.choice("inherit", "no-inherit")), position=p.span(start))
        case str(name):
            return ast.Setter(name, (p.choice(*_MODES[name]),), position=p.span(start))
    raise p.expected("`namespace`, `function`, `variable` or another kind of declaration", *_KEYWORDS)


def binding(p: Parser, start: int) -> tuple[str, str]:
    """Parses `prefix = "uri"`, and declares the prefix."""
    prefix = p.ncname("a prefix")
    p.expect("=")
    uri = p.uri()
    if prefix == "xml":
        raise p.error("the prefix xml cannot be declared", start, "XQST0070")
    p.namespaces.bind(prefix, uri, p.span(start), "XQST0033")
    return prefix, uri


def _default(p: Parser, start: int) -> ast.Declaration:
    word = p.choice("element", "function", "collation", "order", "decimal-format")
    if word == "collation":
        return ast.Setter("default collation", (p.uri(),), position=p.span(start))
    if word == "order":
        p.expect("empty")
        return ast.Setter("default order", (p.choice("greatest", "least"),), position=p.span(start))
    if word == "decimal-format":
        return _decimal_format(p, None, start)
    p.expect("namespace")
    uri = p.uri()
    p.namespaces.bind(ELEMENT if word == "element" else FUNCTION, uri, p.span(start), "XQST0066")
    return ast.DefaultNamespaceDecl(word, uri, position=p.span(start))


def _decimal_format(p: Parser, name: ast.Name | None, start: int) -> ast.DecimalFormatDecl:
    properties = []
    while word := p.accept_any(*_FORMAT_PROPERTIES):
        p.expect("=")
        properties.append((word, p.string()))
    return ast.DecimalFormatDecl(name, tuple(properties), position=p.span(start))


def _annotated(p: Parser, start: int) -> ast.Declaration:
    annotations, updating = p.annotations(), p.accept("updating")
    if not updating and p.accept("variable"):
        name = p.variable_name()
        return ast.VariableDecl(name, types.declared_type(p), *_value(p), annotations, position=p.span(start))
    p.expect("function")
    name, parameters, returns = paths.function_name(p), p.listed(lambda: types.variable(p)), types.declared_type(p)
    body = None if p.accept("external") else p.enclosed()
    updating |= any(str(annotation.name) == "updating" for annotation in annotations)
    others = tuple(annotation for annotation in annotations if str(annotation.name) != "updating")
    return ast.FunctionDecl(name, parameters, returns, body, updating, others, position=p.span(start))


def _value(p: Parser) -> tuple[ast.Expr | None, bool]:
    """The initial or default value, and whether the variable is external."""
    external = p.accept("external")
    if external and not p.sees(":="):
        return None, True
    p.expect(":=")
    return p.single(), external
