"""The errors and warnings that users see, and the places in the source that they point at."""

from dqlang.errors.diagnostics import MAX_ERRORS, Diagnostic, Diagnostics, Severity
from dqlang.errors.exceptions import W3C_ERRORS, Error, InvalidMessage, ProcessorUnavailable, XQueryError
from dqlang.errors.findings import Finding
from dqlang.errors.spans import Point, Position, Span
from dqlang.errors.wording import alternatives, counted, suggestion

__all__ = [
    "MAX_ERRORS",
    "W3C_ERRORS",
    "Diagnostic",
    "Diagnostics",
    "Error",
    "Finding",
    "InvalidMessage",
    "Point",
    "Position",
    "ProcessorUnavailable",
    "Severity",
    "Span",
    "XQueryError",
    "alternatives",
    "counted",
    "suggestion",
]
