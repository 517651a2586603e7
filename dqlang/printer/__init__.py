"""Turns a syntax tree into readable source text that parses to the same tree."""

from dqlang import ast
from dqlang.printer.declarations import declaration
from dqlang.printer.expressions import Printer
from dqlang.syntax.layout import finished
from dqlang.syntax.prolog import PRESERVE_BOUNDARY_SPACE


def print_expression(expression: ast.Expr) -> str:
    return finished(Printer(keeps_boundary_space=True).expression(expression))


def print_module(module: ast.Module) -> str:
    """One-line declarations of one kind stand together; an empty line sets all others apart."""
    printer = _printer_for(module)
    parts: list[str] = []
    previous = None
    for node in module.declarations:
        text = declaration(printer, node)
        kind = None if "\n" in text else type(node)
        parts.append(f"\n{text}\n" if parts and (kind is None or kind is not previous) else f"{text}\n")
        previous = kind
    return finished("".join(parts))


def print_query(query: ast.Query) -> str:
    return print_module(query.prolog) + finished(_printer_for(query.prolog).expression(query.body))


def _printer_for(module: ast.Module) -> Printer:
    return Printer(keeps_boundary_space=PRESERVE_BOUNDARY_SPACE in module.declarations)
