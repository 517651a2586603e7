"""Expressions other than FLWOR and node constructors. Parentheses and `=>` leave no trace in the tree."""

from decimal import Decimal
from typing import TypeGuard

from dqlang.ast.base import Annotation, Expr, Name, Node, node
from dqlang.ast.types import KindTest, NameTest, SequenceType


@node
class Literal(Expr):
    """A string or numeric literal."""

    value: str | int | Decimal | float


@node
class VariableRef(Expr):
    """A variable reference, `$name`."""

    name: Name


@node
class ContextItem(Expr):
    """The context item expression, `.`."""


@node
class SequenceExpr(Expr):
    """The comma operator, or `()`. Never has exactly one item."""

    items: tuple[Expr, ...] = ()


@node
class Logical(Expr):
    """A chain of `and` or of `or`."""

    operator: str
    """`and` or `or`."""
    operands: tuple[Expr, ...]


@node
class Comparison(Expr):
    """A comparison of two operands."""

    operator: str
    """A value comparison (`eq`), a general one (`=`) or a node comparison (`is`, `<<`, `>>`)."""
    left: Expr
    right: Expr


@node
class Arithmetic(Expr):
    """A binary arithmetic operation."""

    operator: str
    """`+`, `-`, `*`, `div`, `idiv` or `mod`."""
    left: Expr
    right: Expr


@node
class Unary(Expr):
    """A unary `+` or `-`."""

    operator: str
    operand: Expr


@node
class Concatenation(Expr):
    """A chain of the string concatenation operator, `||`."""

    operands: tuple[Expr, ...]


@node
class RangeExpr(Expr):
    """A range of integers, `start to end`."""

    start: Expr
    end: Expr


@node
class SetOperation(Expr):
    """A union, intersection or difference of node sequences."""

    operator: str
    """`union` (also for `|`), `intersect` or `except`."""
    left: Expr
    right: Expr


@node
class InstanceOf(Expr):
    """A type test, `operand instance of type`."""

    operand: Expr
    type: SequenceType


@node
class Treat(Expr):
    """A type assertion, `operand treat as type`."""

    operand: Expr
    type: SequenceType


@node
class Cast(Expr):
    """A cast, `operand cast as type`. `optional` is the `?` that admits the empty sequence."""

    operand: Expr
    type_name: Name
    optional: bool = False


@node
class Castable(Expr):
    """A test whether a cast would succeed, `operand castable as type`."""

    operand: Expr
    type_name: Name
    optional: bool = False


@node
class Root(Expr):
    """A leading or a lone `/`."""


@node
class Step(Expr):
    """An axis step. `@a` is on the axis `attribute`, and `..` is `parent::node()`.

    Predicates count positions in the direction of the axis.
    """

    axis: str
    test: NameTest | KindTest
    predicates: tuple[Expr, ...] = ()


def bare_name(node: Node) -> str | None:
    """The name, if the node is a step that consists of a name alone."""
    if isinstance(node, Step) and node.axis == "child" and isinstance(node.test, NameTest):
        return None if node.predicates or node.test.prefix else node.test.local
    return None


@node
class Path(Expr):
    """A path `left/right`, nested to the left. `a//b` is `a/descendant-or-self::node()/b`."""

    left: Expr
    right: Expr


@node
class SimpleMap(Expr):
    """The simple map operator, `left ! right`."""

    left: Expr
    right: Expr


@node
class Filter(Expr):
    """A predicate on anything but a bare step."""

    base: Expr
    predicate: Expr


@node
class Placeholder(Expr):
    """An argument placeholder, `?`, which makes a call a partial application."""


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
    """A call of a function item, a map or an array."""

    function: Expr
    arguments: tuple[Expr, ...] = ()


@node
class FunctionRef(Expr):
    """A named function reference, `name#arity`."""

    name: Name
    arity: int


@node
class Variable(Node):
    """A binding of a variable or a parameter, with its declared type."""

    name: Name
    type: SequenceType | None = None


@node
class InlineFunction(Expr):
    """An inline function expression, `function($x) { … }`."""

    parameters: tuple[Variable, ...]
    returns: SequenceType | None
    body: Expr
    annotations: tuple[Annotation, ...] = ()


@node
class MapEntry(Node):
    """An entry of a map constructor, `key: value`."""

    key: Expr
    value: Expr


@node
class MapConstructor(Expr):
    """A map constructor, `map { … }`."""

    entries: tuple[MapEntry, ...]


@node
class SquareArray(Expr):
    """An array constructor `[a, b]`, in which each expression is one member."""

    members: tuple[Expr, ...]


@node
class CurlyArray(Expr):
    """An array constructor `array { … }`, in which each item is one member."""

    content: Expr


@node
class Lookup(Expr):
    """A lookup in maps or arrays, `base?key`."""

    base: Expr | None
    """`None` for the unary form."""
    key: Expr | None
    """`None` is `*`; a name is a string literal."""


@node
class StringConstructor(Expr):
    """A string constructor: literal text with interpolated expressions."""

    parts: tuple[str | Expr, ...]


@node
class Branch(Node):
    """A branch of a conditional, `if (condition) then result`."""

    condition: Expr
    result: Expr


@node
class IfExpr(Expr):
    """A whole chain of `else if`, so that a long one does not nest."""

    branches: tuple[Branch, ...]
    otherwise: Expr


@node
class SwitchCase(Node):
    """A case of a `switch`, with all the values that select it."""

    values: tuple[Expr, ...]
    result: Expr


@node
class Switch(Expr):
    """A `switch` expression."""

    operand: Expr
    cases: tuple[SwitchCase, ...]
    default: Expr


@node
class TypeCase(Node):
    """A case of a `typeswitch`, or its default."""

    variable: Name | None
    types: tuple[SequenceType, ...]
    """Empty in the default case."""
    result: Expr


@node
class Typeswitch(Expr):
    """A `typeswitch` expression."""

    operand: Expr
    cases: tuple[TypeCase, ...]
    default: TypeCase


@node
class Catch(Node):
    """A `catch` clause, with the tests for the codes of the errors that it catches."""

    errors: tuple[NameTest, ...]
    result: Expr


@node
class TryCatch(Expr):
    """A `try` expression with its `catch` clauses."""

    body: Expr
    catches: tuple[Catch, ...]


@node
class Ordered(Expr):
    """An `ordered { }` or `unordered { }` expression."""

    keyword: str
    body: Expr


@node
class Pragma(Node):
    """A pragma, `(# name content #)`."""

    name: Name
    content: str


@node
class Extension(Expr):
    """An extension expression: pragmas, and the expression that is evaluated in their place."""

    pragmas: tuple[Pragma, ...]
    body: Expr | None
