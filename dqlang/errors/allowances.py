"""The effect of the comment `(: allow DQWA0003 :)`, which silences a warning in the statement behind it."""

from typing import NamedTuple

from dqlang.errors import codes
from dqlang.errors.spans import Point, Position, Span
from dqlang.errors.wording import suggestion

_ERRORS = (codes.DEAD_STEP, codes.FIXED_OPTION)
"""The errors that only `demaq check` reports."""


class Allowance(NamedTuple):
    """An allowance is one code of an `allow` comment."""

    code: str
    position: Position
    """The place of the code in the comment."""
    statement: Span | None
    """`None` if the comment stands before no statement."""

    def covers(self, position: Position) -> bool:
        span = self.statement
        if span is None or span.file != position.file:
            return False
        return span.start <= Point(position.line, position.column) < span.end

    @property
    def problem(self) -> str | None:
        """Says why the allowance has no effect, if it has none."""
        allowable = _allowable_codes()
        if self.code in allowable:
            return None if self.statement else "this comment has no effect here; put it before the whole statement"
        if self.code.startswith("DQWA") or self.code.upper() in allowable:
            spelt_alike = (code for code in allowable if _normalized(code) == _normalized(self.code))
            return f"there is no warning {self.code}{suggestion(self.code, spelt_alike)}"
        return f"{self.code} is not the code of a warning; of the errors, only {' and '.join(_ERRORS)} can be allowed"


def _allowable_codes() -> list[str]:
    return [*_ERRORS, *(code for code in vars(codes).values() if str(code).startswith("DQWA"))]


def _normalized(code: str) -> tuple[str, str]:
    return code[:4].upper(), code[4:].lstrip("0")
