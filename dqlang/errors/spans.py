"""Places and ranges in source files."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

_EXCERPT_WIDTH = 160


class Point(NamedTuple):
    """A line and a column, both counted from 1."""

    line: int
    column: int


@dataclass(frozen=True, slots=True)
class Position:
    """A place in a source file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    source_line: str = field(default="", compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @property
    def short(self) -> str:
        """The position without the file's folder, which reads the same on every machine."""
        return f"{PurePath(self.file).name}:{self.line}:{self.column}"

    @property
    def span(self) -> "Span":
        """The source text that this position marks, which for a bare position is empty."""
        point = Point(self.line, self.column)
        return Span(self.file, self.line, self.column, self.source_line, start=point, end=point)

    def annotate(self, text: str) -> str:
        """Formats `text` behind this position, above the source line with a caret under the column."""
        if not self.source_line:
            return f"{self}: {text}"
        start = max(0, self.column - _EXCERPT_WIDTH // 2) if len(self.source_line) > _EXCERPT_WIDTH else 0
        shown = self.source_line[start : start + _EXCERPT_WIDTH].replace("\t", " ")
        return f"{self}: {text}\n  {shown}\n  {' ' * (self.column - 1 - start)}^"


@dataclass(frozen=True, slots=True, kw_only=True)
class Span(Position):
    """A range of source text, together with the position inside it at which messages point.

    The two differ for an operator: `a + b` ranges from `a` to `b`, and its errors point at `+`.
    """

    start: Point = field(compare=False, repr=False)
    end: Point = field(compare=False, repr=False)
    """Just behind the last character."""

    @property
    def span(self) -> "Span":
        return self
