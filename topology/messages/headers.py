"""Tells which headers and parameters hold credentials, and so never become properties."""

import re
from functools import lru_cache

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CREDENTIAL = re.compile(
    r"authori[sz]ation\b|authentication|cookie|token\b|secret\b|pass ?(word|wd|phrase)|credential|assertion"
    r"|\b(auth|pwd|pass|jwt|bearer|wsse|otp)\b|session ?id\b"
    r"|(api|app|application|access|auth|admin|client|consumer|functions|license|master|private|secret|security"
    r"|session|shared|subscription|user) ?key\b"
)


@lru_cache(256)
def is_credential(name: str) -> bool:
    """Goes by a name's words, so `X-Api-Key`, `api_key` and `apiKey` are alike."""
    return bool(_CREDENTIAL.search(" ".join(_WORDS.findall(name)).lower()))
