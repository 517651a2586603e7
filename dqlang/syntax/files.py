"""Reads and parses the files of an application."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Position, XQueryError, codes
from dqlang.syntax.modules import EventRuleCounts, parse_with_recovery, unreadable_module

Loader = Callable[[Path], str]
"""Gives the text of a source file, or raises `OSError`. An editor passes one that knows its unsaved buffers."""

_parsed = lru_cache(maxsize=16)(parse_with_recovery)
"""Trees never change, and every scenario of a test run loads the same files."""


def read_source(file: Path) -> str:
    """The default loader, which reads the disk."""
    return file.read_text(encoding="utf-8-sig")


def load(path: Path, loader: Loader = read_source) -> ast.Program:
    """Parses a file and all that it imports, and raises their syntax errors."""
    diagnostics = Diagnostics()
    program = load_with_recovery(path, loader, diagnostics.report)
    diagnostics.raise_errors()
    return program


def load_with_recovery(path: Path, loader: Loader, report: Callable[[XQueryError], None]) -> ast.Program:
    """Parses a file and all that it imports, each once. `InvalidDecl`s stand in for what has a reported error."""
    modules: dict[Path, ast.Module] = {}
    event_rules: EventRuleCounts = ()
    pending: deque[tuple[Path, Position | None]] = deque([(path, None)])
    while pending:
        file, imported_at = pending.popleft()
        if file.resolve() in modules:
            continue
        try:
            module, errors, event_rules = _parsed(_read(file, loader, imported_at), str(file), event_rules)
        except XQueryError as unreadable:
            module, errors = unreadable_module(str(file)), (unreadable,)
        for error in errors:
            report(error)
        modules[file.resolve()] = module
        imports = (found for found in module.declarations if isinstance(found, ast.Import))
        pending.extend((file.parent / found.path, found.position) for found in imports)
    return ast.Program(path.stem, tuple(modules.values()))


def _read(file: Path, loader: Loader, imported_at: Position | None) -> str:
    try:
        return loader(file)
    except OSError as error:
        raise XQueryError(codes.UNREADABLE, f"cannot read {file}: {error.strerror or error}", imported_at) from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        position = Position(str(file), len(lines), len(lines[-1]) + 1)
        problem = "the file is not in UTF-8, but perhaps in UTF-16 or Latin-1; save it with the encoding UTF-8"
        raise XQueryError(codes.UNREADABLE, problem, position) from None
