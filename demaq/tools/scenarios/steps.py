"""Reads a scenario file."""

import glob
import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from demaq.tools.scenarios.conditions import Condition
from demaq.tools.xml_format import SourceElement, XmlFormat
from dqlang.errors import Error
from topology.units import as_time, parse_datetime

_WITH = "with."
_ATTRIBUTES = {
    "scenario": ("app", "now"),
    "set": ("name", "value"),
    "send": ("queue", "files", "refused", f"{_WITH}?*"),
    "advance": ("seconds", "to"),
    "expect": ("queue", "view", "test"),
    "add": ("relation",),
    "remove": ("relation",),
    "reply": ("queue", "fail", f"{_WITH}?*"),
}
_FORMAT = XmlFormat("scenario", _ATTRIBUTES, with_text=("send", "reply"))
_YEARS = range(1971, 9000)


@dataclass(frozen=True)
class ScenarioStep:
    """One element of a scenario."""

    location: str
    """The file and the line."""


@dataclass(frozen=True)
class SendStep(ScenarioStep):
    """A step that sends the bodies back to back, and then drains."""

    queue: str
    bodies: list[bytes | str]
    properties: dict[str, str]


@dataclass(frozen=True)
class RefusalStep(ScenarioStep):
    """A step with one message that its queue must refuse with this code."""

    queue: str
    body: bytes | str
    code: str
    properties: dict[str, str]


@dataclass(frozen=True)
class AdvanceStep(ScenarioStep):
    """A step that moves the application's clock forward."""

    seconds: float


@dataclass(frozen=True)
class AdvanceToStep(ScenarioStep):
    """A step that moves the application's clock forward to a time."""

    time: int


@dataclass(frozen=True)
class ExpectStep(ScenarioStep):
    """A step that lists all that a queue must have gained since its previous `<expect>`, or has a condition for it."""

    queue: str
    messages: list[etree._Element]
    condition: Condition | None


@dataclass(frozen=True)
class ReplyStep(ScenarioStep):
    """A step that plays the remote system of an outgoing queue: it answers or fails the oldest open delivery."""

    queue: str
    body: bytes | str | None
    fails: bool
    properties: dict[str, str]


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
    location: str
    now: int | None
    """The time at which it starts, if it says."""

    @property
    def names_times(self) -> bool:
        return self.now is not None or any(isinstance(step, AdvanceToStep) for step in self.steps)


def read_scenario(path: Path) -> Scenario:
    root = _FORMAT.read(path)
    sources = root.children()
    variables = {source.attribute("name"): source.attribute("value") for source in sources if source.name == "set"}
    steps = [step for source in sources if source.name != "set" for step in _steps(source)]
    now = _time(root, "now") if "now" in root.element.attrib else None
    return Scenario(path.parent / root.attribute("app"), variables, steps, root.location, now)


def _steps(source: SourceElement) -> list[ScenarioStep]:
    if source.name == "advance":
        return [_advance_step(source)]
    if source.name in ("add", "remove"):
        return [_rows_step(AddStep if source.name == "add" else RemoveStep, source, source.attribute("relation"))]
    if source.name == "expect" and "view" in source.element.attrib:
        if "queue" in source.element.attrib:
            raise source.error("<expect> names either a queue or a view")
        if "test" in source.element.attrib:
            raise source.error("a test is for a queue; for a view, list the rows")
        return [_rows_step(ExpectRowsStep, source, source.attribute("view"))]
    queue, children = source.attribute("queue"), list(source.element.iterchildren("*"))
    if source.name == "expect":
        condition = Condition(source) if "test" in source.element.attrib else None
        return [ExpectStep(source.location, queue, children, condition)]
    inline = _inline_messages(source, children)
    bodies = [body for _, body in inline]
    if source.name == "reply":
        if len(bodies) > 1:
            raise source.error("<reply> holds one answer")
        return [ReplyStep(source.location, queue, next(iter(bodies), None), source.flag("fail"), _properties(source))]
    from_files = [(f"{source.location}: {file.name}", file.read_bytes()) for file in _files(source)]
    if "refused" in source.element.attrib:
        return _refusal_steps(source, queue, [*from_files, *inline])
    steps = [SendStep(place, queue, [body], _properties(source)) for place, body in from_files]
    return [*steps, SendStep(source.location, queue, bodies, _properties(source))]


def _properties(source: SourceElement) -> dict[str, str]:
    return {name.removeprefix(_WITH): value for name, value in source.element.items() if name.startswith(_WITH)}


def _inline_messages(source: SourceElement, children: list[etree._Element]) -> list[tuple[str, bytes | str]]:
    """Each child with its place, or else the text, which is a payload in the queue's format, without its indent."""
    if source.text and children:
        raise source.error(f"<{source.name}> holds text where only elements may stand")
    if source.text:
        return [(source.location, textwrap.dedent("".join(source.element.xpath("text()"))).strip(" \n"))]
    places = (f"{source.path}:{child.sourceline}" for child in children)
    bodies = (etree.tostring(child, encoding="utf-8", with_tail=False) for child in children)
    return list(zip(places, bodies, strict=True))


def _refusal_steps(source: SourceElement, queue: str, messages: list[tuple[str, bytes | str]]) -> list[ScenarioStep]:
    code = source.attribute("refused").strip()
    if code in ("", "true", "false", "yes", "no"):
        raise source.error("refused takes the code of the refusal, such as DQMS0004")
    if not messages:
        raise source.error("<send> has no message that could be refused")
    return [RefusalStep(place, queue, body, code, _properties(source)) for place, body in messages]


def _advance_step(source: SourceElement) -> ScenarioStep:
    if ("to" in source.element.attrib) == ("seconds" in source.element.attrib):
        raise source.error("<advance> takes either seconds or to")
    if "to" in source.element.attrib:
        return AdvanceToStep(source.location, _time(source, "to"))
    return AdvanceStep(source.location, _seconds(source))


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
    if not 0 <= seconds < math.inf:
        raise source.error("seconds must be a number that is not negative")
    return seconds


def _time(source: SourceElement, attribute: str) -> int:
    text = source.attribute(attribute)
    try:
        moment = parse_datetime(text)
    except ValueError:
        examples = "2030-01-31 or 2030-01-31T18:00:00+01:00"
        raise source.error(f"{attribute} takes a date or a time, such as {examples}, and not {text!r}") from None
    if moment.year not in _YEARS:
        raise source.error(f"{attribute} must lie in the years {_YEARS[0]} to {_YEARS[-1]}")
    return as_time(moment)


def _files(source: SourceElement) -> list[Path]:
    pattern, folder = source.element.get("files"), source.path.parent
    if pattern is None:
        return []
    matches = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder)))
    files = [match for match in matches if match.is_file()]
    if not files:
        raise source.error(f"no file matches {pattern}")
    return files
