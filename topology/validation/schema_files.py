"""Compiles an XML Schema from local files, and makes sure that none of them is left out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from dqlang.errors import Error
from dqlang.files.finder import FileFinder
from topology.files.definitions import XSD, referenced_files, references
from topology.validation import padded_values

_COMPONENTS = ("element", "attribute", "simpleType", "complexType", "group", "attributeGroup")


class GlobalDeclaration(NamedTuple):
    """A global declaration of a schema document. One without a namespace takes that of a document that includes it."""

    namespace: str | None
    kind: str
    name: str | None


class _LocalFiles(etree.Resolver):
    """Serves the documents that libxml2 asks for while it compiles a schema, and keeps it off the network."""

    def __init__(self, files: list[Path], finder: FileFinder, *, pads: bool) -> None:
        super().__init__()
        self._files = {file.as_uri(): file for file in files}
        self._finder = finder
        self._pads = pads
        self.loaded: list[Path] = []
        self.refused: list[str] = []

    def text(self, file: Path) -> bytes:
        """The document with the URLs of the files that it refers to. It keeps its lines where it can."""
        self.loaded.append(file)
        root, is_changed = self._finder.parse(file), False
        for element, attribute, target in references(root, file, self._finder):
            element.set(attribute, target.as_uri())
            is_changed = True
        if self._pads:
            return padded_values.with_padded_types(root)
        return b"\n" * ((root.sourceline or 1) - 1) + etree.tostring(root) if is_changed else self._finder.read(file)

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        url = system_url or ""
        if url == padded_values.NAMESPACE:
            return self.resolve_string(padded_values.TYPES_SCHEMA, context, base_url=url)
        if file := self._files.get(url):
            return self.resolve_string(self.text(file), context, base_url=url)
        self.refused.append(url)
        return self.resolve_string("", context)


def compile_schema(path: Path, finder: FileFinder, *, pads: bool) -> etree.XMLSchema:
    """Raises `Error` or `etree.LxmlError`. With `pads`, the schema has the types of `padded_values`.

    libxml2 skips an import that it cannot load, and a second one for a namespace, with a mere warning.
    """
    files = referenced_files(path, finder)
    parser, resolver = etree.XMLParser(no_network=True), _LocalFiles(files, finder, pads=pads)
    parser.resolvers.add(resolver)
    try:
        schema = etree.XMLSchema(etree.fromstring(resolver.text(files[0]), parser, base_url=files[0].as_uri()))
    except etree.XMLSchemaParseError as error:
        missing = sorted(_unlocated(files, finder))
        if any(f"{{{name}}}" in str(error) for name in missing):
            advice = f"map {'each' if missing[1:] else 'that'} namespace to a file in a catalog"
            raise Error(f"it imports {', '.join(missing)} from no location; {advice}") from None
        raise
    finally:
        if resolver.refused:
            finder.find(resolver.refused[0], path)
    skipped = [file for file in files if file not in resolver.loaded]
    known = {found for file in resolver.loaded for found in global_declarations(file, finder)} if skipped else set()
    for file in skipped:
        if not known.issuperset(global_declarations(file, finder)):
            raise Error(f"cannot load {file}, since its namespace is imported from another file; include it there")
    return schema


def _unlocated(files: list[Path], finder: FileFinder) -> set[str]:
    """The namespaces that are imported, but that no file has as its target."""
    roots = [finder.parse(file) for file in files]
    imported = {found.get("namespace", "") for root in roots for found in root.iterchildren(f"{{{XSD}}}import")}
    return imported - {root.get("targetNamespace", "") for root in roots} - {""}


def global_declarations(file: Path, finder: FileFinder) -> Iterator[GlobalDeclaration]:
    root = finder.parse(file)
    for found in root.iterchildren(*(f"{{{XSD}}}{kind}" for kind in _COMPONENTS)):
        yield GlobalDeclaration(root.get("targetNamespace"), etree.QName(found).localname, found.get("name"))
