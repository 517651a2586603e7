"""Loads the rule sets and the stylesheets that expressions name."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Error, Position, XQueryError, codes
from dqlang.files.finder import FileFinder
from dqlang.files.loaded import LoadedFiles, RuleSet
from dqlang.functions.schematron import check_phase
from dqlang.semantics.named_files import NamedFile, named_files
from dqlang.semantics.symbols import SymbolTable


def load_files(symbols: SymbolTable, finder: FileFinder, diagnostics: Diagnostics) -> dict[str, LoadedFiles]:
    """The loaded files of each source file that names any. Reports those that cannot be used."""
    loaded = defaultdict[str, LoadedFiles](LoadedFiles)
    for file in named_files(symbols):
        with diagnostics.recovering():
            _load(file, loaded[file.module.file], finder)
    return dict(loaded)


def checked_files(symbols: SymbolTable, finder: FileFinder) -> dict[str, LoadedFiles]:
    """Runs `load_files`, and raises one error that lists all that it reports."""
    files = load_files(symbols, finder, diagnostics := Diagnostics())
    diagnostics.raise_errors()
    return files


def rule_set_at(path: Path, finder: FileFinder, named_at: Position | None) -> RuleSet:
    """Raises `XQueryError`."""
    from dqlang.schematron.loading import load_rule_set  # An application without rule sets starts without it.

    with _blaming(f"the rule set {path}", named_at):
        return load_rule_set(path, finder)


def _load(file: NamedFile, loaded: LoadedFiles, finder: FileFinder) -> None:
    if (name := file.name) is None:
        return
    if file.kind == "rule set":
        if name not in loaded.rule_sets:
            loaded.rule_sets[name] = rule_set_at(file.path, finder, file.literal.position)
        if isinstance(file.phase, ast.Literal) and isinstance(file.phase.value, str):
            check_phase(loaded.rule_sets[name], name, file.phase.value, file.phase.position)
    elif name not in loaded.stylesheets:
        from dqlang.xslt.loading import load_stylesheet  # An application without stylesheets starts without it.

        with _blaming(f"the stylesheet {file.path}", file.literal.position):
            loaded.stylesheets[name] = load_stylesheet(file.path, finder)


@contextmanager
def _blaming(what: str, position: Position | None) -> Iterator[None]:
    """An error that has no place inside the file gets the place that names the file."""
    try:
        yield
    except XQueryError as error:
        error.position = error.position or position
        raise
    except Error as error:
        raise XQueryError(codes.UNREADABLE, f"cannot use {what}: {error}", position) from None
