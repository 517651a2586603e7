"""Functions that use regular expressions (Functions and Operators 5.6)."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import regex
from lxml import etree

from dqlang.errors import XQueryError
from dqlang.functions.regex_syntax import Expression, translate
from dqlang.functions.registry import NAMESPACES, function
from dqlang.functions.strings import tokens
from dqlang.limits import check_characters, check_items, out_of_time
from dqlang.limits.time_limit import WATCHDOG
from dqlang.xdm import trees

_REPLACEMENT_PART = re.compile(r"\\([\\$])|\$([0-9]+)|([^\\$]+)|.", re.DOTALL)
_FN = f"{{{NAMESPACES['fn']}}}"
_NEARLY_ALL = 0.8
_Result = TypeVar("_Result")


def _timed(implementation: Callable[..., _Result]) -> Callable[..., _Result]:
    """Passes the rule's remaining time as the engine's timeout, since nothing else interrupts a match.

    The engine counts the CPU time of the whole process. A match that other threads have cut short is repeated.
    """

    def timed(*arguments: str | None) -> _Result:
        thread = WATCHDOG.local.thread
        seconds = timeout = thread.seconds_left()
        while timeout is None or timeout > 0:
            try:
                return implementation(timeout, *arguments)
            except MemoryError:
                raise XQueryError("DQLM0003", "a regular expression needs too much memory to backtrack") from None
            except TimeoutError:
                assert seconds and timeout, "there was a timeout"
                used = seconds - (thread.seconds_left() or 0)
                if used > seconds * _NEARLY_ALL:
                    break
                thread.refund(used)
                timeout *= seconds / max(used, seconds / 2)
        raise out_of_time()

    return timed


def _matches(timeout: float | None, expression: Expression, text: str) -> Iterator[regex.Match[str]]:
    if expression.matches_empty:
        raise XQueryError("FORX0003", "the regular expression matches the empty string")
    for count, match in enumerate(expression.pattern.finditer(text, timeout=timeout)):
        if count % 1024 == 1023:
            check_items(count)
        yield match


@function("fn:matches", "xs:string?", "xs:string", returns="xs:boolean")
@function("fn:matches", "xs:string?", "xs:string", "xs:string", returns="xs:boolean")
@_timed
def matches(timeout: float | None, text: str | None, pattern: str, flags: str = "") -> bool:
    text = text or ""
    return translate(pattern, flags, text).pattern.search(text, timeout=timeout) is not None


@function("fn:replace", "xs:string?", "xs:string", "xs:string", returns="xs:string")
@function("fn:replace", "xs:string?", "xs:string", "xs:string", "xs:string", returns="xs:string")
@_timed
def replace(timeout: float | None, text: str | None, pattern: str, replacement: str, flags: str = "") -> str:
    text = text or ""
    expression = translate(pattern, flags, text)
    template = (replacement,) if "q" in flags else _template(replacement, expression.pattern.groups)
    pieces = []
    end = size = 0
    for match in _matches(timeout, expression, text):
        pieces.append(text[end : match.start()])
        end = match.end()
        for part in template:
            if piece := part if isinstance(part, str) else match[part]:
                pieces.append(piece)
                size += len(piece)
                check_characters(size)
        check_items(len(pieces))
    pieces.append(text[end:])
    check_characters(sum(map(len, pieces)))
    return "".join(pieces)


@functools.lru_cache(maxsize=256)
def _template(replacement: str, groups: int) -> tuple[str | int, ...]:
    """A replacement string as literal text and group numbers."""
    parts: list[str | int] = []
    for escaped, digits, literal in _REPLACEMENT_PART.findall(replacement):
        if digits:
            number, used = 0, 0
            while used < len(digits) and number * 10 + int(digits[used]) <= max(groups, 9):
                number, used = number * 10 + int(digits[used]), used + 1
            parts += [number if number <= groups else "", digits[used:]]
        elif escaped or literal:
            parts.append(escaped or literal)
        else:
            raise XQueryError("FORX0004", f"in the replacement {replacement!r}, write \\$ for $ and \\\\ for \\")
    return tuple(part for part in parts if part != "")


@function("fn:tokenize", "xs:string?", returns="xs:string*")
def tokenize_at_spaces(text: str | None) -> list[str]:
    parts = tokens(text or "")
    check_items(len(parts))
    return parts


@function("fn:tokenize", "xs:string?", "xs:string", returns="xs:string*")
@function("fn:tokenize", "xs:string?", "xs:string", "xs:string", returns="xs:string*")
@_timed
def tokenize(timeout: float | None, text: str | None, pattern: str, flags: str = "") -> list[str]:
    text = text or ""
    parts = []
    end = 0
    for match in _matches(timeout, translate(pattern, flags, text), text):
        parts.append(text[end : match.start()])
        end = match.end()
    return [*parts, text[end:]] if text else []


_ANALYSIS = "element(fn:analyze-string-result)"


@function("fn:analyze-string", "xs:string?", "xs:string", returns=_ANALYSIS)
@function("fn:analyze-string", "xs:string?", "xs:string", "xs:string", returns=_ANALYSIS)
@_timed
def analyze_string(timeout: float | None, text: str | None, pattern: str, flags: str = "") -> etree._Element:
    text = text or ""
    expression = translate(pattern, flags, text)
    result = etree.Element(_FN + "analyze-string-result", nsmap={None: NAMESPACES["fn"]})
    trees.label(result, trees.PARENTLESS)
    end = 0
    for match in _matches(timeout, expression, text):
        if end < match.start():
            etree.SubElement(result, _FN + "non-match").text = text[end : match.start()]
        _fill_group(etree.SubElement(result, _FN + "match"), expression, match, 0)
        end = match.end()
    if end < len(text):
        etree.SubElement(result, _FN + "non-match").text = text[end:]
    return result


def _fill_group(element: etree._Element, expression: Expression, match: regex.Match[str], group: int) -> None:
    """Writes the text of a group, with an element for each group inside it."""
    start, end = match.span(group)
    text = match.string
    spans = sorted(
        (*match.span(inner), inner) for inner, outer in enumerate(expression.parents) if outer == group != inner
    )
    # In a repetition, an inner group may hold what it captured in an earlier round.
    spans = [span for span in spans if start <= span[0] and span[1] <= end]
    starts = [span[0] for span in spans] + [end]
    element.text = text[start : starts[0]] or None
    for (_, inner_end, inner), next_start in zip(spans, starts[1:], strict=True):
        child = etree.SubElement(element, _FN + "group", nr=str(inner))
        _fill_group(child, expression, match, inner)
        child.tail = text[inner_end:next_start] or None
