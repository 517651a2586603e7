"""Makes and verifies the Argon2 hashes of callers' secrets.

A Bearer secret names no caller, and trying each hash of a long list would take a minute. So the salt in the hash of a
random secret starts with a *tag*, a fast digest of that secret by which the hash is looked up. A secret that a person
chose gets no tag, since one table of guesses would then serve against all lists. The hashes are standard ones.
"""

import base64
import hashlib
import re
import secrets
from typing import NamedTuple

MAX_SECRET_BYTES = 4096
"""In base64, it still fits into a request's header."""
MAX_MEMORY_KIB = 256 * 1024
MAX_PASSES = 16
MAX_LANES = 16

_PASSES, _MEMORY_KIB, _HASH_BYTES = 2, 19 * 1024, 32
"""OWASP's recommended cost."""
_TAG_MARK = b"demaqR"
_DIGEST_BYTES = 8
_SALT_BYTES = 16
_BASE64 = "[A-Za-z0-9+/]"
_HASH = re.compile(
    r"\$argon2(?:id|i|d)\$v=19\$m=([0-9]{1,9}),t=([0-9]{1,9}),p=([0-9]{1,9})"
    rf"\$({_BASE64}{{11,200}})\$({_BASE64}{{22,200}})"
)


class SecretHash(NamedTuple):
    """A secret's hash, with the tag in its salt. The tag is empty unless `new_secret` has made it."""

    text: str
    tag: bytes

    def matches(self, secret: bytes) -> bool:
        """Takes as long as the hash was made to take."""
        import argon2  # Slow to import, and every command loads the options.

        try:
            return argon2.PasswordHasher().verify(self.text, secret)
        except argon2.exceptions.VerifyMismatchError:
            return False


def new_secret() -> tuple[str, str]:
    """A random secret of 256 bits, and its hash. Hexadecimal digits need no quoting in a shell or a URL."""
    secret = secrets.token_hex(32)
    return secret, _hashed(secret.encode(), random_tag(secret.encode()))


def hash_chosen(secret: bytes) -> str:
    return _hashed(secret, tag=b"")


def random_tag(secret: bytes) -> bytes:
    """The tag that the secret has if `new_secret` made it. Such a secret cannot be guessed, so a fast hash is safe."""
    return _TAG_MARK + hashlib.blake2b(secret, digest_size=_DIGEST_BYTES, person=_TAG_MARK).digest()


def parse_hash(text: str) -> SecretHash:
    """Raises `ValueError`, whose message continues "the line"."""
    match = _HASH.fullmatch(text)
    if not (match and _is_base64(match[4]) and _is_base64(match[5])):
        raise ValueError("has a hash that is cut short or damaged")
    memory, passes, lanes = map(int, match.group(1, 2, 3))
    if not (0 < lanes <= MAX_LANES and 8 * lanes <= memory <= MAX_MEMORY_KIB and 0 < passes <= MAX_PASSES):
        raise ValueError(f"has a hash whose cost is not within m={MAX_MEMORY_KIB},t={MAX_PASSES},p={MAX_LANES}")
    tag = _decoded(match[4])[:-_SALT_BYTES]
    if not tag.startswith(_TAG_MARK):
        return SecretHash(text, b"")
    if len(_decoded(match[5])) != _HASH_BYTES:
        raise ValueError("has a hash that is cut short or damaged")
    return SecretHash(text, tag)


def _hashed(secret: bytes, tag: bytes) -> str:
    import argon2

    hasher = argon2.PasswordHasher(_PASSES, _MEMORY_KIB, parallelism=1, hash_len=_HASH_BYTES)
    return hasher.hash(secret, salt=tag + secrets.token_bytes(_SALT_BYTES))


def _is_base64(text: str) -> bool:
    """Argon2 takes only the canonical spelling."""
    return len(text) % 4 != 1 and base64.b64encode(_decoded(text)).decode().rstrip("=") == text


def _decoded(text: str) -> bytes:
    return base64.b64decode(text + "==")
