"""Finds and removes the messages that travel inside others; see `workers.engine.rules.packages`.

It works on the bytes, since a package may also stand inside an error, whose text has to stay as it is.
"""

import base64
import re
from collections.abc import Callable, Iterator

from msgspec import msgpack

from dqlang import ast
from dqlang.functions.packing import Packed, unpacked
from topology.formats.messages import Package, derived_id

EMPTY_SLICE = msgpack.encode([])
_NAMESPACE = ast.QS.encode()
_PACKED = re.compile(rb"(<(?:[\w.-]+:)?(trigger|slice)(?:\s[^<>]*)?>)([A-Za-z0-9+/=]+)(?=</)")
_SHIPMENT = re.compile(rb'<qs:(?:ask|part)\s[^<>]*?\bof="([0-9a-f]{32})"')


def shipped_for(body: bytes) -> str:
    """The id of the trigger for which the `ship` rewrite has made this request or answer. Empty for other messages."""
    match = _SHIPMENT.match(body)
    return match[1].decode() if match else ""


def may_hold_package(body: bytes) -> bool:
    return _NAMESPACE in body


def packed_in_body(body: bytes) -> Iterator[tuple[Packed, bool]]:
    """Each packed message, and whether it is the trigger of its package."""
    if may_hold_package(body):
        for match in _PACKED.finditer(body):
            yield from ((message, match[2] == b"trigger") for message in _decoded(match[3]))


def packed_in_package(package: Package | None) -> Iterator[Packed]:
    for slices in (package or {}).values():
        for content in slices.values():
            yield from unpacked(content)


def body_without(body: bytes, is_erased: Callable[[str], bool]) -> bytes:
    def replacement(match: re.Match[bytes]) -> bytes:
        left = [message for message in _decoded(match[3]) if not is_erased(message.id)]
        return match[0] if len(left) == len(_decoded(match[3])) else match[1] + base64.b64encode(msgpack.encode(left))

    return _PACKED.sub(replacement, body) if may_hold_package(body) else body


def package_without(package: Package, is_erased: Callable[[str], bool]) -> Package:
    """An emptied slice stays in the package, since a rule that asks for a missing one fails."""
    return {
        slicing: {
            key: msgpack.encode([message for message in unpacked(content) if not is_erased(message.id)])
            for key, content in slices.items()
        }
        for slicing, slices in package.items()
    }


def slice_id(slicing: str, key: str) -> str:
    """A digest that stands for a slice among the erased ids."""
    return derived_id(f"slice {slicing} {key}")


def without_erased_keys(package: Package, is_erased: Callable[[str], bool]) -> Package:
    """For the package that an error keeps, where the key of an emptied slice would stay for good."""
    return {
        slicing: {
            key: content
            for key, content in slices.items()
            if content != EMPTY_SLICE or not is_erased(slice_id(slicing, key))
        }
        for slicing, slices in package.items()
    }


def _decoded(text: bytes) -> list[Packed]:
    try:
        return unpacked(base64.b64decode(text))
    except ValueError:  # A user's element may have the same name.
        return []
