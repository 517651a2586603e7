"""Casts between atomic types (F&O 19).

`parse_*` take the text of a string or untyped value; `to_*` and `caster(type)` take any atomic value.
"""

import base64
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache, partial
from typing import TypeAlias

from dqlang.errors import XQueryError
from dqlang.xdm.atomic import (
    ATOMIC_TYPES,
    EXACT_NUMERIC,
    NUMERIC_CLASSES,
    AnyURI,
    Atomic,
    Base64Binary,
    Binary,
    HexBinary,
    QName,
    SimpleType,
    Untyped,
    excerpt,
    lexical,
    type_of,
)
from dqlang.xdm.characters import NAME_PART, NAME_START, NCNAME, is_ncname
from dqlang.xdm.markup import WHITESPACE
from dqlang.xdm.nodes import XML
from dqlang.xdm.numbers import MAX_DIGITS, Float, Numeric, as_double, single
from dqlang.xdm.temporal import (
    Date,
    DateTime,
    DateTimeStamp,
    DayTimeDuration,
    Duration,
    Moment,
    Time,
    YearMonthDuration,
)

NumberParser: TypeAlias = Callable[[str], Decimal | float]
"""Makes a number of untyped text: `parse_double` by the standard, or `parse_exact`."""

LIST_TYPES = {"NMTOKENS": ATOMIC_TYPES["NMTOKEN"], "IDREFS": ATOMIC_TYPES["IDREF"], "ENTITIES": ATOMIC_TYPES["ENTITY"]}
"""The item type of each built-in list type."""

