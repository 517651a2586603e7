"""The option `qs:untyped-numbers`, which holds for all files of an application."""

from collections.abc import Iterable
from typing import Literal

from dqlang import ast
from dqlang.errors import XQueryError

UNTYPED_NUMBERS = "untyped-numbers"
UntypedNumbers = Literal["decimal", "double"]
"""The type in which untyped text that is written as a decimal computes. The standard's is xs:double."""
_CHOICES: dict[str, UntypedNumbers] = {"decimal": "decimal", "double": "double"}


def untyped_numbers(declarations: Iterable[ast.Declaration], default: UntypedNumbers) -> UntypedNumbers:
    chosen = None
    for option in declarations:
        if isinstance(option, ast.OptionDecl) and option.name.expanded == (ast.QS, UNTYPED_NUMBERS):
            choice = _CHOICES.get(option.value.strip())
            if choice is None:
                raise XQueryError("DQST0004", f'qs:{UNTYPED_NUMBERS} takes "decimal" or "double"', option.position)
            if chosen not in (None, choice):
                problem = f'qs:{UNTYPED_NUMBERS} is "{chosen}" elsewhere, and holds for all files of an application'
                raise XQueryError("DQST0002", problem, option.position)
            chosen = choice
    return chosen or default
