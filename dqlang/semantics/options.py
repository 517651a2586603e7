"""The option `qs:untyped-numbers`, which holds for all files of an application."""

from collections.abc import Iterable

from dqlang import ast
from dqlang.context import UntypedNumbers
from dqlang.errors import Diagnostics, codes

UNTYPED_NUMBERS = "untyped-numbers"
_CHOICES: dict[str, UntypedNumbers] = {"decimal": "decimal", "double": "double"}


def untyped_numbers(
    declarations: Iterable[ast.Declaration], default: UntypedNumbers, diagnostics: Diagnostics
) -> UntypedNumbers:
    chosen = None
    for option in declarations:
        if isinstance(option, ast.OptionDecl) and option.name.expanded == (ast.QS, UNTYPED_NUMBERS):
            choice = _CHOICES.get(option.value.strip())
            if choice is None:
                problem = f'qs:{UNTYPED_NUMBERS} takes "decimal" or "double"'
                diagnostics.error(codes.BAD_SETTING, problem, option.position)
            elif chosen not in (None, choice):
                problem = f'qs:{UNTYPED_NUMBERS} is "{chosen}" elsewhere, and holds for all files of an application'
                diagnostics.error(codes.DUPLICATE_NAME, problem, option.position)
            chosen = chosen or choice
    return chosen or default
