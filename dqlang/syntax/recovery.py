"""Error recovery: finds the end of a statement that has a syntax error, and the names that it may declare.

The grammar cannot say where such a statement ends, so a tolerant scan does. It follows only as much structure as it
takes to pass over a `;` in a string, a comment, a reference or a direct constructor.
"""

import re
from collections.abc import Iterator

from dqlang import ast
from dqlang.syntax.scanner import QNAME, Scanner, comment_end
from dqlang.syntax.statements import STATEMENTS
from dqlang.xdm.characters import NCNAME

_KINDS = (*STATEMENTS, "function", "variable", "namespace")
_SURE_START = (
    rf"(?<![\w$@/:.-])(?:create\s+(?:{'|'.join(STATEMENTS)})\s+(?=\w)|on\s+message\s+into\s|import\s+(?=[\"']|module\s)"
    r"|declare\s+(?:%|(?:function|variable|namespace|updating|option|default)\s+(?=[\w$])))"
)
"""No expression holds these words in a row, so they start a statement even where the `;` before them is missing."""
STATEMENT_START = re.compile(_SURE_START)
_LIKELY_START = re.compile(rf"\Z|(?:create|declare|import|on)\s|\w+\s+(?:{'|'.join(_KINDS)})\s+[\w$]", re.IGNORECASE)
"""Behind a `;`, a misspelt keyword starts a statement too."""
_SPACE = re.compile(r"\s*")

_START_TAG = rf"(?P<start_tag><(?P<opened>{QNAME})(?=\s*/?>|\s+{QNAME}\s*=))"
_END_TAG = rf"(?P<end_tag></(?P<closed>{QNAME})\s*>)"
_OPAQUE_MARKUP = r"<!--(?:(?!--).)*+-->|<\?(?:(?!\?>|<\?).)*+\?>"
# A string that spans lines, with a word right before or behind it, is rather the gap between two other strings.
_STRING = r""""[^"\n]*+"|(?<!\w)(?:'[^'\n]*+'|(?:"[^"]*+"|'[^']*+')(?![\w/]))"""
_EXPRESSION, _TAG, _CONTENT, _TEMPLATE = "{", "<", ">", "`"
_MARKS = {
    _EXPRESSION: rf"(?P<statement>{_SURE_START})|(?P<semicolon>;)|(?P<comment>\(:)|(?P<open>\{{)|(?P<close>\}})"
    rf"|(?P<template>``\[)|{_START_TAG}|{_END_TAG}|{_STRING}|&#?\w+;|Q\{{[^{{}}]*\}}|{_OPAQUE_MARKUP}",
    _TAG: r"""(?P<close>/>)|(?P<content>>)|(?P<quote>["'])|(?P<semicolon>;)""",
    '"': r'\{\{|(?P<open>\{)|(?P<close>"|(?=<))',
    "'": r"\{\{|(?P<open>\{)|(?P<close>'|(?=<))",
    _CONTENT: rf"\{{\{{|(?P<open>\{{)|{_START_TAG}|{_END_TAG}|<!\[CDATA\[(?:(?!\]\]>).)*+|{_OPAQUE_MARKUP}",
    _TEMPLATE: r"(?P<open>`\{)|(?P<close>\]``)",
}
"""For each lexical mode, the marks that matter in it. A match without a name is passed over.

These patterns are compiled at their first use: XML's names make that slow, and only a syntax error needs them."""

_WORD = rf"(?s)\(:.*?:\)|%{QNAME}(?:\([^()]*\))?|Q\{{[^{{}}]*\}}|(?:{NCNAME}:)?({NCNAME})"
_HEAD_CHARACTERS = 500
_NEARBY = 20
"""How many open constructs an end tag is matched against, which keeps the scan linear."""


def statement_end(text: str, start: int, failed_at: int) -> int | None:
    """The offset at which parsing goes on, after the statement at `start` has failed at `failed_at`.

    It lies before `failed_at` if an unclosed string or element has led the parser into later statements. It is `None`
    if a comment that is never closed hides the rest of the text.
    """
    modes, at = [(_EXPRESSION, "")], start
    while mark := re.compile(_MARKS[modes[-1][0]], re.DOTALL).search(text, at):
        at = mark.end()
        match mark.lastgroup:
            case "statement" if mark.start() > start:
                return mark.start()
            case "semicolon" if at > failed_at and _is_last_of_statement(text, at):
                return at
            case "comment":
                if (end := comment_end(text, mark.start())) is None:
                    return None
                at = end
            case _:
                _switch_mode(modes, mark)
    # An element that is never closed has swallowed the statements behind it.
    following = STATEMENT_START.search(text, start + 1) if len(modes) > 1 else None
    return following.start() if following else len(text)


def _switch_mode(modes: list[tuple[str, str]], mark: re.Match[str]) -> None:
    """`modes` is the stack of open constructs, each with its mode and, for an element, its name."""
    match mark.lastgroup:
        case "open":
            modes.append((_EXPRESSION, ""))
        case "template":
            modes.append((_TEMPLATE, ""))
        case "quote":
            modes.append((mark[0], ""))
        case "start_tag":
            modes.append((_TAG, mark["opened"]))
        case "content":
            modes[-1] = (_CONTENT, modes[-1][1])
        case "close" if len(modes) > 1:
            modes.pop()
        case "end_tag":
            # It closes the nearest element of its name. If it is misspelt, that is the innermost one.
            nearby = [index for index in range(len(modes))[:-_NEARBY:-1] if modes[index][0] == _CONTENT]
            named = [index for index in nearby if modes[index][1] == mark["closed"]]
            if nearby:
                del modes[(named or nearby)[0] :]


def _is_last_of_statement(text: str, at: int) -> bool:
    """Whether a statement follows the `;` before `at`, which may also be a slip, as in `let $a := 1; return $a`."""
    while (space := _SPACE.match(text, at)) and text.startswith("(:", at := space.end()):
        if (end := comment_end(text, at)) is None:
            return True
        at = end
    return bool(_LIKELY_START.match(text, at))


def stand_ins(p: Scanner, start: int, end: int) -> Iterator[ast.InvalidDecl]:
    """The declarations that skipped text may hold: its own, and those that an unclosed string has swallowed."""
    for at in sorted({start, *(found.start() for found in STATEMENT_START.finditer(p.text, start, end))}):
        head = p.text[at : min(end, at + _HEAD_CHARACTERS)]
        for kind, name in _declared_by([word for word in re.findall(_WORD, head) if word not in ("", "updating")]):
            yield ast.InvalidDecl(kind, name, position=p.span(at, end=end))


def _declared_by(words: list[str]) -> list[tuple[str | None, str | None]]:
    """Guesses kinds and names from the first words of a statement. `None` stands for any."""
    match [word.lower() for word in words[:3]]:
        case ["import" | "module", *_]:
            return [(None, None)]
        case ["on", *_]:
            return [(ast.RuleDecl.keyword, None)]
        case ["declare", "default", "function"]:
            return [("function", None)]
        case ["create", "slicing", "property"]:
            return [(ast.SlicingDecl.keyword, name) for name in words[2:4]]
        case [kind, _, *_] if kind in _KINDS:
            return [(kind, words[1])]
        case [_, kind, _] if kind in _KINDS:
            return [(kind, words[2])]
    return [(None, name) for name in words[1:4]]
