"""The version of the stored formats. One number covers them all, and every stored value carries it."""

from dqlang.errors import Error

FORMAT_VERSION = 2
"""The format that this release writes. It reads this one and all earlier ones; see `topology.formats.upgrades`."""


class FormatMismatch(Error):
    """Stored data is in a format that this release does not know, or does not fit the application that opens it."""


class LaterFormat(FormatMismatch):
    """A later release has written the data. Whoever meets it stops, and leaves it for a release that can read it."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}; use the release that wrote it, or a later one")


def require_readable(version: int, subject: object) -> None:
    """Raises `FormatMismatch` unless this release reads the version. `subject` names what is stored in it."""
    if not 1 <= version <= FORMAT_VERSION:
        advice = "; use the release that wrote it, or a later one" if version > FORMAT_VERSION else ""
        raise FormatMismatch(f"{subject} is in format {version}, but this Demaq reads format {FORMAT_VERSION}{advice}")
