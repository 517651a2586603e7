"""The `qs:` functions, through which rules read messages and their history."""

from collections.abc import Sequence

from dqlang import host
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import OWN_SLICING, Dependency, NameArgument
from dqlang.xdm.atomic import Atomic, DateTime, Untyped
from dqlang.xdm.keys import key_text
from dqlang.xdm.nodes import Document, Node


def holder(evaluation: Evaluation, node: Node) -> host.HostMessage:
    """The message that a node must be part of."""
    message = evaluation.message_of(node)
    if message is None:
        raise XQueryError("DQDY0001", "the node is not part of a message; a constructed node or a copy never is")
    return message


def _history(evaluation: Evaluation) -> host.HostHistory:
    if evaluation.history is None:
        raise XQueryError("XPDY0002", "there is no history here: only a rule reads queues and slices")
    return evaluation.history


@function("qs:message", returns="document-node()", depends=Dependency.BODY)
def trigger(evaluation: Evaluation) -> Document:
    return evaluation.document()


@function(
    "qs:queue", "xs:string", returns="document-node()*", depends=Dependency.HISTORY, names=NameArgument("queue", 0)
)
def dynamic_queue(evaluation: Evaluation, name: str) -> Sequence[Document]:
    """Reads a dynamic queue. For a literal, which names a declared queue, the compiler writes the read itself."""
    return evaluation.documents(_history(evaluation).dynamic_queue(name))


@function(
    "qs:slice",
    "xs:anyAtomicType?",
    "xs:string",
    returns="document-node()*",
    depends=Dependency.HISTORY,
    names=NameArgument("slicing", 1, key_place=0),
)
def slice_by_key(evaluation: Evaluation, key: Atomic | None, slicing: str) -> Sequence[Document]:
    return evaluation.documents(_history(evaluation).slice(slicing, key_of(key)))


@function("qs:key", "xs:anyAtomicType?", returns="xs:string")
def key_of(value: Atomic | None) -> str:
    """The slice key that a value stands for."""
    return "" if value is None else key_text(value)


@function("qs:slice", returns="document-node()*", depends=Dependency.HISTORY | Dependency.KEYS, names=OWN_SLICING)
def own_slice(evaluation: Evaluation) -> Sequence[Document]:
    slicing = _own_slicing(evaluation)
    return slice_by_key(evaluation, slice_key(evaluation, slicing), slicing)


@function("qs:slicekey", returns="xs:string?", depends=Dependency.KEYS, names=OWN_SLICING)
def own_slice_key(evaluation: Evaluation) -> str | None:
    return slice_key(evaluation, _own_slicing(evaluation))


def _own_slicing(evaluation: Evaluation) -> str:
    if evaluation.slicing is None:
        raise XQueryError("XPDY0002", "name the slicing: only a rule for a slicing has a slice of its own")
    return evaluation.slicing


@function("qs:slicekey", "xs:string", returns="xs:string?", depends=Dependency.KEYS, names=NameArgument("slicing", 0))
def slice_key(evaluation: Evaluation, slicing: str) -> str | None:
    return evaluation.trigger().keys.get(slicing)


@function(
    "qs:slicekey",
    "xs:string",
    "node()?",
    returns="xs:string?",
    depends=Dependency.KEYS,
    names=NameArgument("slicing", 0),
    of_node=True,
)
def slice_key_of(evaluation: Evaluation, slicing: str, node: Node | None) -> str | None:
    return None if node is None else holder(evaluation, node).keys.get(slicing)


@function("qs:history", returns="document-node()*", depends=Dependency.SUFFIX)
def suffix(evaluation: Evaluation) -> Sequence[Document]:
    if evaluation.suffix is None:
        raise XQueryError("XPDY0002", "qs:history() has a value only in the require condition of a slicing")
    return evaluation.documents(evaluation.suffix)


@function("qs:id", returns="xs:string", depends=Dependency.ID)
def message_id(evaluation: Evaluation) -> str:
    return evaluation.trigger().id


@function("qs:id", "node()?", returns="xs:string?", depends=Dependency.ID, of_node=True)
def message_id_of(evaluation: Evaluation, node: Node | None) -> str | None:
    return None if node is None else holder(evaluation, node).id


@function("qs:timestamp", returns="xs:dateTime", depends=Dependency.TIMESTAMP)
def timestamp(evaluation: Evaluation) -> DateTime:
    return _timestamp(evaluation.trigger())


@function("qs:timestamp", "node()?", returns="xs:dateTime?", depends=Dependency.TIMESTAMP, of_node=True)
def timestamp_of(evaluation: Evaluation, node: Node | None) -> DateTime | None:
    return None if node is None else _timestamp(holder(evaluation, node))


def _timestamp(message: host.HostMessage) -> DateTime:
    return DateTime(message.time * 1000, 0)


@function("qs:property", "xs:string", returns="xs:untypedAtomic?", depends=Dependency.PROPERTIES)
def message_property(evaluation: Evaluation, name: str) -> Untyped | None:
    return _property(evaluation.trigger(), name)


@function(
    "qs:property", "xs:string", "node()?", returns="xs:untypedAtomic?", depends=Dependency.PROPERTIES, of_node=True
)
def message_property_of(evaluation: Evaluation, name: str, node: Node | None) -> Untyped | None:
    return None if node is None else _property(holder(evaluation, node), name)


def _property(message: host.HostMessage, name: str) -> Untyped | None:
    value = message.properties.get(name, message.queue if name == "queue" else None)
    if value is None and name.startswith("header."):  # Senders spell a header's name in any letter case.
        lower = name.lower()
        value = next((text for other, text in message.properties.items() if other.lower() == lower), None)
    return None if value is None else Untyped(value)
