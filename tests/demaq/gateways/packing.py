"""Makes zip archives for tests."""

import warnings
import zipfile
from io import BytesIO


def zipped(members, method=zipfile.ZIP_DEFLATED):
    """Takes a dictionary or pairs of a name, or a `ZipInfo`, and the content."""
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, content)
    return buffer.getvalue()
