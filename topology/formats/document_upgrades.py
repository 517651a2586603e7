"""The steps that upgrade JSON documents. They work on plain JSON values, and so depend on no present struct."""

from typing import Any

import msgspec

_Object = dict[str, Any]


def deployment_from_1(data: bytes) -> bytes:
    return msgspec.json.encode(_with_fingerprint(msgspec.json.decode(data)))


def manifest_from_1(data: bytes) -> bytes:
    manifest = msgspec.json.decode(data)
    return msgspec.json.encode(manifest | {"layout": _with_fingerprint(manifest["layout"])})


def _with_fingerprint(holder: _Object) -> _Object:
    """Format 1 has an `outline`, whose optional `terms` hold both digests and settings."""
    outline = holder.pop("outline")
    terms = outline.get("terms")
    digests = {name: terms.pop(name) for name in ("keys", "cuts", "variables")} if terms else {}
    fingerprint = {
        "queues": outline["queues"],
        "slicings": sorted(outline["slicings"]),
        "digests": {"type": "printed", "slicings": outline["slicings"], **digests},
        "settings": terms,
    }
    return holder | {"fingerprint": fingerprint}
