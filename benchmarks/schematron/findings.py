"""Spells a finding in a way that both validators can give."""

import re

Comparable = tuple[str, str, str, str]
_QUALIFIER = re.compile(r"Q\{[^}]*\}|[\w.-]+:|\[1\]")


def comparable(id: str, flag: str, location: str, text: str) -> Comparable:
    return id, flag, _QUALIFIER.sub("", location), " ".join(text.split())
