"""OASIS XML catalogs, which map URLs and namespaces to local files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote, urljoin

from lxml import etree
from lxml.builder import ElementMaker

from dqlang.errors import Error
from dqlang.files.locations import local_file, parse_file

NAMESPACE = "urn:oasis:names:tc:entity:xmlns:xml:catalog"
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"

_Match = Literal["exact", "rewrite", "suffix", "delegate", "next"]
_ORDER: tuple[_Match, ...] = ("exact", "rewrite", "suffix", "delegate", "next")
_ENTRIES: dict[str, tuple[_Match, str | None, str]] = {
    "uri": ("exact", "name", "uri"),
    "system": ("exact", "systemId", "uri"),
    "public": ("exact", "publicId", "uri"),
    "rewriteURI": ("rewrite", "uriStartString", "rewritePrefix"),
    "rewriteSystem": ("rewrite", "systemIdStartString", "rewritePrefix"),
    "uriSuffix": ("suffix", "uriSuffix", "uri"),
    "systemSuffix": ("suffix", "systemIdSuffix", "uri"),
    "delegateURI": ("delegate", "uriStartString", "catalog"),
    "delegateSystem": ("delegate", "systemIdStartString", "catalog"),
    "delegatePublic": ("delegate", "publicIdStartString", "catalog"),
    "nextCatalog": ("next", None, "catalog"),
}
"""For each element: how it matches, and the attributes with its pattern and its target.

Tools disagree on which kind of entry serves a schema's location or its namespace, so each kind serves both.
"""


class _Entry(NamedTuple):
    match: _Match
    pattern: str
    target: str
    """An absolute URL."""

    def applies_to(self, name: str) -> bool:
        if self.match == "exact":
            return name == self.pattern
        return name.endswith(self.pattern) if self.match == "suffix" else name.startswith(self.pattern)


class XmlCatalog:
    """A catalog is a list of catalog files, which are asked in order. All of them are read at once."""

    def __init__(self, files: Sequence[Path] = ()) -> None:
        """Raises `Error` if one of the files, or one that it leads to, is no catalog."""
        self._first = [Path(os.path.abspath(file)) for file in files]
        self._entries: dict[Path, list[_Entry]] = {}
        pending = list(self._first)
        for file in pending:
            if file not in self._entries:
                entries = sorted(_read(file), key=lambda entry: (_ORDER.index(entry.match), -len(entry.pattern)))
                self._entries[file] = entries
                pending += (_file(entry.target, file) for entry in entries if entry.match in ("delegate", "next"))

    @property
    def files(self) -> list[Path]:
        return list(self._entries)

    def resolve(self, name: str) -> Path | None:
        """The file for a URL or a namespace. Raises `Error` if the catalog gives another machine's."""
        name, pending, seen = unquote(name), self._first[::-1], set()
        while pending:
            if (file := pending.pop()) in seen:
                continue
            seen.add(file)
            entries = [entry for entry in self._entries[file] if entry.applies_to(name)]
            match entries:
                case [_Entry("exact" | "suffix", _, target), *_]:
                    return _file(target, file)
                case [_Entry("rewrite", pattern, target), *_]:
                    return _file(target + quote(name.removeprefix(pattern)), file)
                case [_Entry("delegate"), *_]:  # Only the delegates are asked from here on.
                    pending, entries = [], [entry for entry in entries if entry.match == "delegate"]
            pending += (_file(entry.target, file) for entry in reversed(entries))
        return None


def catalog_text(paths: Mapping[str, str]) -> bytes:
    """A catalog that maps each URL or namespace to a path, which is relative to that catalog."""
    make = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
    root = make.catalog(*(make.uri(name=name, uri=quote(path)) for name, path in sorted(paths.items())))
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def _read(file: Path) -> Iterator[_Entry]:
    root = parse_file(file)
    if root.tag != f"{{{NAMESPACE}}}catalog":
        raise Error(f'{file} is no OASIS catalog: its root must be <catalog xmlns="{NAMESPACE}">')
    return _entries(root, file.as_uri(), file)


def _entries(element: etree._Element, base: str, file: Path) -> Iterator[_Entry]:
    kind = etree.QName(element).localname
    try:
        base = urljoin(base, element.get(_XML_BASE, ""))
        if kind in ("catalog", "group"):
            for child in element.iterchildren(f"{{{NAMESPACE}}}*"):
                yield from _entries(child, base, file)
        elif kind in _ENTRIES:
            match, pattern, target = _ENTRIES[kind]
            name = unquote(element.attrib[pattern].strip()) if pattern else ""
            yield _Entry(match, name, urljoin(base, element.attrib[target].strip()))
        else:
            raise Error(f"{file}:{element.sourceline}: a catalog has no entry <{kind}>")
    except KeyError as missing:
        raise Error(f"{file}:{element.sourceline}: <{kind}> needs the attribute {missing.args[0]}") from None
    except ValueError as error:
        raise Error(f"{file}:{element.sourceline}: <{kind}> has a bad URL: {error}") from None


def _file(url: str, catalog: Path) -> Path:
    if file := local_file(url, catalog.parent):
        return file
    raise Error(f"the catalog {catalog} leads to {url}, but only local files are read")
