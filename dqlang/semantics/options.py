"""The option `qs:untyped-numbers`, which holds for all files of an application."""

from collections.abc import Iterable

from dqlang import ast
from dqlang.context import UntypedNumbers
from dqlang.errors import XQueryError

UNTYPED_NUMBERS = "untyped-numbers"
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
