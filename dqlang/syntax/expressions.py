"""Tells the kinds of expression apart. No word is reserved, so it takes two tokens."""

from collections.abc import Callable

from dqlang import ast
from dqlang.syntax import branches, flwor, operators, updates
from dqlang.syntax.parser import Parser

_BY_FIRST_TOKENS: dict[tuple[str, str], Callable[[Parser, int], ast.Expr]] = {
    ("for", "$"): flwor.flwor,
    ("for", "tumbling"): flwor.flwor,
    ("for", "sliding"): flwor.flwor,
    ("let", "$"): flwor.flwor,
    ("some", "$"): flwor.quantified,
    ("every", "$"): flwor.quantified,
    ("if", "("): branches.conditional,
    ("switch", "("): branches.switch,
    ("typeswitch", "("): branches.typeswitch,
    ("try", "{"): branches.try_catch,
    ("enqueue", "message"): updates.enqueue,
    ("do", "enqueue"): updates.enqueue,
    ("delete", "message"): updates.delete,
    ("create", "queue"): updates.create_queue,
    ("destroy", "queue"): updates.destroy_queue,
}
_FIRST_WORDS = {first for first, _ in _BY_FIRST_TOKENS}


class ExpressionParser(Parser):
    """A parser that dispatches on the first two tokens of an expression."""

    def single(self) -> ast.Expr:
        with self.deeper():
            word = self.peek().text
            if word in _FIRST_WORDS and (parse := _BY_FIRST_TOKENS.get((word, self.peek(1).text))):
                return parse(self, self.offset())
            return operators.operation(self)
