"""Reads the comments that start with `allow` and a code. Any other comment is prose, even `(: allow returns :)`."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dqlang.errors import Span
from dqlang.errors.allowances import Allowance
from dqlang.syntax.scanner import Scanner

_CODE = r"(?:DQ[A-Z]{2}[0-9]+|(?:X[PQU](?:ST|DY|TY)|FO[A-Z]{2})0[0-9]{3})\b"
_COMMENT = re.compile(rf"\(:[\s:~]*allow[\s:]+(?P<codes>{_CODE}(?:(?:[\s,]|and\b)+{_CODE})*)", re.IGNORECASE)


def allowances(scanner: Scanner, statements: Sequence[tuple[int, int]]) -> Iterator[Allowance]:
    """Yields those of a file that has been scanned. `statements` has the start and end offsets of each, in order."""
    for offset in sorted(scanner.comments):
        if not (comment := _COMMENT.match(scanner.text, offset)):
            continue
        following = bisect_right(statements, offset, key=lambda statement: statement[1])
        span = None
        if following < len(statements) and offset < statements[following][0]:
            span = scanner.span(statements[following][0], end=statements[following][1])
        for code in re.finditer(_CODE, comment["codes"], re.IGNORECASE):
            yield Allowance(code[0], _bare(scanner.position(comment.start("codes") + code.start())), span)


def _bare(span: Span) -> Span:
    """Leaves out the source line, since a comment that allows a secret may share its line with it."""
    return replace(span, source_line="")
