"""Reads a scenario file."""

import glob
import math
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from demaq.tools.xml_format import SourceElement, XmlFormat

_ATTRIBUTES = {
    "scenario": ("app",),
    "set": ("name", "value"),
    "send": ("queue", "files"),
    "advance": ("seconds",),
    "expect": ("queue",),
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
