"""Sequence types and node tests."""

from dqlang.ast.base import Annotation, Name, Node, node


@node
class ItemType(Node):
    """The base class of item types."""


@node
class SequenceType(Node):
    """A sequence type is an item type with an occurrence indicator."""

    item: ItemType | None
    """`None` is `empty-sequence()`."""
    occurrence: str = ""
    """Empty, `?`, `*` or `+`."""


@node
class AnyItem(ItemType):
    """The item type `item()`."""


@node
class AtomicType(ItemType):
    """An atomic or union type, given by its name."""

    name: Name


@node
class KindTest(ItemType):
    """A kind test, such as `element(a)`, which serves as an item type and as a node test."""

    kind: str
    """The keyword: `node`, `element`, `attribute`, `text`, `document-node`, `schema-element` and so on."""
    name: Name | None = None
    """Of the element or attribute, or the target of the processing instruction. `None` matches any."""
    type_name: Name | None = None
    nillable: bool = False
    element: "KindTest | None" = None
    """Inside `document-node`."""


@node
class FunctionTest(ItemType):
    """A function type."""

    parameters: tuple[SequenceType, ...] | None = None
    """`None` is `function(*)`."""
    returns: SequenceType | None = None
    annotations: tuple[Annotation, ...] = ()


@node
class MapTest(ItemType):
    """A map type. `map(*)` has neither a key type nor a value type."""

    key: AtomicType | None = None
    value: SequenceType | None = None


@node
class ArrayTest(ItemType):
    """An array type. `array(*)` has no member type."""

    member: SequenceType | None = None


@node
class NameTest(Node):
    """A name test. `None` as `uri` or `local` is a wildcard, and `prefix` is as in `Name`."""

    uri: str | None
    local: str | None
    prefix: str | None = ""
