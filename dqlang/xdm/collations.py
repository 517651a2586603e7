"""Collations: by code point, ASCII case-insensitive, and an approximation of the Unicode Collation Algorithm."""

import re
import string
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from urllib.parse import urljoin

from dqlang.errors import XQueryError
from dqlang.xdm.unicode import normalized

CODEPOINT_URI = "http://www.w3.org/2005/xpath-functions/collation/codepoint"
_ASCII_CASE_BLIND_URI = "http://www.w3.org/2005/xpath-functions/collation/html-ascii-case-insensitive"
_UCA_URI = "http://www.w3.org/2013/collation/UCA"


@dataclass(frozen=True, slots=True)
class Collation:
    """A collation defines the order of strings, and how substrings match.

    `key` gives strings that compare by code point as their sources do in this collation. `units` serves substring
    matching: it rewrites text character by character, and drops what is ignorable.
    """

    key: Callable[[str], str]
    units: Callable[[str], str]

    def compare(self, left: str, right: str) -> int:
        left, right = self.key(left), self.key(right)
        return (left > right) - (left < right)

    def contains(self, text: str, part: str) -> bool:
        return self.units(part) in self.units(text)

    def starts_with(self, text: str, part: str) -> bool:
        return self.units(text).startswith(self.units(part))

    def ends_with(self, text: str, part: str) -> bool:
        return self.units(text).endswith(self.units(part))

    def find(self, text: str, part: str) -> tuple[int, int] | None:
        """The start and end in `text` of the first, shortest match."""
        wanted = self.units(part)
        start = self.units(text).find(wanted)
        if start < 0:
            return None
        if self is CODEPOINT or not wanted:
            return start, start + len(wanted)
        origins = [index for index, character in enumerate(text) for _ in self.units(character)]
        return origins[start], origins[start + len(wanted) - 1] + 1


def _fold_ascii(text: str) -> str:
    return text.translate(_ASCII_LOWER)


_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
CODEPOINT = Collation(str, str)
_ASCII_CASE_BLIND = Collation(_fold_ascii, _fold_ascii)

_STRENGTHS = {"primary": 1, "secondary": 2, "tertiary": 3, "quaternary": 4, "identical": 5} | {
    str(level): level for level in range(1, 6)
}
_LEVEL_END = "\0"
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class _Tailoring:
    """The parameters of F&O 5.3.3 that are honoured."""

    strength: int
    ignores_punctuation: bool
    shifted: bool
    upper_first: bool
    case_level: bool
    backwards: bool
    numeric: bool


def _weights(tailoring: _Tailoring, text: str) -> list[tuple[str, str, str]]:
    """The letter, accent and case of each character. Punctuation sorts before digits, and digits before letters."""
    weights = []
    for character in normalized("NFKD", text):
        category = unicodedata.category(character)[0]
        if unicodedata.combining(character):
            weights.append(("", character, ""))
        elif not (tailoring.ignores_punctuation and (category in "PZ" or character.isspace())):
            rank = {"L": "c", "N": "b"}.get(category, "a")
            case = "2" if character.isupper() != tailoring.upper_first else "1"
            weights += [(rank + letter, "\1", case) for letter in character.casefold()]
    return weights


def _sortable_number(match: re.Match[str]) -> str:
    digits = "".join(str(int(digit)) for digit in match[0]).lstrip("0")
    return f"{len(digits):09}{digits}"


def _uca_key(tailoring: _Tailoring, text: str) -> str:
    weights = _weights(tailoring, _DIGITS.sub(_sortable_number, text) if tailoring.numeric else text)
    letters, accents, cases = ("".join(weight[level] for weight in weights) for level in range(3))
    levels = [letters, accents[::-1] if tailoring.backwards else accents, cases][: tailoring.strength]
    if tailoring.case_level:
        levels.append(cases)
    if tailoring.strength == 5 or (tailoring.strength == 4 and tailoring.shifted):
        levels.append(normalized("NFD", text))
    return _LEVEL_END.join(levels)


def _uca_units(tailoring: _Tailoring, text: str) -> str:
    units = ("".join(weight[: tailoring.strength]) for weight in _weights(tailoring, text))
    return "".join(_LEVEL_END + unit for unit in units if unit)


def _uca(query: str) -> Collation | None:
    parameters = dict(part.partition("=")[::2] for part in query.split(";"))
    if parameters.get("fallback") == "no":  # It asks for the exact algorithm.
        return None
    tailoring = _Tailoring(
        strength=_STRENGTHS.get(parameters.get("strength", ""), 3),
        ignores_punctuation=parameters.get("alternate") in ("blanked", "shifted"),
        shifted=parameters.get("alternate") == "shifted",
        upper_first=parameters.get("caseFirst") == "upper",
        case_level=parameters.get("caseLevel") == "yes",
        backwards=parameters.get("backwards") == "yes",
        numeric=parameters.get("numeric") == "yes",
    )
    return Collation(partial(_uca_key, tailoring), partial(_uca_units, tailoring))


@lru_cache(maxsize=256)
def find_collation(uri: str, base_uri: str | None = None) -> Collation | None:
    try:
        uri = urljoin(base_uri, uri) if base_uri else uri
    except ValueError:
        return None
    address, _, query = uri.partition("?")
    if address == _UCA_URI:
        return _uca(query)
    return {CODEPOINT_URI: CODEPOINT, _ASCII_CASE_BLIND_URI: _ASCII_CASE_BLIND}.get(uri)


def collation(uri: str, base_uri: str | None = None) -> Collation:
    """The collation that a function's argument names."""
    found = find_collation(uri, base_uri)
    if found is None:
        raise XQueryError("FOCH0002", f"the collation {uri} is not supported")
    return found
