"""The values of each column type, as Python has them. The domains are small, so that random joins find matches."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

NUMBERS = ("integer", "decimal", "double")
DOMAINS = {
    "integer": [0, 1, 2, 3],
    "decimal": [Decimal(text) for text in ("0", "1.0", "2", "0.1", "1.50", "1.5", "-2.25")],
    "double": [0.0, -0.0, 1.0, 2.0, 0.1, 1.5, 1e16, -1e16, math.inf, math.nan],
    "string": ["", "1", "2", "a", "a b", "é"],
    "boolean": [False, True],
    "date": [date(2024, 2, 28), date(2024, 2, 29), date(1969, 12, 31)],
    "dateTime": [datetime(2024, 2, 29, tzinfo=UTC), datetime(2024, 2, 29, 0, 0, 0, 500_000, tzinfo=UTC)],
    "dayTimeDuration": [timedelta(0), timedelta(days=1), timedelta(days=-1), timedelta(seconds=1.5)],
}
CLASSES = {name: type(values[0]) for name, values in DOMAINS.items()}


class Failure(Exception):
    """An expression has raised a dynamic error."""


def canonical(value):
    """All NaNs are one object, so that rows which hold one are equal."""
    return math.nan if value != value else value


def promoted(left, right):
    return (float(left), float(right)) if isinstance(left, float) or isinstance(right, float) else (left, right)


def equal(left, right):
    if left is None or right is None:
        return False
    left, right = promoted(left, right)
    return left == right


def widened(value, type_name):
    return canonical(CLASSES[type_name](value)) if type_name in NUMBERS and value is not None else value


def text_of(value):
    match value:
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return "NaN" if value != value else "INF" if value > 0 else "-INF"
        case date():
            return value.isoformat()
        case timedelta():
            return f"{'-' * (value < timedelta(0))}PT{abs(value.total_seconds())}S"
    return str(value)


def from_text(text, type_name):
    match type_name:
        case "boolean":
            return text == "true"
        case "date" | "dateTime":
            return CLASSES[type_name].fromisoformat(text)
        case "dayTimeDuration":
            return _duration(text)
    return canonical(CLASSES[type_name](text))


def _duration(text):
    parts, digits = {}, ""
    for character in text.lstrip("-P").replace("T", ""):
        if unit := {"D": "days", "H": "hours", "M": "minutes", "S": "seconds"}.get(character):
            parts[unit], digits = float(digits), ""
        else:
            digits += character
    return timedelta(**parts) * (-1 if text.startswith("-") else 1)
