"""Functions on strings that need no collation (Functions and Operators 5.2 and 5.4)."""

import functools
import math
import re
from collections.abc import Sequence

from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Demand
from dqlang.limits import check_characters, check_items
from dqlang.xdm.atomic import Atomic, lexical
from dqlang.xdm.characters import is_xml_codepoint
from dqlang.xdm.items import Item, string_value
from dqlang.xdm.unicode import normalized

_TOKEN = re.compile(r"[^ \t\n\r]+")


def tokens(text: str) -> list[str]:
    """The parts between runs of XML white space, which is less than what Python takes for white space."""
    return text.split() if text.isascii() else _TOKEN.findall(text)


def window(start: float, length: float | None) -> slice:
    """The positions from round(start) up to round(start) + round(length), for fn:substring and fn:subsequence."""
    first = _rounded(start)
    end = math.inf if length is None else first + _rounded(length)
    if not first < end or end <= 1:  # NaN selects nothing.
        return slice(0, 0)
    return slice(int(first) - 1 if first > 1 else 0, None if end == math.inf else int(end) - 1)


def _rounded(value: float) -> float:
    fraction = value % 1
    return value - fraction + (fraction >= 0.5) if fraction > 0 else value


def _limited(text: str) -> str:
    check_characters(len(text))
    return text


@function("fn:string", "item()?", returns="xs:string", context="item", demand=Demand.TEXT)
def string(item: Item | None) -> str:
    return "" if item is None else string_value(item)


@function("fn:codepoints-to-string", "xs:integer*", returns="xs:string")
def codepoints_to_string(codepoints: Sequence[int]) -> str:
    for code in codepoints:
        if not is_xml_codepoint(code):
            raise XQueryError("FOCH0001", f"{lexical(code)} is not the codepoint of an XML character")
    return "".join(map(chr, codepoints))


@function("fn:string-to-codepoints", "xs:string?", returns="xs:integer*")
def string_to_codepoints(text: str | None) -> list[int]:
    check_items(len(text or ""))
    return list(map(ord, text or ""))


@function("fn:codepoint-equal", "xs:string?", "xs:string?", returns="xs:boolean?")
def codepoint_equal(left: str | None, right: str | None) -> bool | None:
    return None if left is None or right is None else left == right


@function("fn:concat", "xs:anyAtomicType?", "xs:anyAtomicType?", returns="xs:string", variadic=True)
def concat(*values: Atomic | None) -> str:
    parts = [value if isinstance(value, str) else lexical(value) for value in values if value is not None]
    check_characters(sum(map(len, parts)))
    return "".join(parts)


@function("fn:string-join", "xs:anyAtomicType*", returns="xs:string")
@function("fn:string-join", "xs:anyAtomicType*", "xs:string", returns="xs:string")
def string_join(values: Sequence[Atomic], separator: str = "") -> str:
    check_items(len(values))
    parts = []
    size = -len(separator)
    for value in values:
        parts.append(part := value if isinstance(value, str) else lexical(value))
        size += len(part) + len(separator)
        check_characters(size)
    return separator.join(parts)


@function("fn:substring", "xs:string?", "xs:double", returns="xs:string")
@function("fn:substring", "xs:string?", "xs:double", "xs:double", returns="xs:string")
def substring(text: str | None, start: float, length: float | None = None) -> str:
    return text[window(start, length)] if text else ""


@function("fn:string-length", "xs:string?", returns="xs:integer", context="string")
def string_length(text: str | None) -> int:
    return len(text) if text else 0


@function("fn:normalize-space", "xs:string?", returns="xs:string", context="string")
def normalize_space(text: str | None) -> str:
    return " ".join(tokens(text)) if text else ""


@function("fn:normalize-unicode", "xs:string?", returns="xs:string")
@function("fn:normalize-unicode", "xs:string?", "xs:string", returns="xs:string")
def normalize_unicode(text: str | None, form: str = "NFC") -> str:
    if text is None:
        return ""
    name = normalize_space(form).upper()
    for known in ("NFC", "NFD", "NFKC", "NFKD"):
        if name == known:
            return _limited(str(normalized(known, text)))
    if name:
        raise XQueryError("FOCH0003", f"the normalization form {form!r} is none of NFC, NFD, NFKC and NFKD")
    return str(text)


@function("fn:upper-case", "xs:string?", returns="xs:string")
def upper_case(text: str | None) -> str:
    return _limited(text.upper()) if text else ""


@function("fn:lower-case", "xs:string?", returns="xs:string")
def lower_case(text: str | None) -> str:
    return _limited(text.lower()) if text else ""


@function("fn:translate", "xs:string?", "xs:string", "xs:string", returns="xs:string")
def translate(text: str | None, originals: str, replacements: str) -> str:
    return text.translate(_translation(originals, replacements)) if text else ""


@functools.lru_cache(maxsize=64)
def _translation(originals: str, replacements: str) -> dict[int, str | None]:
    table: dict[int, str | None] = {}
    for index, character in enumerate(originals):
        table.setdefault(ord(character), replacements[index : index + 1] or None)
    return table
