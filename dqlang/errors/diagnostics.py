"""Collects the static errors and warnings of a program, so that one run reports all of them."""

import enum
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dqlang.errors import codes
from dqlang.errors.allowances import Allowance
from dqlang.errors.exceptions import XQueryError
from dqlang.errors.spans import Position, Span

MAX_ERRORS = 100


class Severity(enum.Enum):
    """The severity of a diagnostic. An error keeps the program from running, and a warning does not."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A diagnostic is one error or warning about the source."""

    code: str
    severity: Severity
    span: Span | None
    """`None` if no source text is at fault, as when the main file cannot be read."""
    message: str

    def __str__(self) -> str:
        is_error = self.severity is Severity.ERROR
        text = f"{self.code}: {self.message}" if is_error else f"warning: {self.message} [{self.code}]"
        return self.span.annotate(text) if self.span else text


class Diagnostics:
    """A sink for diagnostics, which yields each of them once, sorted by file, line and column.

    It holds at most `MAX_ERRORS` errors. One more ends the analysis: reporting it raises as `raise_errors` does.
    """

    def __init__(self) -> None:
        self._found: dict[Severity, dict[Diagnostic, None]] = {severity: {} for severity in Severity}
        self._allowances: dict[str, list[Allowance]] = {}
        self.is_truncated = False
        """Whether there were more errors than it holds."""

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(sorted((one for found in self._found.values() for one in found), key=_place))

    @property
    def errors(self) -> list[Diagnostic]:
        return sorted(self._found[Severity.ERROR], key=_place)

    @property
    def warnings(self) -> list[Diagnostic]:
        return sorted(self._found[Severity.WARNING], key=_place)

    @property
    def has_errors(self) -> bool:
        return bool(self._found[Severity.ERROR])

    def allow(self, allowances: Iterable[Allowance]) -> None:
        """Drops from now on what these cover, and warns of each that can have no effect."""
        faulty = []
        for allowance in allowances:
            if problem := allowance.problem:
                faulty.append((problem, allowance.position))
            else:
                self._allowances.setdefault(allowance.code, []).append(allowance)
        for problem, position in faulty:
            self.warning(codes.BAD_ALLOWANCE, problem, position)

    def is_allowed(self, code: str, position: Position | None) -> bool:
        return position is not None and any(one.covers(position) for one in self._allowances.get(code, ()))

    def add(self, diagnostic: Diagnostic) -> None:
        if self.is_allowed(diagnostic.code, diagnostic.span):
            return
        found = self._found[diagnostic.severity]
        if diagnostic.severity is Severity.ERROR and len(found) == MAX_ERRORS and diagnostic not in found:
            self.is_truncated = True
            self.raise_errors()
        found.setdefault(diagnostic)

    def error(self, code: str, message: str, position: Position | None) -> None:
        self.add(Diagnostic(code, Severity.ERROR, position.span if position else None, message))

    def warning(self, code: str, message: str, position: Position | None) -> None:
        self.add(Diagnostic(code, Severity.WARNING, position.span if position else None, message))

    def report(self, error: XQueryError) -> None:
        if self.is_truncated:
            self.raise_errors()
        self.error(error.code, error.description, error.position)
        for other in error.further:
            self.report(other)
        if error.is_truncated:
            self.is_truncated = True
            self.raise_errors()

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Reports an `XQueryError` that ends the block, and goes on behind it."""
        try:
            yield
        except XQueryError as error:
            self.report(error)

    def raise_errors(self) -> None:
        """Raises the first error, if there is one, with a message that lists all of them."""
        if self.has_errors:
            first, *others = self.errors
            error = XQueryError(first.code, first.message, first.span)
            error.further = [XQueryError(other.code, other.message, other.span) for other in others]
            error.is_truncated = self.is_truncated
            raise error from None


def _place(diagnostic: Diagnostic) -> tuple[str, int, int]:
    return (span.file, span.line, span.column) if (span := diagnostic.span) else ("", 0, 0)
