"""The one way to the files that an application names, and to those that these name in turn."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeGuard
from urllib.parse import urlsplit

from lxml import etree

from dqlang import ast
from dqlang.errors import Error, XQueryError, codes
from dqlang.files.catalog import XmlCatalog
from dqlang.files.locations import local_file, parse_file, read_file

CATALOG = "catalog"
"""The local name of the option that names a catalog."""


class FileFinder:
    """A file finder resolves references to local files, and remembers what it has read, for a plan to copy."""

    def __init__(self, catalog: XmlCatalog | None = None) -> None:
        self.catalog = catalog or XmlCatalog()
        self.files: dict[Path, bytes] = {}
        """The content of each file that has been read, by its absolute path."""
        self.mapped: dict[str, Path] = {}
        """The URLs, absolute paths and namespaces that have been found. A copy of the files needs a catalog of them."""

    def find(self, href: str, base: Path, namespace: str | None = None) -> Path:
        """The file that `href` names in the file `base`. Raises `Error` for a URL that the catalog does not map."""
        if file := self.find_local(href, base, namespace):
            return file
        raise Error(
            f"cannot load {href or namespace}; imports and includes are read from local files only, so map it to one "
            f"in a catalog (`declare option qs:{CATALOG}`)"
        )

    def find_local(self, href: str, base: Path, namespace: str | None = None) -> Path | None:
        """Takes the catalog's entry for `href`, or else the file if it exists, or else the entry for the namespace."""
        href = href.strip()
        if href and (mapped := self._resolve(href)):
            return mapped
        file = local_file(href, Path(os.path.abspath(base)).parent)
        if namespace and not (file and os.path.isfile(file)) and (mapped := self._resolve(namespace)):
            return mapped
        if file and urlsplit(href).path.startswith("/"):
            self.mapped[href] = file
        return file

    def read(self, file: Path) -> bytes:
        """Raises `Error`."""
        file = Path(os.path.abspath(file))
        if file not in self.files:
            self.files[file] = read_file(file)
        return self.files[file]

    def parse(self, file: Path) -> etree._Element:
        """The root element of an XML file. Raises `Error`."""
        return parse_file(file, self.read(file))

    def _resolve(self, name: str) -> Path | None:
        if file := self.catalog.resolve(name):
            self.mapped[name] = file
        return file


def is_catalog(declaration: ast.Declaration) -> TypeGuard[ast.OptionDecl]:
    return isinstance(declaration, ast.OptionDecl) and declaration.name.expanded == (ast.QS, CATALOG)


def finder_for(modules: Iterable[ast.Module]) -> FileFinder:
    """A finder with the catalogs that the modules declare. Raises `XQueryError` if one cannot be read."""
    files, catalog = [], XmlCatalog()
    for module in modules:
        for option in filter(is_catalog, module.declarations):
            files.append(Path(module.file).parent / option.value)
            try:
                catalog = XmlCatalog(files)
            except Error as error:
                raise XQueryError(codes.UNREADABLE, f"cannot use the catalog: {error}", option.position) from None
    return FileFinder(catalog)
