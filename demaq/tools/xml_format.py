"""Reads Demaq's own small XML formats, and names the file and line of each mistake in them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lxml import etree

from dqlang.errors import Error, suggestion
from dqlang.xdm import documents


@dataclass(frozen=True)
class XmlFormat:
    """An XML format, given by its root element and the attributes of each element."""

    root: str
    attributes: Mapping[str, Collection[str]]
    """The attributes that each element may have, as names or as patterns of `fnmatch`."""
    with_text: Collection[str] = ()
    """The elements that may hold text."""

    def read(self, path: Path) -> "SourceElement":
        try:
            root = documents.parse(path.read_bytes())
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from None
        except etree.XMLSyntaxError as error:
            raise Error(f"{path}:{error.lineno}: the {self.root} is not well-formed XML: {error.msg}") from None
        if etree.QName(root).localname != self.root:
            raise Error(f"{path}:{root.sourceline}: a {self.root} starts with <{self.root}>")
        return SourceElement(self, path, root)


class SourceElement:
    """An element of an `XmlFormat`, checked against it, with its file and line for error messages."""

    def __init__(self, format: XmlFormat, path: Path, element: etree._Element) -> None:
        self._format = format
        self.path = path
        self.element = element
        self.location = f"{path}:{element.sourceline}"
        self.name = etree.QName(element).localname
        self.text = "".join(element.xpath("text()")).strip()
        known = format.attributes
        if self.name not in known:
            raise self.error(f"a {format.root} has no <{self.name}>{suggestion(self.name, known)}")
        for name in map(str, element.attrib):
            if not (name.startswith("{") or any(fnmatchcase(name, pattern) for pattern in known[self.name])):
                raise self.error(f"<{self.name}> has no attribute {name}{suggestion(name, known[self.name])}")
        if self.text and self.name not in format.with_text:
            raise self.error(f"<{self.name}> holds text where only elements may stand")

    def attribute(self, name: str, default: str | None = None) -> str:
        value = self.element.get(name, default)
        if value is None:
            raise self.error(f"<{self.name}> needs the attribute {name}")
        return value

    def flag(self, name: str) -> bool:
        value = self.attribute(name, "false")
        if value not in ("true", "1", "false", "0"):
            raise self.error(f'{name} must be "true" or "false"')
        return value in ("true", "1")

    def children(self) -> list["SourceElement"]:
        return [SourceElement(self._format, self.path, child) for child in self.element.iterchildren("*")]

    def error(self, problem: str) -> Error:
        return Error(f"{self.location}: {problem}")
