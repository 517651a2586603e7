"""Reads XML Schema and WSDL documents, and finds the local files that they import or include."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lxml import etree

from dqlang.errors import Error
from dqlang.xdm import documents

XSD = "http://www.w3.org/2001/XMLSchema"
WSDL = "http://schemas.xmlsoap.org/wsdl/"

_LOCATION_ATTRIBUTES = {
    f"{{{XSD}}}import": "schemaLocation",
    f"{{{XSD}}}include": "schemaLocation",
    f"{{{XSD}}}redefine": "schemaLocation",
    f"{{{WSDL}}}import": "location",
}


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
        if target := local_file(element.get(attribute, ""), file.parent):
            yield element, attribute, target


def local_file(url: str, folder: Path) -> Path | None:
    """The file that a URL names relative to `folder`, unless it lies on another machine."""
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
