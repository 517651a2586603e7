"""The parser: recursive descent, with a module for each part of the grammar."""

from dqlang.syntax.files import Loader, load, load_with_recovery, read_source, with_libraries
from dqlang.syntax.modules import parse_module
from dqlang.syntax.queries import parse_expression, parse_query

__all__ = [
    "Loader",
    "load",
    "load_with_recovery",
    "parse_expression",
    "parse_module",
    "parse_query",
    "read_source",
    "with_libraries",
]
