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
