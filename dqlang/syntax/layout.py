"""Lays out printed source text: line breaks, indentation and quoting."""

from collections.abc import Iterable

_WIDTH = 88
_KEPT_BREAK = "\0"
"""Stands for a line break that is part of a value, so that indenting leaves it alone. No source holds it."""
_IN_STRINGS = str.maketrans({"&": "&amp;", '"': '""', "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"})


def fits(text: str) -> bool:
    return len(text) <= _WIDTH and "\n" not in text


def indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


def words(*parts: object) -> str:
    """Joins the parts that are not empty with spaces."""
    return " ".join(str(part) for part in parts if part)


def lines(parts: Iterable[str], separator: str = "") -> str:
    """Joins the parts on one line if they fit, and otherwise puts each on its own."""
    listed = list(parts)
    flat = f"{separator} ".join(listed)
    return flat if fits(flat) else f"{separator}\n".join(listed)


def hanging(head: str, body: str) -> str:
    """Puts the body behind the head if that fits, and otherwise below it."""
    return f"{head} {body}" if fits(f"{head} {body}") else f"{head}\n{indented(body)}"


def bracketed(opening: str, body: str, closing: str) -> str:
    return f"{opening}{body}{closing}" if fits(body) else f"{opening}\n{indented(body)}\n{closing}"


def quoted(text: str) -> str:
    return f'"{text.translate(_IN_STRINGS)}"'


def verbatim(text: str) -> str:
    return text.replace("\n", _KEPT_BREAK)


def finished(text: str) -> str:
    return text.replace(_KEPT_BREAK, "\n")
