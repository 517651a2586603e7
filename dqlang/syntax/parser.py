"""The parser's state, and the productions that all parts of the grammar share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Position, XQueryError
from dqlang.limits import MAX_NESTING
from dqlang.syntax.namespaces import NO_NAMESPACE, XMLNS, XQUERY, Namespaces
from dqlang.syntax.scanner import NAME_PATTERN, Scanner, Token, TokenKind
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.numbers import MAX_DIGITS

_Item = TypeVar("_Item")


class Parser(Scanner, ABC):
    """A parser holds the state of one parse. The productions are functions that take it as `p`."""

    def __init__(self, text: str, file: str, *, keeps_boundary_space: bool = False) -> None:
        super().__init__(text, file)
        self.namespaces = Namespaces()
        self.keeps_boundary_space = keeps_boundary_space
        self.in_definitions = False
        """Whether it reads the `define` part of an `on message` rule, where `to as` starts a definition."""
        self._depth = 0

    @abstractmethod
    def single(self) -> ast.Expr:
        """Parses an `ExprSingle`."""

    def expression(self) -> ast.Expr:
        start = self.offset()
        items = self.separated(self.single)
        return items[0] if len(items) == 1 else ast.SequenceExpr(items, position=self.span(start))

    def between(self, opening: str, closing: str) -> ast.Expr:
        """Parses an optional expression in brackets. Empty brackets are the empty sequence."""
        start = self.offset()
        self.expect(opening)
        if self.accept(closing):
            return ast.SequenceExpr(position=self.span(start))
        content = self.expression()
        self.expect(closing)
        return content

    def enclosed(self) -> ast.Expr:
        return self.between("{", "}")

    def operand(self, opening: str = "(", closing: str = ")") -> ast.Expr:
        """Parses a required expression in brackets."""
        self.expect(opening)
        content = self.expression()
        self.expect(closing)
        return content

    def separated(self, item: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return tuple(items)

    def listed(self, item: Callable[[], _Item], opening: str = "(", closing: str = ")") -> tuple[_Item, ...]:
        self.expect(opening)
        items = () if self.sees(closing) else self.separated(item)
        if not self.accept(closing):
            raise self.expected(f"`,` or `{closing}`")
        return items

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth == MAX_NESTING:
            raise _too_deep(self.position(self.at))
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def name(self, default: str, what: str = "a name") -> ast.Name:
        """Parses an `EQName`. `default` says which namespace it has without a prefix."""
        if self.peek().kind is not TokenKind.NAME:
            raise self.expected(what)
        token = self.take()
        if token.text.startswith("Q{"):
            return ast.Name(*self._uri_qualified(token), None, position=self.span(token.start))
        return self.qualified_name(token.text, token.start, default)

    def qualified_name(self, text: str, offset: int, default: str) -> ast.Name:
        prefix, _, local = text.rpartition(":")
        span = self.span(offset, end=offset + len(text))
        return self.namespaces.later(ast.Name("", local, prefix, position=span), default)

    def name_test(self, default: str) -> ast.NameTest:
        start = self.offset()
        if self.accept("*"):
            return ast.NameTest(None, None, position=self.span(start))
        if self.peek().kind not in (TokenKind.NAME, TokenKind.WILDCARD):
            raise self.expected("a name or `*`")
        token = self.take()
        if token.text.startswith("Q{"):
            uri, local = self._uri_qualified(token)
            return ast.NameTest(uri, None if local == "*" else local, None, position=self.span(start))
        prefix, _, local = token.text.rpartition(":")
        if prefix == "*":
            return ast.NameTest(None, local, position=self.span(start))
        return self.namespaces.later(
            ast.NameTest("", None if local == "*" else local, prefix, position=self.span(start)), default
        )

    def variable_name(self) -> ast.Name:
        self.expect("$")
        return self.name(NO_NAMESPACE, "a variable's name")

    def uri(self) -> str:
        return collapse_whitespace(self.string("a URI in quotes"))

    def literal(self) -> ast.Literal:
        start = self.offset()
        if self.peek().kind is not TokenKind.NUMBER:
            return ast.Literal(self.string("a string or a number"), position=self.span(start))
        token = self.take()
        if NAME_PATTERN.match(self.text, token.end):
            raise self.error("a space must stand between a number and a name", token.end)
        if len(token.text) > MAX_DIGITS:
            raise self.error(f"a number has more than {MAX_DIGITS} digits", start, "DQLM0003")
        if "e" in token.text.lower():
            return ast.Literal(float(token.text), position=self.span(start))
        number = Decimal(token.text)
        return ast.Literal(number if "." in token.text else int(number), position=self.span(start))

    def annotations(self) -> tuple[ast.Annotation, ...]:
        found = []
        while self.sees("%"):
            start, anchor = self.take().start, self.offset()
            name, values = self.name(XQUERY), tuple[ast.Expr, ...]()
            if self.accept("("):
                values = self.separated(self.literal)
                self.expect(")")
            found.append(ast.Annotation(name, values, position=self.span(start, anchor)))
        return tuple(found)

    def _uri_qualified(self, token: Token) -> tuple[str, str]:
        written, _, local = token.text[2:].partition("}")
        uri = collapse_whitespace(self.unescape(written, token.start + 2))
        if uri == XMLNS:
            raise self.error("no name can be in the namespace of xmlns", token.start, "XQST0070")
        return uri, local


def limit_depth(root: ast.Node, levels: int) -> None:
    """Refuses a tree of more levels. A chain of operators nests in the tree, though the parser reads it in a loop."""
    level = [root]
    for _ in range(levels):
        level = [child for node in level for child in ast.children(node)]
        if not level:
            return
    raise _too_deep(level[0].position)


def _too_deep(position: Position | None) -> XQueryError:
    return XQueryError("DQLM0002", f"expressions are nested deeper than {MAX_NESTING} levels", position)
