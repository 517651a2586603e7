"""Reads a scenario file."""

import glob
import math
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from demaq.tools.xml_format import XmlFile, XmlFormat

_ATTRIBUTES = {
    "scenario": ("app",),
    "set": ("name", "value"),
    "send": ("queue", "files"),
    "advance": ("seconds",),
    "expect": ("queue",),
    "reply": ("queue", "fail"),
}
_VOCABULARY = XmlFormat("scenario", _ATTRIBUTES)


@dataclass(frozen=True)
class Step:
    place: str
    """File and line."""


@dataclass(frozen=True)
class Send(Step):
    """Sends the bodies back to back, and then drains."""

    queue: str
    bodies: list[bytes]


@dataclass(frozen=True)
class Advance(Step):
    seconds: float


@dataclass(frozen=True)
class Expect(Step):
    queue: str
    messages: list[etree._Element]


@dataclass(frozen=True)
class Reply(Step):
    queue: str
    body: bytes | None
    fails: bool


@dataclass(frozen=True)
class Scenario:
    app_file: Path
    variables: dict[str, str]
    steps: list[Step]


def read_scenario(path: Path) -> Scenario:
    root = _VOCABULARY.read(path)
    sources = root.children()
    variables = {source.attribute("name"): source.attribute("value") for source in sources if source.name == "set"}
    steps = [step for source in sources if source.name != "set" for step in _steps(source)]
    return Scenario(path.parent / root.attribute("app"), variables, steps)


def _steps(source: XmlFile) -> list[Step]:
    if source.name == "advance":
        return [Advance(source.place, _seconds(source))]
    queue, children = source.attribute("queue"), list(source.element.iterchildren("*"))
    if source.name == "expect":
        return [Expect(source.place, queue, children)]
    bodies = [etree.tostring(child, encoding="utf-8", with_tail=False) for child in children]
    if source.name == "reply":
        if len(bodies) > 1:
            raise source.error("<reply> holds one answer")
        return [Reply(source.place, queue, next(iter(bodies), None), source.flag("fail"))]
    from_files = [Send(f"{source.place}: {file.name}", queue, [file.read_bytes()]) for file in _files(source)]
    return [*from_files, Send(source.place, queue, bodies)]


def _seconds(source: XmlFile) -> float:
    try:
        seconds = float(source.attribute("seconds"))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise source.error("seconds must be a number that is not negative")
    return seconds


def _files(source: XmlFile) -> list[Path]:
    pattern, folder = source.element.get("files"), source.path.parent
    if pattern is None:
        return []
    matches = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder)))
    files = [match for match in matches if match.is_file()]
    if not files:
        raise source.error(f"no file matches {pattern}")
    return files
