"""The syntax of the settings and options of queues and services, in both directions."""

from collections.abc import Container, Iterable
from typing import Protocol

from dqlang import ast
from dqlang.syntax import paths
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import TokenKind
from dqlang.xdm.characters import is_ncname


class ExpressionPrinter(Protocol):
    """Prints the expressions and types within a statement."""

    def expression(self, node: ast.Expr, /) -> str: ...

    def single(self, node: ast.Expr, /) -> str:
        """Prints an `ExprSingle`, which needs parentheses around a sequence."""

    def clause(self, node: ast.Clause, /) -> str: ...

    def declared_type(self, node: ast.SequenceType | None, /) -> str:
        """Prints `as TYPE`, or nothing."""


def options(p: Parser, keywords: Container[str]) -> tuple[ast.Option, ...]:
    """Reads names with their values, up to one of the keywords or the start of another statement."""
    found = []
    while (token := p.peek()).kind is TokenKind.NAME:
        is_switch = token.text == "unpack" and p.peek(1).kind is not TokenKind.NAME  # The clause names a slicing.
        if (token.text in keywords and not is_switch) or token.text in ("create", "declare"):
            break
        name = p.ncname()
        value = _queue_name(p) if name == ast.ATTACHMENTS else setting(p)
        found.append(ast.Option(name, value, position=p.span(token.start)))
    return tuple(found)


def _queue_name(p: Parser) -> ast.Literal:
    start = p.offset()
    name = p.string() if p.peek().kind is TokenKind.STRING else p.ncname("the name of a queue")
    return ast.Literal(name, position=p.span(start))


def setting(p: Parser) -> ast.Expr:
    if p.sees("$"):
        return paths.variable_reference(p)
    if p.sees("("):
        return p.between("(", ")")
    if p.peek().kind not in (TokenKind.STRING, TokenKind.NUMBER):
        raise p.expected("a literal, a variable or an expression in parentheses")
    return p.literal()


def print_options(printer: ExpressionPrinter, given: Iterable[ast.Option]) -> list[str]:
    return [f"{option.name} {_bare_name(option) or print_setting(printer, option.value)}" for option in given]


def _bare_name(option: ast.Option) -> str | None:
    match option:
        case ast.Option(ast.ATTACHMENTS, ast.Literal(str(name))) if is_ncname(name):
            return name
    return None


def print_setting(printer: ExpressionPrinter, value: ast.Expr) -> str:
    text = printer.expression(value)
    return text if isinstance(value, ast.Literal | ast.VariableRef) else f"({text})"
