"""Demaq's updating expressions."""

from dqlang.ast.base import Expr, Node, node


@node
class Ref(Node):
    """A use of the name of a queue, a slicing, a class, a table or a column."""

    name: str


@node
class Option(Node):
    """A property of a new message, or an option of an interface or a service."""

    name: str
    value: Expr


@node
class EnqueueExpr(Expr):
    """An update `enqueue message … into …`."""

    message: Expr
    target: Ref | Expr
    """An expression names a dynamic queue."""
    properties: tuple[Option, ...] = ()


@node
class DeleteExpr(Expr):
    """An update `delete message …`."""

    messages: Expr


@node
class CreateQueueExpr(Expr):
    """An update `create queue { name } class …`, which creates a dynamic queue."""

    name: Expr
    queue_class: Ref


@node
class DestroyQueueExpr(Expr):
    """An update `destroy queue { name }`, which destroys a dynamic queue."""

    name: Expr
