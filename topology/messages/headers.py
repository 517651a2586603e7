"""Tells which headers hold credentials, and so never become properties."""

import re

_CREDENTIAL = re.compile(
    r"(^|[-_.])(authorization|authentication|auth|cookie2?|api[-_.]?key|subscription-key|secret|password|jwt)($|[-_.])"
    r"|(access|refresh|id|session|security|csrf|xsrf|api|private)[-_.]?token$"
)


def is_credential_header(name: str) -> bool:
    return bool(_CREDENTIAL.search(name.lower()))
