"""Reads and parses the files of an application, and the library modules that it or a query imports."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Error, Position, XQueryError, codes
from dqlang.files.finder import FileFinder, finder_for
from dqlang.syntax.libraries import target_namespace
from dqlang.syntax.modules import EventRuleCounts, parse_with_recovery, unreadable_module

Loader = Callable[[Path], str]
"""Gives the text of a source file, or raises `OSError`. An editor passes one that knows its unsaved buffers."""

_NO_MODULE = "XQST0059"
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
    files = _SourceFiles(loader, report)
    files.add_application(path)
    files.add_libraries()
    return ast.Program(path.stem, tuple(files.modules.values()))


def with_libraries(query: ast.Query, report: Callable[[XQueryError], None]) -> ast.Query:
    """Adds the library modules that a query imports. It finds them from the current folder."""
    if not any(isinstance(found, ast.ModuleImport) for found in query.prolog.declarations):
        return query
    files = _SourceFiles(read_source, report)
    files.modules[Path()] = query.prolog
    files.add_libraries()
    return replace(query, libraries=tuple(files.modules.values())[1:])


class _SourceFiles:
    def __init__(self, loader: Loader, report: Callable[[XQueryError], None]) -> None:
        self.modules: dict[Path, ast.Module] = {}
        """By resolved path. A stand-in for a library module that was not found stands under its namespace."""
        self._loader = loader
        self._report = report
        self._event_rules: EventRuleCounts = ()

    def add_application(self, path: Path) -> None:
        pending: deque[tuple[Path, Position | None]] = deque([(path, None)])
        while pending:
            file, imported_at = pending.popleft()
            if file.resolve() in self.modules:
                continue
            module = self._add(file, imported_at, codes.UNREADABLE)
            if imported_at and (uri := target_namespace(module)):
                problem = f'{file.name} is a library module; write import module namespace p = "{uri}" at "…"'
                self._report(XQueryError(codes.UNREADABLE, problem, imported_at))
            imports = (found for found in module.declarations if isinstance(found, ast.Import))
            pending.extend((file.parent / found.path, found.position) for found in imports)

    def add_libraries(self) -> None:
        """An import that leads to no file is served by the modules of its namespace that other imports have found."""
        pending = [found for module in self.modules.values() for found in _module_imports(module)]
        finder, unlocated = self._finder() if pending else FileFinder(), []
        for importer, request in pending:
            if (files := self._locate(request, importer, finder)) == []:
                unlocated.append(request)
            for file in files or ():
                if file.resolve() not in self.modules:
                    pending += _module_imports(self._add(file, request.position, _NO_MODULE))
                self._check_namespace(request, self.modules[file.resolve()])
        found = set(map(target_namespace, self.modules.values()))
        for request in (request for request in unlocated if request.uri not in found):
            self._refuse(request, f'no file is known for {request.uri}; add at "FILE", or map it in a catalog')

    def _add(self, file: Path, imported_at: Position | None, code: str) -> ast.Module:
        try:
            text = _read(file, self._loader, imported_at, code)
            module, errors, self._event_rules = _parsed(text, str(file), self._event_rules)
        except XQueryError as unreadable:
            module, errors = unreadable_module(str(file)), (unreadable,)
        for error in errors:
            self._report(error)
        self.modules[file.resolve()] = module
        return module

    def _finder(self) -> FileFinder:
        try:
            return finder_for(self.modules.values())
        except XQueryError as error:
            self._report(error)
            return FileFinder()

    def _locate(self, request: ast.ModuleImport, importer: Path, finder: FileFinder) -> list[Path] | None:
        """`None` if an error has been reported."""
        try:
            if not request.locations:
                return list(filter(None, [finder.find_local("", importer, request.uri)]))
            return [_shown(finder.find(href, importer, request.uri), importer) for href in request.locations]
        except Error as error:
            self._refuse(request, str(error))
            return None

    def _check_namespace(self, request: ast.ModuleImport, module: ast.Module) -> None:
        uri, file = target_namespace(module), Path(module.file).name
        if uri is None and not any(isinstance(found, ast.InvalidDecl) for found in module.declarations[:1]):
            self._refuse(request, f'{file} is no library module: it must start with module namespace p = "…";')
        elif uri not in (None, request.uri):
            self._refuse(request, f"{file} is a module of the namespace {uri}, not of {request.uri}")

    def _refuse(self, request: ast.ModuleImport, problem: str) -> None:
        self._report(XQueryError(_NO_MODULE, problem, request.position))
        self.modules[Path(request.uri)] = unreadable_module(request.uri)


def _module_imports(module: ast.Module) -> list[tuple[Path, ast.ModuleImport]]:
    return [(Path(module.file), found) for found in module.declarations if isinstance(found, ast.ModuleImport)]


def _shown(file: Path, importer: Path) -> Path:
    """Errors name a file by a relative path if they name its importer by one."""
    return file if importer.is_absolute() else Path(os.path.relpath(file))


def _read(file: Path, loader: Loader, imported_at: Position | None, code: str) -> str:
    try:
        return loader(file)
    except OSError as error:
        raise XQueryError(code, f"cannot read {file}: {error.strerror or error}", imported_at) from None
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        position = Position(str(file), len(lines), len(lines[-1]) + 1)
        problem = "the file is not in UTF-8, but perhaps in UTF-16 or Latin-1; save it with the encoding UTF-8"
        raise XQueryError(codes.UNREADABLE, problem, position) from None
