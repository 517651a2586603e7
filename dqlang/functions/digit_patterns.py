"""Patterns of digits and grouping separators, such as `#,##0`, which the three formatting functions share."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

from dqlang.xdm.numbers import integer_text


@cache
def digit_family(zero: str) -> str:
    return "".join(chr(ord(zero) + digit) for digit in range(10))


def in_family(text: str, zero: str) -> str:
    """`text` with its ASCII digits replaced by those that start at `zero`."""
    return text if zero == "0" else text.translate(str.maketrans(digit_family("0"), digit_family(zero)))


@dataclass(frozen=True, slots=True)
class Grouping:
    """Each separator, with the number of digits to its right, from right to left. A regular one repeats."""

    separators: tuple[tuple[int, str], ...]
    regular: bool

    @classmethod
    def of(cls, pattern: str, is_separator: Callable[[str], bool], *, may_repeat: bool = True) -> "Grouping":
        separators, digits = [], 0
        for character in reversed(pattern):
            if is_separator(character):
                separators.append((digits, character))
            else:
                digits += 1
        if not separators or not may_repeat:
            return cls(tuple(separators), False)
        size, separator = separators[0]
        repeated = [(position, separator) for position in range(size, max(digits, separators[-1][0] + 1), size)]
        return cls(tuple(separators), separators == repeated)

    def apply(self, digits: str) -> str:
        if not self.separators or len(digits) <= self.separators[0][0]:
            return digits
        if self.regular:
            size, separator = self.separators[0]
            first = len(digits) % size or size
            return separator.join([digits[:first], *[digits[at : at + size] for at in range(first, len(digits), size)]])
        parts, end = [], len(digits)
        for position, separator in self.separators:
            if position < len(digits):
                parts.append(separator + digits[-position:end])
                end = -position
        return digits[:end] + "".join(reversed(parts))


@dataclass(frozen=True, slots=True)
class DigitPattern:
    """A decimal-digit-pattern (Functions and Operators 4.6.1). `size` counts the optional digits too."""

    zero: str
    mandatory: int
    size: int
    grouping: Grouping

    def format(self, number: int, width: int = 0) -> str:
        return self.format_digits(integer_text(number), width)

    def format_digits(self, digits: str, width: int = 0) -> str:
        return self.grouping.apply(in_family(digits.zfill(max(self.mandatory, width)), self.zero))


def _role(character: str) -> str:
    if character == "#":
        return "#"
    return "0" if character.isdecimal() else "?" if unicodedata.category(character)[0] in "NL" else ","


@lru_cache(maxsize=256)
def digit_pattern(token: str) -> DigitPattern | None:
    """The token's pattern, or `None` if it has no digit. Raises `ValueError` if it is malformed."""
    zeros = {chr(ord(character) - int(character)) for character in token if character.isdecimal()}
    if not zeros:
        return None
    roles = "".join(map(_role, token))
    if len(zeros) > 1 or not re.fullmatch("(?:#,?)*(?:0,?)*0", roles):
        raise ValueError(token)
    grouping = Grouping.of(token, lambda character: _role(character) == ",")
    return DigitPattern(zeros.pop(), roles.count("0"), len(roles) - roles.count(","), grouping)
