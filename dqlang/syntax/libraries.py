"""The syntax of library modules and of their imports (XQuery 3.1, 4.2 and 4.12)."""

from collections.abc import Iterator, Sequence

from dqlang import ast
from dqlang.errors import XQueryError, codes
from dqlang.syntax import prolog
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import SYNTAX

_OUTPUT = ast.PREDECLARED_NAMESPACES["output"]


def module_declaration(p: Parser) -> ast.ModuleDecl:
    start = p.offset()
    p.expect("module")
    p.expect("namespace")
    prefix, uri = prolog.binding(p, start)
    return ast.ModuleDecl(prefix, _target(p, uri, start), position=p.span(start))


def module_import(p: Parser) -> ast.ModuleImport:
    start = p.offset()
    p.expect("import")
    p.expect("module")
    prefix, uri = prolog.binding(p, start) if p.accept("namespace") else (None, p.uri())
    locations = p.separated(p.uri) if p.accept("at") else ()
    return ast.ModuleImport(prefix, _target(p, uri, start), locations, position=p.span(start))


def target_namespace(module: ast.Module) -> str | None:
    """`None` if the file is no library module."""
    head = module.declarations[0] if module.declarations else None
    return head.uri if isinstance(head, ast.ModuleDecl) else None


def structure_errors(declarations: Sequence[ast.Declaration]) -> Iterator[XQueryError]:
    """The errors in what a file imports and, if it is a library module, in what it declares."""
    imported = set()
    for number, found in enumerate(declarations):
        if isinstance(found, ast.ModuleImport):
            if found.uri in imported:
                problem = f'{found.uri} is imported twice; list its files in one import, as in at "a.xqm", "b.xqm"'
                yield XQueryError("XQST0047", problem, found.position)
            imported.add(found.uri)
        elif number and isinstance(found, ast.ModuleDecl):
            yield XQueryError(SYNTAX, "`module namespace` must stand at the start of its file", found.position)
        elif isinstance(head := declarations[0], ast.ModuleDecl):
            yield from _library_errors(found, head)


def _library_errors(found: ast.Declaration, head: ast.ModuleDecl) -> Iterator[XQueryError]:
    match found:
        case ast.FunctionDecl(name) | ast.VariableDecl(name) if name.uri != head.uri:
            problem = f"{name} is not in the namespace of its module; write {head.prefix}:{name.local}"
            yield XQueryError("XQST0048", problem, name.position)
        case ast.ContextItemDecl(value=ast.Expr()):
            yield XQueryError("XQST0113", "a library module cannot set the context item", found.position)
        case ast.OptionDecl(name) if name.uri == _OUTPUT:
            yield XQueryError("XQST0108", "a library module cannot declare how to serialize", found.position)
        case ast.OptionDecl(name) if name.uri == ast.QS:
            problem = f"{name} holds for a whole application or query, so a library module cannot declare it"
            yield XQueryError(codes.MISPLACED, problem, found.position)
        case ast.Statement() | ast.Import():
            problem = "a library module holds only XQuery's declarations; this belongs in a .dq file"
            yield XQueryError(SYNTAX, problem, found.position)


def _target(p: Parser, uri: str, start: int) -> str:
    if not uri:
        raise p.error("the namespace of a module cannot be empty", start, "XQST0088")
    return uri
