"""Compares the messages that a queue gained with those expected.

Prefixes, the order of attributes, comments, and white space between child elements do not count.
"""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

_WHITE_SPACE = " \t\r\n"
_ONE_LINE = {"\n": "&#10;", "\r": "&#13;"}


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
