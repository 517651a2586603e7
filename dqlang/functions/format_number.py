"""fn:format-number (Functions and Operators 4.7)."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_EVEN, Decimal
from functools import lru_cache
from typing import NamedTuple

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.digit_patterns import Grouping, digit_family, in_family
from dqlang.functions.numeric import round_to_places
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.casting import expanded_name
from dqlang.xdm.numbers import ROUNDING, Float, Numeric, shortest_decimal, single


class DecimalFormat(NamedTuple):
    """A decimal format holds the characters that a picture and a formatted number are written with."""

    decimal_separator: str = "."
    grouping_separator: str = ","
    exponent_separator: str = "e"
    pattern_separator: str = ";"
    infinity: str = "Infinity"
    nan: str = "NaN"
    minus_sign: str = "-"
    percent: str = "%"
    per_mille: str = "‰"
    zero_digit: str = "0"
    digit: str = "#"

    @classmethod
    def declared(cls, properties: Mapping[str, str]) -> "DecimalFormat":
        return cls(**{name.lower().replace("-", "_"): value for name, value in properties.items()})


_DEFAULT_FORMAT = DecimalFormat()

# The rules of 4.7.3, over the roles of a picture's characters: `x` is passive, and so is an `e` outside the digits.
_SUB_PICTURE = re.compile(
    r"(?P<prefix>[xe%]*+)(?P<integer>[#,]*+[0,]*+)(?:\.(?P<fraction>[0,]*+[#,]*+))?"
    r"(?:e(?P<exponent>0++))?(?P<suffix>[xe%]*+)"
)


@dataclass(frozen=True, slots=True)
class _SubPicture:
    """The variables of 4.7.4. `exponent_digits` is 0 if there is no exponent."""

    symbols: DecimalFormat
    prefix: str
    suffix: str
    multiplier: int
    scaling: int
    least_integer_digits: int
    least_fraction_digits: int
    most_fraction_digits: int
    exponent_digits: int
    integer_grouping: Grouping
    fraction_grouping: Grouping

    def format(self, magnitude: Decimal) -> str:
        exponent = ""
        if self.exponent_digits:
            magnitude, exponent = self._split_exponent(magnitude)
        rounded = round_to_places(magnitude, self.most_fraction_digits, ROUND_HALF_EVEN)
        integer, _, fraction = f"{rounded:f}".partition(".")
        zero = self.symbols.zero_digit
        text = self.integer_grouping.apply(in_family(integer.lstrip("0").zfill(self.least_integer_digits), zero))
        if fraction := in_family(fraction.rstrip("0").ljust(self.least_fraction_digits, "0"), zero):
            text += self.symbols.decimal_separator + self.fraction_grouping.apply(fraction[::-1])[::-1]
        return f"{self.prefix}{text}{exponent}{self.suffix}"

    def _split_exponent(self, magnitude: Decimal) -> tuple[Decimal, str]:
        power = magnitude.adjusted() + 1 - self.scaling if magnitude else 0
        sign = self.symbols.minus_sign if power < 0 else ""
        digits = in_family(str(abs(power)).zfill(self.exponent_digits), self.symbols.zero_digit)
        return ROUNDING.scaleb(magnitude, -power), self.symbols.exponent_separator + sign + digits


@dataclass(frozen=True, slots=True)
class Picture:
    """A parsed picture string, with one sub-picture for each sign."""

    positive: _SubPicture
    negative: _SubPicture

    def format(self, value: Numeric | None) -> str:
        if value is None or isinstance(value, float):
            return self._format_double(math.nan if value is None else value)
        part = self.negative if value < 0 else self.positive
        return part.format(ROUNDING.multiply(value, part.multiplier).copy_abs())

    def _format_double(self, value: float) -> str:
        if value != value:
            return self.positive.symbols.nan
        part = self.negative if math.copysign(1, value) < 0 else self.positive
        magnitude = abs(value) * part.multiplier
        if type(value) is Float:
            magnitude = single(magnitude)
        if magnitude == math.inf:
            return part.prefix + part.symbols.infinity + part.suffix
        return part.format(shortest_decimal(magnitude))


def _invalid(picture: str) -> XQueryError:
    return XQueryError("FODF1310", f'"{excerpt(picture)}" is not a valid picture for a number')


def _match_roles(text: str, symbols: DecimalFormat) -> re.Match[str]:
    role_of = {
        **dict.fromkeys(digit_family(symbols.zero_digit), "0"),
        symbols.digit: "#",
        symbols.decimal_separator: ".",
        symbols.grouping_separator: ",",
        symbols.exponent_separator: "e",
        symbols.percent: "%",
        symbols.per_mille: "%",
    }
    roles = "".join(role_of.get(character, "x") for character in text)
    match = _SUB_PICTURE.fullmatch(roles)
    if (
        match is None
        or not (match["integer"] or match["fraction"])
        or match["integer"].endswith(",")
        or ",," in roles
        or ".," in roles
        or roles.count("%") + bool(match["exponent"]) > 1
    ):
        raise _invalid(text)
    return match


def _sub_picture(text: str, symbols: DecimalFormat) -> _SubPicture:
    match = _match_roles(text, symbols)
    integer, fraction, exponent = (match[part] or "" for part in ("integer", "fraction", "exponent"))
    least_integer, least_fraction = integer.count("0"), fraction.count("0")
    most_fraction = least_fraction + fraction.count("#")
    if not least_integer and not most_fraction:
        if exponent:
            least_fraction = most_fraction = 1
        else:
            least_integer = 1
    if exponent and not least_integer and "#" in integer:
        least_integer = 1
    is_separator = symbols.grouping_separator.__eq__
    return _SubPicture(
        symbols,
        prefix=text[: match.end("prefix")],
        suffix=text[match.start("suffix") :],
        multiplier=100 if symbols.percent in text else 1000 if symbols.per_mille in text else 1,
        scaling=integer.count("0"),
        least_integer_digits=least_integer,
        least_fraction_digits=least_fraction if least_integer else max(least_fraction, 1),
        most_fraction_digits=most_fraction,
        exponent_digits=len(exponent),
        integer_grouping=Grouping.of(text[slice(*match.span("integer"))], is_separator),
        fraction_grouping=Grouping.of(text[slice(*match.span("fraction"))][::-1], is_separator, may_repeat=False),
    )


@lru_cache(maxsize=512)
def parse_picture(picture: str, symbols: DecimalFormat = _DEFAULT_FORMAT) -> Picture:
    texts = picture.split(symbols.pattern_separator)
    if len(texts) > 2:
        raise _invalid(picture)
    positive = _sub_picture(texts[0], symbols)
    if len(texts) == 2:
        return Picture(positive, _sub_picture(texts[1], symbols))
    return Picture(positive, replace(positive, prefix=symbols.minus_sign + positive.prefix))


def _decimal_format(static: StaticContext, name: str | None) -> DecimalFormat:
    if name is None:
        return DecimalFormat.declared(static.decimal_formats.get(None, {}))
    key = expanded_name(name, static.namespaces)
    if key is None or key not in static.decimal_formats:
        raise XQueryError("FODF1280", f'no decimal format is named "{excerpt(name)}"')
    return DecimalFormat.declared(static.decimal_formats[key])


@function(
    "fn:format-number", "xs:numeric?", "xs:string", returns="xs:string", static=True, depends=Dependency.DECIMAL_FORMATS
)
@function(
    "fn:format-number",
    "xs:numeric?",
    "xs:string",
    "xs:string?",
    returns="xs:string",
    static=True,
    depends=Dependency.DECIMAL_FORMATS | Dependency.PREFIXES,
    qname_place=2,
)
def format_number(static: StaticContext, value: Numeric | None, picture: str, name: str | None = None) -> str:
    if name is None and None not in static.decimal_formats:
        return parse_picture(picture).format(value)
    return parse_picture(picture, _decimal_format(static, name)).format(value)
