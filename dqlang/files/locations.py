"""Local files, the URLs that name them, and their content."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lxml import etree

from dqlang.errors import Error
from dqlang.xdm import documents


def local_file(url: str, folder: Path) -> Path | None:
    """The file that a URL names relative to `folder`, unless it lies on another machine."""
    try:
        location = urlsplit(url)
    except ValueError:
        return None
    is_local = location.path and location.scheme in ("", "file") and location.netloc in ("", "localhost")
    return Path(os.path.normpath(folder / unquote(location.path))) if is_local else None


def read_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None


def parse_file(file: Path, content: bytes | None = None) -> etree._Element:
    try:
        return documents.parse(read_file(file) if content is None else content)
    except etree.XMLSyntaxError as error:
        raise Error(f"{file} is not well-formed XML: {error.msg}") from None
