"""Compares the messages that a queue gained, or the rows of a table, with those expected.

In messages, prefixes, the order of attributes, comments, and white space between child elements do not count.
"""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

from dqlang.tables.cells import EMPTY, column_converter
from dqlang.tables.schema import Column, Row

_WHITE_SPACE = " \t\r\n"
_ONE_LINE = {"\n": "&#10;", "\r": "&#13;"}
_SHOWN_ROWS = 50
_SHOWN_MESSAGES = 20
_SHOWN_LINES = 30


def differences(expected: Iterable[etree._Element], actual: Iterable[etree._Element]) -> list[str]:
    """The lines of a diff, none if both hold the same messages in any order."""
    wanted = Counter(tuple(_canonical_lines(message)) for message in expected)
    got = Counter(tuple(_canonical_lines(message)) for message in actual)
    unexpected = list((got - wanted).elements())
    lines = []
    for missing in (wanted - got).elements():
        closest = _closest(missing, unexpected)
        if closest:
            unexpected.remove(closest)
        lines += _diff(missing, closest)
    for message in unexpected:
        lines += _diff((), message)
    return lines


def row_differences(columns: Sequence[Column], expected: set[Row], actual: set[Row]) -> list[str]:
    """A line for each row that only one side has. They are sorted, so a wrong row stands by the one expected."""
    differing, lines = sorted(expected ^ actual), []
    for row in differing[:_SHOWN_ROWS]:
        cells = [(column, cell) for column, cell in zip(columns, row, strict=True) if cell != EMPTY]
        text = "".join(f" {column.name}={quoteattr(column_converter(column).to_text(cell))}" for column, cell in cells)
        lines.append(f"{'-' if row in expected else '+'} <row{''.join(map(_visible, text))}/>")
    if len(differing) > _SHOWN_ROWS:
        lines.append(f"... and {len(differing) - _SHOWN_ROWS:,} more")
    return lines


def shown(messages: Sequence[etree._Element]) -> list[str]:
    """The first lines of the first messages, written as in a diff."""
    lines = []
    for message in messages[:_SHOWN_MESSAGES]:
        start = list(islice(_canonical_lines(message), _SHOWN_LINES + 1))
        lines += ["".join(map(_visible, line)) for line in start[:_SHOWN_LINES]]
        if len(start) > _SHOWN_LINES:
            lines.append("  ...")
    if len(messages) > _SHOWN_MESSAGES:
        lines.append(f"... and {len(messages) - _SHOWN_MESSAGES:,} more")
    return lines


def _closest(message: tuple[str, ...], candidates: list[tuple[str, ...]]) -> tuple[str, ...]:
    text = "".join(message)[:1000]
    return max(
        candidates[:50],
        key=lambda candidate: difflib.SequenceMatcher(None, text, "".join(candidate)[:1000]).ratio(),
        default=(),
    )


def _diff(expected: tuple[str, ...], actual: tuple[str, ...]) -> list[str]:
    lines = list(difflib.unified_diff(expected, actual, lineterm=""))[3:]
    return ["  ..." if line.startswith("@@") else f"{line[0]} {''.join(map(_visible, line[1:]))}" for line in lines]


def _visible(character: str) -> str:
    """Escapes what would make different lines look the same, such as a no-break space or a combining accent."""
    is_plain = character.isprintable() and not "\u0300" <= character <= "\u036f"
    return character if is_plain else f"&#x{ord(character):X};"


def _canonical_lines(element: etree._Element, indent: str = "", outer_namespace: str | None = None) -> Iterator[str]:
    """A form of the element that is equal for equal messages, with one line for each child."""
    name = etree.QName(element)
    attributes = "".join(f" {key!s}={quoteattr(str(value))}" for key, value in sorted(element.items()))
    declaration = f" xmlns={quoteattr(name.namespace or '')}" if name.namespace != outer_namespace else ""
    start, end = f"{indent}<{name.localname}{declaration}{attributes}", f"</{name.localname}>"
    children, texts = _content(element)
    if not children:
        yield f"{start}>{escape(texts[0], _ONE_LINE)}{end}" if texts[0] else f"{start}/>"
        return
    is_mixed = any(text.strip(_WHITE_SPACE) for text in texts)
    yield f"{start}>"
    for text, child in zip(texts, [*children, None], strict=True):
        if text and is_mixed:
            yield f'{indent}  "{escape(text, _ONE_LINE)}"'
        if child is not None:
            yield from _canonical_lines(child, indent + "  ", name.namespace)
    yield indent + end


def _content(element: etree._Element) -> tuple[list[etree._Element], list[str]]:
    """The child elements, and the text before, between and after them."""
    children, texts = [], [element.text or ""]
    for child in element:
        if isinstance(child.tag, str):
            children.append(child)
            texts.append("")
        texts[-1] += child.tail or ""
    return children, texts
