"""Resolves the prefix by which a user names a message id."""

import re
from collections.abc import Collection

from dqlang.errors import Error

_PREFIX = re.compile(r"[0-9a-f]{6,32}")


def check_prefix(text: str) -> str:
    if not _PREFIX.fullmatch(prefix := text.strip().lower()):
        raise Error(f'"{text}" is not a message id, which has 32 hexadecimal digits; its first 6 or more will do')
    return prefix


def only_match(prefix: str, ids: Collection[str]) -> str:
    if len(ids) > 1:
        raise Error(f"{len(ids)} ids start with {prefix}; give more digits")
    return next(iter(ids))
