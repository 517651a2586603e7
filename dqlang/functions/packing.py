"""`qs:pack`, which turns messages into text that keeps all that rules can learn of them."""

import base64
from collections.abc import Sequence

import msgspec

from dqlang.context import Evaluation
from dqlang.functions.queues import holder
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.xdm.nodes import Node


class Packed(msgspec.Struct, array_like=True):
    """A `host.Message`. This is a stored format: add new fields at the end, with a default."""

    id: str
    queue: str
    body: bytes
    properties: dict[str, str]
    keys: dict[str, str]
    time: int
    seqno: int


_decode = msgspec.msgpack.Decoder(list[Packed]).decode


@function(
    "qs:pack",
    "document-node()*",
    returns="xs:string",
    depends=Dependency.MESSAGE | Dependency.KEYS | Dependency.TIMESTAMP,
)
def pack(evaluation: Evaluation, documents: Sequence[Node]) -> str:
    messages = (holder(evaluation, document) for document in documents)
    packed = [Packed(m.id, m.queue, m.body, m.properties, m.keys, m.time, m.seqno) for m in messages]
    return base64.b64encode(msgspec.msgpack.encode(packed)).decode()


def unpacked(data: bytes) -> list[Packed]:
    """The messages in a result of `qs:pack` that has been decoded from base64. Raises `ValueError`."""
    return _decode(data)
