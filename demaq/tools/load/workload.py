"""Reads a workload file, and generates its messages."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

from demaq.tools.load.templates import MessageTemplate, as_markup, compile_template
from demaq.tools.load.values import Domain, RandomSource, UniqueValues, ValueGenerator
from demaq.tools.xml_format import SourceElement, XmlFormat
from dqlang.errors import Error, suggestion

MOST_SKEW = 5
_MOST_VALUES = 10**15
"""A double counts exactly up to here."""
_FORMAT = XmlFormat(
    "workload",
    {
        "workload": ("app",),
        "number": ("name", "from", "to", "scaled", "skew"),
        "date": ("name", "from", "to", "skew"),
        "choice": ("name", "skew"),
        "unique": ("name",),
        "setup": ("queue", "each"),
        "mix": ("queue", "weight", "until", "name"),
    },
    with_text=("choice",),
)
_NAME = re.compile(r"[^\W\d][\w-]*")
_DECIMAL = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,9})?")

AddressedBody = tuple[str, bytes]
"""A queue, and what to send to it."""


@dataclass(frozen=True)
class MasterData:
    """A `<setup>` element: its templates are sent once, or once for each value of a domain."""

    location: str
    queue: str
    templates: list[MessageTemplate]
    each: tuple[str, Domain] | None

    @property
    def size(self) -> int:
        return len(self.templates) * (self.each[1].size if self.each else 1)

    def bodies(self, randomness: RandomSource) -> Iterator[bytes]:
        rounds = ({self.each[0]: text} for text in self.each[1]) if self.each else iter([{}])
        for given in rounds:
            for template in self.templates:
                yield template.fill(randomness, given).encode()


@dataclass(frozen=True, eq=False)
class RequestKind:
    """One kind of request in the mix."""

    location: str
    name: str
    queue: str
    weight: float
    until: str | None
    """The queue in which a message with the request's correlation ends the request."""
    template: MessageTemplate


@dataclass(frozen=True)
class Workload:
    """A workload gives the same messages for the same `seed` and `run`. Its unique values start with `run`."""

    app_file: Path
    setups: list[MasterData]
    kinds: list[RequestKind]

    @property
    def setup_size(self) -> int:
        return sum(setup.size for setup in self.setups)

    def setup(self, seed: int, run: str | None = None) -> Iterator[AddressedBody]:
        return ((setup.queue, body) for setup, body in self.setup_messages(seed, run))

    def mix(self, seed: int, run: str | None = None) -> Iterator[AddressedBody]:
        """The requests. They never end, unless the workload has no mix."""
        return ((kind.queue, body) for kind, body in self.requests(seed, run))

    def setup_messages(self, seed: int, run: str | None = None) -> Iterator[tuple[MasterData, bytes]]:
        randomness = RandomSource(f"setup {seed}", as_markup(f"{run or seed}-0"))
        return ((setup, body) for setup in self.setups for body in setup.bodies(randomness))

    def requests(self, seed: int, run: str | None = None) -> Iterator[tuple[RequestKind, bytes]]:
        randomness = RandomSource(f"mix {seed}", as_markup(run or str(seed)))
        bounds = list(accumulate(kind.weight for kind in self.kinds))
        while bounds:
            kind = self.kinds[bisect(bounds, randomness.random.random() * bounds[-1], hi=len(bounds) - 1)]
            yield kind, kind.template.fill(randomness, {}).encode()


def read_workload(path: Path, scale: float = 1.0) -> Workload:
    """`scale` multiplies the count of values of each number that is marked as scaled."""
    if not 0 < scale <= 1e6:
        raise Error(f"the scale must lie above 0 and not above a million, and {scale} does not")
    root = _FORMAT.read(path)
    sources = root.children()
    values: dict[str, ValueGenerator] = {}
    for source in sources:
        if source.name not in ("setup", "mix"):
            values[_new_name(source, values)] = _value(source, scale)
    setups = [_setup(source, values) for source in sources if source.name == "setup"]
    kinds = [_kind(source, values) for source in sources if source.name == "mix"]
    if not setups and not kinds:
        raise root.error("a workload needs a <setup> or a <mix>")
    return Workload(path.parent / root.attribute("app"), setups, [kind for kind in kinds if kind.weight])