_STRING_PATTERNS = {
    "language": "[a-zA-Z]{1,8}(?:-[a-zA-Z0-9]{1,8})*",
    "NMTOKEN": f"[:{NAME_PART}]+",
    "Name": f"[:{NAME_START}][:{NAME_PART}]*",
    **dict.fromkeys(("NCName", "ID", "IDREF", "ENTITY"), NCNAME),
}
_INTEGER_RANGES = {
    "long": (-(2**63), 2**63 - 1),
    "int": (-(2**31), 2**31 - 1),
    "short": (-(2**15), 2**15 - 1),
    "byte": (-128, 127),
    "unsignedLong": (0, 2**64 - 1),
    "unsignedInt": (0, 2**32 - 1),
    "unsignedShort": (0, 2**16 - 1),
    "unsignedByte": (0, 255),
    "nonPositiveInteger": (-math.inf, 0),
    "negativeInteger": (-math.inf, -1),
    "nonNegativeInteger": (0, math.inf),
    "positiveInteger": (1, math.inf),
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_SPECIAL_DOUBLES = {"INF": math.inf, "+INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_SPACES = str.maketrans("\t\r\n", "   ")
_is_integer = re.compile(r"[ \t\r\n]*[+-]?[0-9]+[ \t\r\n]*").fullmatch
_is_decimal = re.compile(r"[ \t\r\n]*[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[ \t\r\n]*").fullmatch
_is_double = re.compile(r"[ \t\r\n]*[0-9.eE+-]+[ \t\r\n]*").fullmatch


def collapse_whitespace(text: str) -> str:
    return " ".join(filter(None, text.translate(_SPACES).split(" ")))


def _invalid(value: Atomic, target: str) -> XQueryError:
    return XQueryError("FORG0001", f'"{excerpt(value)}" is not a valid xs:{target}')


def _impossible(value: Atomic, target: str) -> XQueryError:
    return XQueryError("XPTY0004", f"a value of type {type_of(value)} cannot be cast to xs:{target}")


def _text(value: Atomic, target: str) -> str:
    """The text of a string or untyped value, the only ones that can be cast to every type."""
    if isinstance(value, str) and type(value) is not AnyURI:
        return value
    raise _impossible(value, target)


def parse_decimal(text: str) -> Decimal:
    if not (text.isascii() and text.replace(".", "", 1).isdigit()) and not _is_decimal(text):
        raise _invalid(text, "decimal")
    if len(text) > MAX_DIGITS:
        raise XQueryError("FOCA0006", f"an xs:decimal has at most {MAX_DIGITS} digits")
    return Decimal(text)


def parse_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit()) and not _is_integer(text):
        raise _invalid(text, "integer")
    try:
        return int(text)
    except ValueError:  # Python refuses to read more than 4300 digits.
        if len(text) > MAX_DIGITS:
            raise XQueryError("FOCA0003", f"an xs:integer has at most {MAX_DIGITS} digits") from None
        return int(Decimal(text))


def parse_double(text: str, target: str = "double") -> float:
    try:
        # With these characters alone, Python's syntax is that of XML Schema.
        return float(text) if _is_double(text) else _SPECIAL_DOUBLES[text.strip(WHITESPACE)]
    except (KeyError, ValueError):
        raise _invalid(text, target) from None


def parse_exact(text: str) -> Decimal | float:
    """An xs:decimal if the text is written as one, and otherwise an xs:double, such as 1e3, INF or NaN."""
    if text.isascii() and text.replace(".", "", 1).isdigit() and len(text) <= MAX_DIGITS:
        return Decimal(text)
    return parse_decimal(text) if _is_decimal(text) else parse_double(text, "decimal")


def _finite(value: Numeric, target: str) -> Numeric:
    if isinstance(value, float) and not math.isfinite(value):
        raise XQueryError("FOCA0002", f"{lexical(value)} cannot be cast to xs:{target}")
    return value


def to_decimal(value: Atomic) -> Decimal:
    if type(value) is Untyped:
        return parse_decimal(value)
    if isinstance(value, (int, Decimal, float)):
        return Decimal(_finite(value, "decimal"))
    return parse_decimal(_text(value, "decimal"))


def to_integer(value: Atomic) -> int:
    if type(value) is Untyped:
        return parse_integer(value)
    if isinstance(value, (int, Decimal, float)):
        return int(_finite(value, "integer"))
    return parse_integer(_text(value, "integer"))


def to_double(value: Atomic, target: str = "double") -> float:
    if isinstance(value, (int, Decimal, float)):
        return as_double(value)
    return parse_double(_text(value, target), target)


def to_float(value: Atomic) -> Float:
    return single(to_double(value, "float"))


def to_boolean(value: Atomic) -> bool:
    if isinstance(value, (int, Decimal, float)):
        return bool(value) and value == value
    result = _BOOLEANS.get(_text(value, "boolean").strip(WHITESPACE))
    if result is None:
        raise _invalid(value, "boolean")
    return result


def integer_operand(value: Atomic) -> int:
    """An operand that must be an xs:integer or untyped, such as the bound of a range."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, Untyped):
        return parse_integer(value)
    raise XQueryError("XPTY0004", f"expected xs:integer, but found {type_of(value)}")


def split_qname(text: str) -> tuple[str, str] | None:
    """The prefix (empty if there is none) and the local part; None if `text` is no lexical QName."""
    prefix, colon, local = text.rpartition(":")
    return (prefix, local) if is_ncname(local) and (not colon or is_ncname(prefix)) else None


def resolve_qname(prefix: str, local: str, namespaces: Mapping[str, str]) -> QName:
    """Resolves a lexical QName. `namespaces` has the default namespace under the empty prefix."""
    uri = XML if prefix == "xml" else namespaces.get(prefix, "")
    if prefix and not uri:
        raise XQueryError("FONS0004", f"the prefix {excerpt(prefix)} is not declared")
    return QName(uri, local, prefix)


def expanded_name(text: str, namespaces: Mapping[str, str]) -> tuple[str, str] | None:
    """The namespace and local part of an EQName, to which no default namespace applies; None if it is invalid."""
    text = text.strip(WHITESPACE)
    if match := re.fullmatch(r"Q\{([^{}]*)\}(.*)", text):
        return (collapse_whitespace(match[1]), match[2]) if is_ncname(match[2]) else None
    parts = split_qname(text)
    if parts is None or not parts[0]:
        return parts
    return (namespaces[parts[0]], parts[1]) if parts[0] in namespaces else None


def to_qname(value: Atomic, namespaces: Mapping[str, str] | None = None) -> QName:
    if isinstance(value, QName):
        return value
    parts = split_qname(_text(value, "QName").strip(WHITESPACE))
    if parts is None:
        raise _invalid(value, "QName")
    return resolve_qname(*parts, namespaces or {})


def _to_uri(value: Atomic) -> AnyURI:
    return value if isinstance(value, AnyURI) else AnyURI(collapse_whitespace(_text(value, "anyURI")))


def _to_numeric(value: Atomic) -> Atomic:
    return value if type(value) in NUMERIC_CLASSES else to_double(value, "numeric")


def _to_exact_numeric(value: Atomic) -> Atomic:
    return parse_exact(value) if type(value) is Untyped else _to_numeric(value)


def _to_error(value: Atomic) -> Atomic:
    raise _invalid(value, "error")


def _to_derived_integer(name: str, make: Callable[[int], Atomic], value: Atomic) -> Atomic:
    number = to_integer(value)
    lowest, highest = _INTEGER_RANGES[name]
    if not lowest <= number <= highest:
        raise _invalid(value, name)
    return make(number)


def _to_derived_string(name: str, make: Callable[[str], Atomic], value: Atomic) -> Atomic:
    text = lexical(value).translate(_SPACES) if name == "normalizedString" else collapse_whitespace(lexical(value))
    if name in _STRING_PATTERNS and not re.fullmatch(_STRING_PATTERNS[name], text):
        raise _invalid(value, name)
    return make(text)


def _parse(name: str, parse: Callable[[str], Atomic], value: Atomic) -> Atomic:
    try:
        return parse(_text(value, name).strip(WHITESPACE))
    except ValueError:
        raise _invalid(value, name) from None


def _to_moment(name: str, kind: type[Moment], value: Atomic) -> Atomic:
    moment: Atomic
    if type(value) is kind:
        return value
    if isinstance(value, DateTime) or (isinstance(value, Date) and kind is not Time):
        moment = kind.part_of(value)
    else:
        moment = _parse(name, kind.parse, value)
    if isinstance(moment, DateTimeStamp) and moment.timezone is None:
        raise _invalid(value, name)
    return moment


def _to_duration(name: str, kind: type[Duration], value: Atomic) -> Atomic:
    if isinstance(value, Duration):
        return kind(
            0 if kind is DayTimeDuration else value.months, 0 if kind is YearMonthDuration else value.nanoseconds
        )
    return _parse(name, kind.parse, value)


def _parse_hex(text: str) -> HexBinary:
    octets = bytes.fromhex(text)
    if len(text) != 2 * len(octets):  # Python skips spaces.
        raise ValueError(text)
    return HexBinary(octets)


def _parse_base64(text: str) -> Base64Binary:
    text = text.translate(_SPACES).replace(" ", "")
    value = Base64Binary(base64.b64decode(text, validate=True))
    if str(value) != text:  # The unused bits before the padding must be zero.
        raise ValueError(text)
    return value


def _to_binary(name: str, kind: type[Binary], value: Atomic) -> Atomic:
    if isinstance(value, Binary):
        return kind(value.octets)
    return _parse(name, _parse_hex if kind is HexBinary else _parse_base64, value)


_CASTERS: dict[str, Callable[[Atomic], Atomic]] = {
    "string": lexical,
    "untypedAtomic": lambda value: Untyped(lexical(value)),
    "anyURI": _to_uri,
    "boolean": to_boolean,
    "decimal": to_decimal,
    "integer": to_integer,
    "double": to_double,
    "float": to_float,
    "QName": to_qname,
    "numeric": _to_numeric,
    "error": _to_error,
}


@cache
def caster(target: SimpleType) -> Callable[[Atomic], Atomic]:
    """Returns the cast to one type. The cast to xs:QName knows no prefixes: use `cast` or `to_qname` for it."""
    name, kind = target.name, target.value_class
    if target is EXACT_NUMERIC:
        return _to_exact_numeric
    if name in _CASTERS:
        return _CASTERS[name]
    if kind is None:
        raise XQueryError("XPST0080", f"nothing can be cast to {target}")
    if issubclass(kind, Moment):
        return partial(_to_moment, name, kind)
    if issubclass(kind, Duration):
        return partial(_to_duration, name, kind)
    if issubclass(kind, Binary):
        return partial(_to_binary, name, kind)
    if issubclass(kind, int):
        return partial(_to_derived_integer, name, kind)
    assert issubclass(kind, str)
    return partial(_to_derived_string, name, kind)


def cast(value: Atomic, target: SimpleType, namespaces: Mapping[str, str] | None = None) -> Atomic:
    return to_qname(value, namespaces) if target.value_class is QName else caster(target)(value)


def cast_to_list(value: Atomic, item_type: SimpleType) -> list[Atomic]:
    """A cast to one of `LIST_TYPES`. Such a list is never empty."""
    return [cast(token, item_type) for token in collapse_whitespace(_text(value, item_type.name)).split(" ")]


def castable(
    value: Atomic, target: SimpleType, namespaces: Mapping[str, str] | None = None, *, as_list: bool = False
) -> bool:
    try:
        if as_list:
            cast_to_list(value, target)
        else:
            cast(value, target, namespaces)
    except XQueryError:
        return False
    return True
