"""fn:format-integer (Functions and Operators 4.6). Words and ordinals are English in every language."""

import re
import string

from dqlang.errors import XQueryError
from dqlang.functions.digit_patterns import digit_pattern
from dqlang.functions.registry import function
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.numbers import integer_text

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINAL_ENDINGS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
    "y": "ieth",
}
_ROMAN_DIGITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ROMAN_PLACES = [str.maketrans("ivx", letters) for letters in ("ivx", "xlc", "cdm")]
_GREEK = "αβγδεζηθικλμνξοπρστυφχψω"
_ALPHABETS = {
    letters[0]: letters for letters in (string.ascii_lowercase, string.ascii_uppercase, _GREEK, _GREEK.upper())
}
_ENCLOSED = ("①", "⑴", "⒈")  # Each starts a run of twenty.
_MAX_SPELLED = 10**15
_MAX_ROMAN = 9999
_MODIFIER = re.compile(r"(?:[co](?:\(.+\))?)?[at]?")


def _words(number: int) -> str:
    if number < 20:
        return _SMALL[number]
    if number < 100:
        return _TENS[number // 10 - 2] + (f"-{_SMALL[number % 10]}" if number % 10 else "")
    scale = next(scale for scale in _SCALES if scale <= number)
    count, rest = divmod(number, scale)
    return f"{_words(count)} {_SCALES[scale]}" + (f"{' and ' if rest < 100 else ' '}{_words(rest)}" if rest else "")


def _ordinal_words(number: int) -> str:
    words = _words(number)
    for ending, ordinal in _ORDINAL_ENDINGS.items():
        if words.endswith(ending):
            return words.removesuffix(ending) + ordinal
    return words + "th"


def _ordinal_suffix(number: int) -> str:
    return "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _roman(number: int) -> str:
    places = [_ROMAN_DIGITS[number // 10**power % 10].translate(table) for power, table in enumerate(_ROMAN_PLACES)]
    return "m" * (number // 1000) + "".join(reversed(places))


def _letters(number: int, alphabet: str) -> str:
    text = ""
    while number:
        number, index = divmod(number - 1, len(alphabet))
        text = alphabet[index] + text
    return text


def in_case_of(token: str, text: str) -> str:
    """`text` in the case that a token such as `w`, `W` or `Ww` shows."""
    if token.islower():
        return text.lower()
    return text.upper() if token.isupper() else text.title().replace(" And ", " and ")


def _spelled(number: int, token: str, ordinal: bool) -> str | None:
    """The number in a named numbering, or `None` if there is none that reaches this number."""
    if token in ("w", "W", "Ww") and number < _MAX_SPELLED:
        return in_case_of(token, _ordinal_words(number) if ordinal else _words(number))
    if token in ("i", "I") and 0 < number <= _MAX_ROMAN:
        return in_case_of(token, _roman(number))
    if token in _ALPHABETS and 0 < number < _MAX_SPELLED:
        return _letters(number, _ALPHABETS[token])
    if token in _ENCLOSED and 0 < number <= 20:
        return chr(ord(token) + number - 1)
    return None


def format_natural(number: int, token: str, ordinal: bool, width: int = 0) -> str:
    """A number that is not negative, padded to `width`. Raises ValueError if `token` is malformed."""
    pattern = digit_pattern(token)
    if pattern is None and (spelled := _spelled(number, token, ordinal)):
        return spelled.ljust(width)
    digits = pattern.format(number, width) if pattern else integer_text(number).zfill(width)
    return digits + _ordinal_suffix(number) if ordinal else digits


@function("fn:format-integer", "xs:integer?", "xs:string", returns="xs:string")
@function("fn:format-integer", "xs:integer?", "xs:string", "xs:string?", returns="xs:string")
def format_integer(value: int | None, picture: str, language: str | None = None) -> str:
    if value is None:
        return ""
    token, _, modifier = picture.rpartition(";") if ";" in picture else (picture, "", "")
    try:
        if not token or not _MODIFIER.fullmatch(modifier):
            raise ValueError(picture)
        return ("-" if value < 0 else "") + format_natural(abs(value), token, modifier.startswith("o"))
    except ValueError:
        raise XQueryError("FODF1310", f'"{excerpt(picture)}" is not a valid picture for an integer') from None
