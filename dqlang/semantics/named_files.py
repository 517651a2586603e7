"""Finds the files that expressions name. They are read when the program is compiled, so only a literal names one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dqlang import ast
from dqlang.errors import Diagnostics, codes
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency
from dqlang.semantics.symbols import SymbolTable

_STYLESHEET_OPTION = ast.Literal("stylesheet-location")


class NamedFile(NamedTuple):
    """A named file is a rule set or a stylesheet, with the literal that names it."""

    kind: Literal["rule set", "stylesheet"]
    module: ast.Module
    literal: ast.Expr
    phase: ast.Expr | None = None
    """The argument of `qs:schematron` that selects a phase."""

    @property
    def name(self) -> str | None:
        """`None` if the expression is no string literal."""
        value = self.literal.value if isinstance(self.literal, ast.Literal) else None
        return value if isinstance(value, str) else None

    @property
    def path(self) -> Path:
        return Path(self.module.file).parent / (self.name or "")


def named_files(symbols: SymbolTable) -> Iterator[NamedFile]:
    """The rule set of each `qs:schematron` and, in a file that uses `fn:transform`, each `stylesheet-location`."""
    for module in symbols.modules:
        roots = symbols.roots_of(module)
        references = (found for root in roots for found in symbols.references(root))
        uses = [(node, to) for node, to in references if isinstance(to, Builtin) and _takes_file(to)]
        for node, builtin in uses:
            if builtin.name == "qs:schematron":
                assert isinstance(node, ast.Expr)
                arguments = node.arguments if isinstance(node, ast.FunctionCall) else (node, node)
                yield NamedFile("rule set", module, *arguments[1:])
        if any(builtin.name == "fn:transform" for _, builtin in uses):
            for node in (node for root in roots for node in ast.walk(root)):
                if isinstance(node, ast.MapEntry) and node.key == _STYLESHEET_OPTION:
                    yield NamedFile("stylesheet", module, node.value)


def check_file_names(symbols: SymbolTable, diagnostics: Diagnostics) -> None:
    for file in named_files(symbols):
        if file.name is None:
            problem = f"a {file.kind} is loaded before any rule runs, so a string literal must name it"
            diagnostics.error(codes.BAD_SETTING, f"{problem}; use `if` to choose a call", file.literal.position)


def _takes_file(builtin: Builtin) -> bool:
    return Dependency.FILES in builtin.depends
