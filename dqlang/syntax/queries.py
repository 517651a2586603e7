"""Parses queries. The first syntax error ends the parse, and is raised."""

from collections.abc import Mapping

from dqlang import ast
from dqlang.errors import XQueryError
from dqlang.limits import MAX_NESTING, allow_deep_recursion
from dqlang.syntax import libraries, prolog
from dqlang.syntax.expressions import ExpressionParser
from dqlang.syntax.parser import Parser, limit_depth
from dqlang.syntax.scanner import SYNTAX, TokenKind

_LATE = (ast.VariableDecl, ast.FunctionDecl, ast.OptionDecl, ast.ContextItemDecl)


def parse_query(text: str, file: str = "query", namespaces: Mapping[str, str] | None = None) -> ast.Query:
    """`file` is where the query stands, and `namespaces` are the prefixes that are in scope there."""
    allow_deep_recursion()
    p = ExpressionParser(text, file)
    for prefix, uri in (namespaces or {}).items():
        p.namespaces.bind(prefix, uri, p.span(0), "XQST0033")
    with p.namespaces.nested():
        query = _query(p)
    for pending in p.namespaces.take_pending():
        if not pending.resolve():
            raise pending.error()
    if len(text) > MAX_NESTING:
        limit_depth(query, MAX_NESTING)
    return query


def parse_expression(text: str) -> ast.Expr:
    """Parses an expression that uses the predeclared prefixes only."""
    return parse_query(text).body


def _query(p: Parser) -> ast.Query:
    declarations: list[ast.Declaration] = []
    prolog.version(p)
    if p.sees("module", "namespace"):
        raise p.error("this is a library module, which has nothing to evaluate; import it into a query")
    prolog.refuse_schema_import(p)
    while (is_import := p.sees("import", "module")) or prolog.sees_declaration(p):
        declaration = libraries.module_import(p) if is_import else prolog.declaration(p)
        if declarations and isinstance(declarations[-1], _LATE) and not isinstance(declaration, _LATE):
            raise XQueryError(SYNTAX, "this must stand before variables, functions and options", declaration.position)
        declarations.append(declaration)
        p.keeps_boundary_space |= declaration == prolog.PRESERVE_BOUNDARY_SPACE  # No expression precedes it.
        p.expect(";")
        prolog.refuse_schema_import(p)
    for error in libraries.structure_errors(declarations):
        raise error
    module, body = ast.Module(p.file, tuple(declarations), position=p.span(0)), p.expression()
    if p.peek().kind is not TokenKind.END:
        raise p.expected("an operator or the end of the query")
    return ast.Query(module, body, position=p.span(0))
