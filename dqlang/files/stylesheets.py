"""A stylesheet as it is held once all its files have been read."""

from msgspec import Struct


class Sources(Struct):
    """The sources are all that an XSLT processor gets to see. Their URIs are made up, and name no file."""

    principal: str
    modules: dict[str, bytes]
    """By URI, in UTF-8 and without a DTD."""
    documents: dict[str, bytes]
    """By URI, the files that the modules read with `document()`, `unparsed-text()` and the like."""
    has_result_documents: bool
    output_encoding: str | None
    """That of the first `xsl:output` that has one."""


class ModuleOrigin(Struct):
    """The origin of a module is the file that errors point at."""

    file: str
    lines: dict[int, int]
    """For each line of the module on which a start tag ends, that line in the file."""


class Stylesheet(Struct):
    """A stylesheet, with its includes and imports."""

    sources: Sources
    digest: str
    """It identifies the sources."""
    origins: dict[str, ModuleOrigin]
    """By URI."""
    version: float
    """The highest XSLT version that a module declares."""
