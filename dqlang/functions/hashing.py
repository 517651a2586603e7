"""`qs:hash`, which gives the digest or the HMAC of a value."""

import hashlib
import hmac
import re

from dqlang.errors import XQueryError, alternatives
from dqlang.functions.registry import function
from dqlang.functions.traits import Demand
from dqlang.serialization.canonical import canonical_xml
from dqlang.xdm.atomic import Atomic, Binary, excerpt
from dqlang.xdm.items import Item, string_value
from dqlang.xdm.nodes import Document, Element

BAD_ARGUMENT = "DQDY0035"
_ALGORITHMS = {
    "sha-256": "sha256",
    "sha-224": "sha224",
    "sha-384": "sha384",
    "sha-512": "sha512",
    "sha3-224": "sha3_224",
    "sha3-256": "sha3_256",
    "sha3-384": "sha3_384",
    "sha3-512": "sha3_512",
    "sha-1": "sha1",
    "md5": "md5",
}
"""The name that `hashlib` has for each."""
_SEPARATORS = re.compile(r"[-_\s]")
_BY_SPELLING = {_SEPARATORS.sub("", name): known_as for name, known_as in _ALGORITHMS.items()}


@function("qs:hash", "item()?", returns="xs:string?", demand=Demand.COPY)
@function("qs:hash", "item()?", "xs:string", returns="xs:string?", demand=Demand.COPY)
def digest(value: Item | None, algorithm: str = "sha-256") -> str | None:
    name = algorithm_named(algorithm)
    return None if value is None else hashlib.new(name, _octets(value)).hexdigest()


@function("qs:hash", "item()?", "xs:string", "xs:anyAtomicType?", returns="xs:string?", demand=Demand.COPY)
def keyed_digest(value: Item | None, algorithm: str, key: Atomic | None) -> str | None:
    name, secret = algorithm_named(algorithm), key_octets(key)
    return None if value is None else hmac.digest(secret, _octets(value), name).hex()


def algorithm_named(spelling: str) -> str:
    if name := _BY_SPELLING.get(_SEPARATORS.sub("", spelling).lower()):
        return name
    raise XQueryError(BAD_ARGUMENT, f"qs:hash has no algorithm {excerpt(spelling)}; use {alternatives(_ALGORITHMS)}")


def key_octets(key: Atomic | None) -> bytes:
    if key is not None and (octets := _octets(key)):
        return octets
    raise XQueryError(BAD_ARGUMENT, "the key of qs:hash is empty, so anyone could compute the result")


def _octets(value: Item) -> bytes:
    if isinstance(value, Binary):
        return value.octets
    if isinstance(value, Document) or (type(value) is Element and _holds_more_than_text(value)):
        return canonical_xml(value).encode()
    return string_value(value).encode(errors="surrogatepass")


def _holds_more_than_text(element: Element) -> bool:
    return bool(element.attrib) or next(element.iterchildren("*"), None) is not None
