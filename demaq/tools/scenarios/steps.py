"""Reads a scenario file."""

import glob
import math
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from demaq.tools.xml_format import SourceElement, XmlFormat
from dqlang.errors import Error

_ATTRIBUTES = {
    "scenario": ("app",),
    "set": ("name", "value"),
    "send": ("queue", "files"),
    "advance": ("seconds",),
    "expect": ("queue", "view"),
    "add": ("relation",),
    "remove": ("relation",),
    "reply": ("queue", "fail"),
}
_FORMAT = XmlFormat("scenario", _ATTRIBUTES)


@dataclass(frozen=True)
class ScenarioStep:
    """One element of a scenario."""

    location: str
    """The file and the line."""


@dataclass(frozen=True)
class SendStep(ScenarioStep):
    """A step that sends the bodies back to back, and then drains."""

    queue: str
    bodies: list[bytes]


@dataclass(frozen=True)
class AdvanceStep(ScenarioStep):
    """A step that moves the application's clock forward."""

    seconds: float


@dataclass(frozen=True)
class ExpectStep(ScenarioStep):
    """A step that lists all that a queue must have gained since its previous `<expect>`."""

    queue: str
    messages: list[etree._Element]


@dataclass(frozen=True)
class ReplyStep(ScenarioStep):
    """A step that plays the remote system of an outgoing queue: it answers or fails the oldest open delivery."""

    queue: str
    body: bytes | None
    fails: bool


@dataclass(frozen=True)
class RowsStep(ScenarioStep):
    """A step that holds rows of a relation or a view."""

    table: str
    rows: list[dict[str, str]]
    lines: list[int | None]

    def place(self, number: int) -> str:
        """Where the row with this number stands. Rows count from 1."""
        return f"row {number} of {self.table} (line {self.lines[number - 1]})"


class AddStep(RowsStep):
    """A step that adds its rows as one batch, and then drains."""


class RemoveStep(RowsStep):
    """A step that removes, as one batch, the rows that match one of its own, and then drains."""


class ExpectRowsStep(RowsStep):
    """A step that lists all rows that a view or a relation must have."""


@dataclass(frozen=True)
class Scenario:
    """An application with its variables, and the steps to run against it."""

    app_file: Path
    variables: dict[str, str]
    steps: list[ScenarioStep]


def read_scenario(path: Path) -> Scenario:
    root = _FORMAT.read(path)
    sources = root.children()
    variables = {source.attribute("name"): source.attribute("value") for source in sources if source.name == "set"}
    steps = [step for source in sources if source.name != "set" for step in _steps(source)]
    return Scenario(path.parent / root.attribute("app"), variables, steps)


def _steps(source: SourceElement) -> list[ScenarioStep]:
    if source.name == "advance":
        return [AdvanceStep(source.location, _seconds(source))]
    if source.name in ("add", "remove"):
        return [_rows_step(AddStep if source.name == "add" else RemoveStep, source, source.attribute("relation"))]
    if source.name == "expect" and "view" in source.element.attrib:
        if "queue" in source.element.attrib:
            raise source.error("<expect> names either a queue or a view")
        return [_rows_step(ExpectRowsStep, source, source.attribute("view"))]
    queue, children = source.attribute("queue"), list(source.element.iterchildren("*"))
    if source.name == "expect":
        return [ExpectStep(source.location, queue, children)]
    bodies = [etree.tostring(child, encoding="utf-8", with_tail=False) for child in children]
    if source.name == "reply":
        if len(bodies) > 1:
            raise source.error("<reply> holds one answer")
        return [ReplyStep(source.location, queue, next(iter(bodies), None), source.flag("fail"))]
    from_files = [SendStep(f"{source.location}: {file.name}", queue, [file.read_bytes()]) for file in _files(source)]
    return [*from_files, SendStep(source.location, queue, bodies)]


def _rows_step(kind: type[RowsStep], source: SourceElement, table: str) -> RowsStep:
    children = list(source.element.iterchildren("*"))
    for child in children:
        if etree.QName(child).localname != "row" or child.xpath("boolean(* | text()[normalize-space()])"):
            problem = f"<{source.name}> holds only <row/> elements, with an attribute for each column"
            raise Error(f"{source.path}:{child.sourceline}: {problem}")
    rows = [dict(child.items()) for child in children]
    return kind(source.location, table, rows, [child.sourceline for child in children])


def _seconds(source: SourceElement) -> float:
    try:
        seconds = float(source.attribute("seconds"))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise source.error("seconds must be a number that is not negative")
    return seconds


def _files(source: SourceElement) -> list[Path]:
    pattern, folder = source.element.get("files"), source.path.parent
    if pattern is None:
        return []
    matches = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder)))
    files = [match for match in matches if match.is_file()]
    if not files:
        raise source.error(f"no file matches {pattern}")
    return files
