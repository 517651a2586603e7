"""Validates messages against the XML Schema of their queue."""

import os
import threading
from pathlib import Path
from typing import Any

from lxml import etree

from dqlang.errors import Error, InvalidMessage, Position, XQueryError
from topology.files.definitions import XSD, local_file, read_definitions, referenced_files

INVALID = "DQMS0004"
_COMPONENTS = ("element", "attribute", "simpleType", "complexType", "group", "attributeGroup")
_SHOWN_FAULTS = 5
_SHOWN_CHARACTERS = 500


class Schema:
    """A compiled XML Schema. Its imports and includes are read from local files only."""

    def __init__(self, path: Path, declared_at: Position | None) -> None:
        try:
            self._schema = _whole_schema(path)
        except (Error, etree.LxmlError) as error:
            raise XQueryError("DQST0005", f"cannot use the schema {path}: {error}", declared_at) from None
        self._name = path.name
        self._error_log_lock = threading.Lock()

    def check(self, root: etree._Element) -> None:
        with self._error_log_lock:
            if self._schema.validate(root):
                return
            faults = list(self._schema.error_log)[:_SHOWN_FAULTS]
        lines = "; ".join(f"line {fault.line}: {fault.message[:_SHOWN_CHARACTERS]}" for fault in faults)
        raise InvalidMessage(INVALID, f"the message is invalid against {self._name}: {lines}")


class _LocalFiles(etree.Resolver):
    """Records the files that libxml2 asks for while it compiles a schema, and keeps it off the network."""

    def __init__(self) -> None:
        super().__init__()
        self.loaded: set[Path] = set()
        self.refused: list[str] = []

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        url = system_url or ""
        file = Path(url) if os.path.isfile(url) else local_file(url, Path())
        if file is None or not file.is_file():
            self.refused.append(url)
            return self.resolve_string("", context)
        self.loaded.add(file.resolve())
        return self.resolve_filename(str(file), context)


def _whole_schema(path: Path) -> etree.XMLSchema:
    """Compiles a schema, and fails if one of its files is left out.

    libxml2 skips an import that it cannot load, and a second one for a namespace, with a mere warning.
    """
    files = referenced_files(path)
    parser, resolver = etree.XMLParser(no_network=True), _LocalFiles()
    parser.resolvers.add(resolver)
    try:
        schema = etree.XMLSchema(etree.parse(path, parser))
    finally:
        if resolver.refused:
            raise Error(f"cannot load {resolver.refused[0]}; imports and includes are read from local files only")
    skipped = [file for file in files if file.resolve() not in resolver.loaded]
    known = {component for file in resolver.loaded for component in _components(file)} if skipped else set()
    for file in skipped:
        if not _components(file) <= known:
            raise Error(f"cannot load {file}, since its namespace is imported from another file; include it there")
    return schema


def _components(file: Path) -> set[tuple[str | None, object, str | None]]:
    """The namespace, kind and name of each global declaration."""
    root = read_definitions(file)
    declarations = root.iterchildren(*(f"{{{XSD}}}{kind}" for kind in _COMPONENTS))
    return {(root.get("targetNamespace"), found.tag, found.get("name")) for found in declarations}
