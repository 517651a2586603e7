"""Versions as users see them: opaque strings, which only the application that gave them out accepts."""

import zlib

from dqlang.errors import Error
from topology.formats.tables import Version

_SHOWN_CHARACTERS = 50


class UnknownVersion(Error):
    """A version that the application has not given out."""

    @classmethod
    def ahead(cls, application: str) -> "UnknownVersion":
        return cls(
            f"the version is ahead of all that {application} has taken; it is from another deployment or data folder"
        )


def version_text(version: Version, application: str) -> str:
    """The text ends in a checksum, so that neither a mistyped version nor another application's is taken for one."""
    return f"{version}-{zlib.crc32(f'{application}/{version}'.encode()):08x}"


def parse_version(text: object, application: str) -> Version:
    """Undoes `version_text`. Raises `UnknownVersion`."""
    shown = repr(text[:_SHOWN_CHARACTERS]) if isinstance(text, str) else f"a value of type {type(text).__name__}"
    try:
        version = Version.parse(text.rpartition("-")[0] if isinstance(text, str) else "")
    except Error:
        raise UnknownVersion(f"{shown} is no version") from None
    if version_text(version, application) != text:
        raise UnknownVersion(f"{shown} is no version of {application}; it is mistyped, or another application's")
    return version
