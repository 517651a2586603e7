"""Phrases that error messages share."""

import difflib
from collections.abc import Iterable


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence ending that offers the known name closest to a misspelt one, or nothing."""
    names = list(known)
    matches = [found for found in names if found != name and found.casefold() == name.casefold()]
    matches = matches or difflib.get_close_matches(name, names, n=1)
    return f"; did you mean {matches[0]}?" if matches else ""


def alternatives(words: Iterable[str]) -> str:
    """Joins words as in `a, b or c`."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in `1 queue` or `1,200 queues`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
