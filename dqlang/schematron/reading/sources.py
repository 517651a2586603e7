"""The elements of a rule set's files, each with its position, and the errors that point at them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree

from dqlang.errors import Error, Position, XQueryError, codes
from dqlang.files.finder import FileFinder

SCH = "http://purl.oclc.org/dsdl/schematron"
XSL = "http://www.w3.org/1999/XSL/Transform"
WHITE_SPACE = " \t\r\n"


def rule_set_error(message: str, position: Position | None) -> XQueryError:
    return XQueryError(codes.BAD_RULE_SET, message, position)


@dataclass(frozen=True, slots=True)
class RuleSetElement:
    """An element of a rule set or of one of its libraries, without comments and processing instructions."""

    uri: str
    local: str
    attributes: Mapping[str, str]
    content: "tuple[str | RuleSetElement, ...]"
    prefixes: Mapping[str, str]
    """The namespace declarations in scope. Elements with the same ones share the object."""
    position: Position
    origins: Mapping[str, Position] = field(default_factory=dict)
    """The position of each attribute whose whole value comes from a parameter of an abstract pattern."""

    def __str__(self) -> str:
        return f"xsl:{self.local}" if self.uri == XSL else f"`{self.local}`"

    @property
    def file(self) -> Path:
        return Path(self.position.file)

    @property
    def children(self) -> "list[RuleSetElement]":
        return [part for part in self.content if isinstance(part, RuleSetElement)]

    @property
    def is_abstract(self) -> bool:
        return self.token("abstract") == "true"

    def is_a(self, *names: str, uri: str = SCH) -> bool:
        return self.local in names and self.uri == uri

    def named(self, *names: str, uri: str = SCH) -> "list[RuleSetElement]":
        """The children that have one of these names."""
        return [child for child in self.children if child.is_a(*names, uri=uri)]

    def walk(self) -> "Iterator[RuleSetElement]":
        pending = [self]
        while pending:
            yield (element := pending.pop())
            pending += element.children[::-1]

    def token(self, attribute: str) -> str | None:
        """The value of an attribute without the white space around it, unless it is missing or empty."""
        return self.attributes.get(attribute, "").strip(WHITE_SPACE) or None

    def required(self, attribute: str) -> str:
        if (value := self.token(attribute)) is None:
            raise self.error(f"{self} needs the attribute {attribute}")
        return value

    def position_of(self, attribute: str) -> Position:
        return self.origins.get(attribute, self.position)

    def error(self, message: str) -> XQueryError:
        return rule_set_error(message, self.position)


class SourceFiles:
    """Source files are the files of one rule set, each of which is read once."""

    def __init__(self, finder: FileFinder) -> None:
        self.finder = finder
        self._roots: dict[Path, RuleSetElement] = {}
        self._prefixes: dict[tuple[tuple[str | None, str], ...], Mapping[str, str]] = {}

    def root(self, file: Path) -> RuleSetElement:
        """The root element of a file. Raises `Error`."""
        if file not in self._roots:
            root = self.finder.parse(file)
            self._roots[file], _ = self._converted(root, str(file), root.sourceline or 1)
        return self._roots[file]

    def referenced(self, href: str, element: RuleSetElement) -> RuleSetElement:
        """The root element of the file that an element names. An empty reference names its own file."""
        try:
            return self.root(self.finder.find(href, element.file) if href else element.file)
        except Error as error:
            raise element.error(str(error)) from None

    def _converted(self, element: etree._Element, file: str, first_line: int) -> tuple[RuleSetElement, int]:
        """Also returns the line on which the element ends. lxml knows only the line on which its start tag ends."""
        line = element.sourceline or first_line
        position = Position(file, min(first_line, line), 1).span
        content: list[str | RuleSetElement] = []
        text = element.text or ""
        line += text.count("\n")
        for child in element:
            if isinstance(child.tag, str):
                converted, line = self._converted(child, file, line)
                content += [text, converted] if text else [converted]
                text = ""
            else:
                line += (child.text or "").count("\n")
            text += child.tail or ""
            line += (child.tail or "").count("\n")
        name, declared = etree.QName(element), tuple(element.nsmap.items())
        if declared not in self._prefixes:
            self._prefixes[declared] = {prefix: uri for prefix, uri in declared if prefix}
        attributes = {str(key): str(value) for key, value in element.items()}
        parts = (*content, text) if text else tuple(content)
        source = RuleSetElement(
            name.namespace or "", name.localname, attributes, parts, self._prefixes[declared], position
        )
        return source, line