def _new_name(source: SourceElement, values: Mapping[str, ValueGenerator]) -> str:
    name = source.attribute("name")
    if not _NAME.fullmatch(name):
        raise source.error(f'a name holds letters, digits, "_" and "-" and starts with a letter; "{name}" does not')
    if name in values:
        raise source.error(f"there is already a value named {name}")
    return name


def _value(source: SourceElement, scale: float) -> ValueGenerator:
    if source.name == "unique":
        return UniqueValues()
    skew = float(_decimal(source, "skew", "0"))
    if not 0 <= skew <= MOST_SKEW:
        raise source.error(f"skew must lie between 0 and {MOST_SKEW}")
    if source.name == "number":
        return _numbers(source, scale if source.flag("scaled") else 1, skew)
    if source.name == "date":
        first, last = _date(source, "from"), _date(source, "to")
        return Domain(_size(source, (last - first).days), lambda index: str(first + timedelta(index)), skew)
    if not source.text:
        raise source.error('<choice> holds its options, with "|" between them')
    options = [as_markup(option.strip()) for option in source.text.split("|")]
    return Domain(len(options), options.__getitem__, skew)


def _numbers(source: SourceElement, scale: float, skew: float) -> Domain:
    """They step by the last place of the bounds: from 1.00 to 2.00 in hundredths."""
    first, last = _decimal(source, "from"), _decimal(source, "to")
    step = Decimal(1).scaleb(int((last - first).as_tuple().exponent))
    size = max(1, round(_size(source, int((last - first) / step)) * scale))
    if step == 1:
        start = int(first)
        return Domain(size, lambda index: str(start + index), skew)
    return Domain(size, lambda index: f"{first + index * step:f}", skew)


def _size(source: SourceElement, steps: int) -> int:
    if steps < 0:
        raise source.error("from must not lie above to")
    if steps >= _MOST_VALUES:
        raise source.error(f"a range holds at most {_MOST_VALUES:,} values")
    return steps + 1


def _decimal(source: SourceElement, attribute: str, default: str | None = None) -> Decimal:
    text = source.attribute(attribute, default).strip()
    if not _DECIMAL.fullmatch(text):
        raise source.error(f'{attribute} must be a number such as 12 or 0.75, not "{text}"')
    return Decimal(text)


def _date(source: SourceElement, attribute: str) -> date:
    text = source.attribute(attribute)
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise source.error(f'{attribute} must be a date such as 2025-12-31, not "{text}"') from None


def _setup(source: SourceElement, values: Mapping[str, ValueGenerator]) -> MasterData:
    each = None
    if (name := source.element.get("each")) is not None:
        if not isinstance(domain := values.get(name), Domain):
            hint = suggestion(name, values) if domain is None else ""
            raise source.error(f"each names a <number>, <date> or <choice>, and {name} is none{hint}")
        each = name, domain
    return MasterData(source.location, source.attribute("queue"), _templates(source, values), each)


def _kind(source: SourceElement, values: Mapping[str, ValueGenerator]) -> RequestKind:
    queue, weight = source.attribute("queue"), _decimal(source, "weight", "1")
    template, *others = _templates(source, values)
    if others:
        raise source.error("<mix> holds one message; give each kind of request a <mix> of its own")
    if weight < 0:
        raise source.error("weight must not be negative")
    name, until = source.attribute("name", queue), source.element.get("until")
    return RequestKind(source.location, name, queue, float(weight), until, template)


def _templates(source: SourceElement, values: Mapping[str, ValueGenerator]) -> list[MessageTemplate]:
    templates = []
    if source.element.xpath("processing-instruction('repeat')"):
        raise source.error("<?repeat?> repeats an element inside a message, not a message")
    for message in source.element.iterchildren("*"):
        try:
            templates.append(compile_template(message, values))
        except Error as error:
            raise Error(f"{source.path}:{message.sourceline}: {error}") from None
    if not templates:
        raise source.error(f"<{source.name}> holds no message")
    return templates
