"""Expressions other than FLWOR and node constructors. Parentheses and `=>` leave no trace in the tree."""

from decimal import Decimal
from typing import TypeGuard

from dqlang.ast.base import Annotation, Expr, Name, Node, node
from dqlang.ast.types import KindTest, NameTest, SequenceType


@node
class Literal(Expr):
    value: str | int | Decimal | float


@node
class VariableRef(Expr):
    name: Name


@node
class ContextItem(Expr):
    pass


@node
class SequenceExpr(Expr):
    """The comma operator, or `()`. Never has exactly one item."""

    items: tuple[Expr, ...] = ()


@node
class Logical(Expr):
    operator: str
    """`and` or `or`."""
    operands: tuple[Expr, ...]


@node
class Comparison(Expr):
    operator: str
    """A value comparison (`eq`), a general one (`=`) or a node comparison (`is`, `<<`, `>>`)."""
    left: Expr
    right: Expr


@node
class Arithmetic(Expr):
    operator: str
    """`+`, `-`, `*`, `div`, `idiv` or `mod`."""
    left: Expr
    right: Expr


@node
class Unary(Expr):
    operator: str
    operand: Expr


@node
class Concatenation(Expr):
    operands: tuple[Expr, ...]


@node
class RangeExpr(Expr):
    start: Expr
    end: Expr


@node
class SetOperation(Expr):
    operator: str
    """`union` (also for `|`), `intersect` or `except`."""
    left: Expr
    right: Expr


@node
class InstanceOf(Expr):
    operand: Expr
    type: SequenceType


@node
class Treat(Expr):
    operand: Expr
    type: SequenceType


@node
class Cast(Expr):
    operand: Expr
    type_name: Name
    optional: bool = False


@node
class Castable(Expr):
    operand: Expr
    type_name: Name
    optional: bool = False


@node
class Root(Expr):
    """A leading or a lone `/`."""


@node
class Step(Expr):
    """`@a` is on the axis `attribute`, and `..` is `parent::node()`. Predicates count in the axis' direction."""

    axis: str
    test: NameTest | KindTest
    predicates: tuple[Expr, ...] = ()


@node
class Path(Expr):
    """`left/right`, nested to the left. `a//b` is `a/descendant-or-self::node()/b`."""

    left: Expr
    right: Expr


@node
class SimpleMap(Expr):
    left: Expr
    right: Expr


@node
class Filter(Expr):
    """A predicate on anything but a bare step."""

    base: Expr
    predicate: Expr


@node
class Placeholder(Expr):
    """`?` as an argument."""


@node
class FunctionCall(Expr):
    """A static function call. With a `Placeholder` among its arguments, it is a partial application."""

    name: Name
    arguments: tuple[Expr, ...] = ()

    @property
    def arity(self) -> int:
        return len(self.arguments)


def is_call(node: Node, uri: str, *local_names: str, arity: int | None = None) -> TypeGuard[FunctionCall]:
    """Whether the node calls a function of one of these names, with any number of arguments unless `arity` is given."""
    if not (isinstance(node, FunctionCall) and node.name.uri == uri and node.name.local in local_names):
        return False
    return arity in (None, node.arity)


@node
class DynamicCall(Expr):
    function: Expr
    arguments: tuple[Expr, ...] = ()


@node
class FunctionRef(Expr):
    name: Name
    arity: int


@node
class Variable(Node):
    """Where a variable or a parameter is bound."""

    name: Name
    type: SequenceType | None = None


@node
class InlineFunction(Expr):
    parameters: tuple[Variable, ...]
    returns: SequenceType | None
    body: Expr
    annotations: tuple[Annotation, ...] = ()


@node
class MapEntry(Node):
    key: Expr
    value: Expr


@node
class MapConstructor(Expr):
    entries: tuple[MapEntry, ...]


@node
class SquareArray(Expr):
    members: tuple[Expr, ...]


@node
class CurlyArray(Expr):
    content: Expr


@node
class Lookup(Expr):
    base: Expr | None
    """`None` for the unary form."""
    key: Expr | None
    """`None` is `*`; a name is a string literal."""


@node
class StringConstructor(Expr):
    parts: tuple[str | Expr, ...]


@node
class Branch(Node):
    condition: Expr
    result: Expr


@node
class IfExpr(Expr):
    """A whole chain of `else if`, so that a long one does not nest."""

    branches: tuple[Branch, ...]
    otherwise: Expr


@node
class SwitchCase(Node):
    values: tuple[Expr, ...]
    result: Expr


@node
class Switch(Expr):
    operand: Expr
    cases: tuple[SwitchCase, ...]
    default: Expr


@node
class TypeCase(Node):
    variable: Name | None
    types: tuple[SequenceType, ...]
    """Empty in the default case."""
    result: Expr


@node
class Typeswitch(Expr):
    operand: Expr
    cases: tuple[TypeCase, ...]
    default: TypeCase


@node
class Catch(Node):
    errors: tuple[NameTest, ...]
    result: Expr


@node
class TryCatch(Expr):
    body: Expr
    catches: tuple[Catch, ...]


@node
class Ordered(Expr):
    """`ordered { }` or `unordered { }`."""

    keyword: str
    body: Expr


@node
class Pragma(Node):
    name: Name
    content: str


@node
class Extension(Expr):
    pragmas: tuple[Pragma, ...]
    body: Expr | None
