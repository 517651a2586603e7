"""The XML Schema of a queue, and the local files that a schema or a WSDL document draws on."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from lxml import etree

from dqlang.errors import Error, InvalidMessage, Position, XQueryError
from dqlang.xdm import documents

INVALID = "DQMS0004"
XSD = "http://www.w3.org/2001/XMLSchema"
WSDL = "http://schemas.xmlsoap.org/wsdl/"

_LOCATION_ATTRIBUTES = {
    f"{{{XSD}}}import": "schemaLocation",
    f"{{{XSD}}}include": "schemaLocation",
    f"{{{XSD}}}redefine": "schemaLocation",
    f"{{{WSDL}}}import": "location",
}
_COMPONENTS = ("element", "attribute", "simpleType", "complexType", "group", "attributeGroup")
_SHOWN_FAULTS = 5
_SHOWN_CHARACTERS = 500


class Schema:
    """Imports and includes are read from local files only."""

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
    """Notes what libxml2 asks for while it compiles a schema, and keeps it off the network."""

    def __init__(self) -> None:
        super().__init__()
        self.loaded: set[Path] = set()
        self.refused: list[str] = []

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        url = system_url or ""
        file = Path(url) if os.path.isfile(url) else _local_file(url, Path())
        if file is None or not file.is_file():
            self.refused.append(url)
            return self.resolve_string("", context)
        self.loaded.add(file.resolve())
        return self.resolve_filename(str(file), context)


def _whole_schema(path: Path) -> etree.XMLSchema:
    """libxml2 passes over an import that it cannot load, and over a second one for a namespace, with a mere warning."""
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


def referenced_files(path: Path) -> list[Path]:
    """A schema or a WSDL document, then the local files that it imports or includes, directly or not."""
    files = [Path(os.path.normpath(path))]
    for file in files:
        for _, _, target in references(read_definitions(file), file):
            if target not in files:
                files.append(target)
    return files


def references(root: etree._Element, file: Path) -> Iterator[tuple[etree._Element, str, Path]]:
    """Each element of `file` that names a local file, with the attribute that does so and that file."""
    for element in root.iter(*_LOCATION_ATTRIBUTES):
        attribute = _LOCATION_ATTRIBUTES[str(element.tag)]
        if target := _local_file(element.get(attribute, ""), file.parent):
            yield element, attribute, target


def _local_file(url: str, folder: Path) -> Path | None:
    try:
        location = urlsplit(url)
    except ValueError:
        return None
    is_local = location.path and location.scheme in ("", "file") and location.netloc in ("", "localhost")
    return Path(os.path.normpath(folder / unquote(location.path))) if is_local else None


def read_definitions(file: Path) -> etree._Element:
    try:
        return documents.parse(file.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {file}: {error.strerror}") from None
    except etree.XMLSyntaxError as error:
        raise Error(f"{file} is not well-formed XML: {error.msg}") from None
