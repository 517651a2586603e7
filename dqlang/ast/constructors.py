"""Node constructors. In their parts a `str` is literal text, with references replaced and boundary space handled."""

from dqlang.ast.base import Expr, Name, Node, node


@node
class NamespaceAttribute(Node):
    """A namespace declaration attribute of a direct element constructor."""

    prefix: str
    """Empty for `xmlns` itself."""
    uri: str


@node
class DirectAttribute(Node):
    """An attribute of a direct element constructor."""

    name: Name
    parts: tuple[str | Expr, ...]


@node
class Enclosed(Node):
    """An enclosed expression in element content, which tells `<a>{<b/>}</a>` from `<a><b/></a>`."""

    expression: Expr


@node
class DirectComment(Expr):
    """A direct comment constructor, `<!-- … -->`."""

    text: str


@node
class DirectInstruction(Expr):
    """A direct processing instruction constructor, `<?target …?>`."""

    target: str
    text: str


@node
class DirectElement(Expr):
    """A direct element constructor, `<name …>…</name>`."""

    name: Name
    namespaces: tuple[NamespaceAttribute, ...] = ()
    attributes: tuple[DirectAttribute, ...] = ()
    content: "tuple[str | Enclosed | DirectElement | DirectComment | DirectInstruction, ...]" = ()


@node
class ComputedNode(Expr):
    """A computed constructor, such as `element { name } { content }`."""

    kind: str
    """`document`, `element`, `attribute`, `text`, `comment`, `processing-instruction` or `namespace`."""
    name: Name | Expr | None
    """A written target or prefix is a `Name` in no namespace."""
    content: Expr
