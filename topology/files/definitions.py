"""Finds the files that XML Schema and WSDL documents import or include."""

import os
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from dqlang.files.finder import FileFinder

XSD = "http://www.w3.org/2001/XMLSchema"
WSDL = "http://schemas.xmlsoap.org/wsdl/"

LOCATION_ATTRIBUTES = {
    f"{{{XSD}}}import": "schemaLocation",
    f"{{{XSD}}}include": "schemaLocation",
    f"{{{XSD}}}redefine": "schemaLocation",
    f"{{{WSDL}}}import": "location",
}


def referenced_files(path: Path, finder: FileFinder) -> list[Path]:
    """A schema or a WSDL document, then the local files that it imports or includes, directly or not."""
    files = [Path(os.path.abspath(path))]
    for file in files:
        for _, _, target in references(finder.parse(file), file, finder):
            if target not in files:
                files.append(target)
    return files


def references(root: etree._Element, file: Path, finder: FileFinder) -> Iterator[tuple[etree._Element, str, Path]]:
    """Each element of `file` that leads to a local file, with the attribute for its location and that file."""
    for element in root.iter(*LOCATION_ATTRIBUTES):
        attribute = LOCATION_ATTRIBUTES[str(element.tag)]
        if target := finder.find_local(element.get(attribute, ""), file, element.get("namespace")):
            yield element, attribute, target
