"""The generated key `rowId`. It depends on the row and the name of its table alone, so nothing is stored for it.

The id of a short row spells the row out. That of a long one has the row's start, where a search begins, and its digest.
Both begin with a checksum, so a mistyped id, or one of another table, names no row.
"""

from base64 import urlsafe_b64decode
from binascii import b2a_base64, crc32
from hashlib import blake2b
from typing import NamedTuple

from dqlang.tables.schema import Row

_SPELLED_BYTES = 176
_DIGEST_BYTES = 16
_CHECKSUM_BYTES = 4
_WHOLE, _DIGESTED = "r", "d"
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class RowLocator(NamedTuple):
    """A row locator is what an id says about its row."""

    id: str
    start: Row
    """The first cells of the row. The last of them may be cut short."""
    is_whole: bool


class RowIds:
    """Makes and reads the ids of one table's rows. An id has at most 241 letters, digits, `-` and `_`."""

    def __init__(self, table: str, width: int) -> None:
        self._seed = crc32(table.encode())
        self._width = width

    def of(self, row: Row) -> str:
        key = "\0".join(row).encode()
        if len(key) <= _SPELLED_BYTES:
            return _WHOLE + self._encoded(key)
        digest = blake2b(key, digest_size=_DIGEST_BYTES).digest()
        return _DIGESTED + self._encoded(digest + key[: _SPELLED_BYTES - _DIGEST_BYTES])

    def locate(self, id: str) -> RowLocator | None:
        """Gives `None` if the text is no id of this table."""
        try:
            content = urlsafe_b64decode(id[1:] + "==")[_CHECKSUM_BYTES:]
            if id[1:] != self._encoded(content) or len(content) > _SPELLED_BYTES:
                return None
            if id[0] == _DIGESTED and len(content) == _SPELLED_BYTES:
                start = content[_DIGEST_BYTES:].decode(errors="ignore")  # The cut may lie within a character.
                return RowLocator(id, tuple(start.split("\0")), is_whole=False)
            row = tuple(content.decode().split("\0"))
        except ValueError:
            return None
        return RowLocator(id, row, is_whole=True) if id[0] == _WHOLE and len(row) == self._width and all(row) else None

    def _encoded(self, content: bytes) -> str:
        checksum = crc32(content, self._seed).to_bytes(_CHECKSUM_BYTES)
        return b2a_base64(checksum + content, newline=False).translate(_URL_SAFE, b"=").decode()
